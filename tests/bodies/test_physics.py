import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from probes import python

from etude.bodies.arm import ArmReach
from etude.bodies.catalogue import BUILT_IN, make_task
from etude.bodies.engine import caught_warnings, mujoco


@pytest.mark.parametrize("name", ["arm-reach", "HalfCheetah-v5", "Ant-v5"])
@pytest.mark.parametrize("fault", ["speed", "control"])
def test_a_diverged_copy_is_marked_and_restarted(name, fault):
    with make_task(name, 3) as task, caught_warnings():
        task.reset([0, 1, 2])
        action = np.zeros((3, len(task.actions.names)))
        if fault == "speed":
            task.qvel[1] = 1e30
        else:
            action[1, 0] = np.nan
        step = task.step(action)
        assert step.diverged.tolist() == step.ended.tolist() == [False, True, False]
        assert step.valid.tolist() == [True, False, True]
        assert not step.terminated.any() and step.reward[1] == 0
        assert task.step(np.zeros_like(action)).valid.all()


def test_divergence_is_seen_inside_a_foreign_environment():
    with make_task("InvertedPendulum-v5", 2) as task:
        task.reset([0, 1])
        for _ in range(2):
            task.local.envs[1].unwrapped.data.qvel[:] = 1e30
            assert task.step(np.zeros((2, 1))).valid.tolist() == [True, False]
            assert task.step(np.zeros((2, 1))).valid.all()


@pytest.mark.filterwarnings("ignore:os.fork")  # AsyncVectorEnv forks as it is made
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_divergence_is_seen_inside_a_vector_environment(mode):
    with make_task(lambda: gymnasium.make_vec("InvertedPendulum-v5", 2, mode), 2) as task:
        task.reset([0, 1])
        assert task.step(np.array([[0], [np.nan]])).diverged[1]
        assert task.step(np.zeros((2, 1))).valid.all()


@pytest.mark.parametrize("name", [n for n, task in BUILT_IN.items() if getattr(task, "cheaper", 0)])
def test_practice_physics_is_close_and_can_be_left(name):
    def drift(*switches):
        with make_task(name, 1) as task:
            for on in switches:
                task.practise(on)
            task.reset([0])
            start = task.qpos.copy()
            task.step(np.full((1, len(task.actions.names)), 0.2))
            assert task.batch.time[0] == pytest.approx(task.dt)
            return task.qpos - start

    error, motion = (np.linalg.norm(x) for x in (drift(True) - drift(), drift()))
    assert 0 < error < 0.6 * motion  # Euler's first step from rest overshoots by 1 / substeps
    np.testing.assert_array_equal(drift(True, False), drift())


def test_the_arm_has_muscles_that_cross_two_joints():
    model = ArmReach(1).model
    data = mujoco.MjData(model)
    assert model.njnt >= 3 and model.nu >= 12
    assert (model.actuator_dyntype == mujoco.mjtDyn.mjDYN_MUSCLE).all()
    lengths = []
    for posture in np.vstack([np.zeros(4), 0.1 * np.eye(4)]):
        data.qpos = posture
        mujoco.mj_forward(model, data)
        lengths.append(data.actuator_length.copy())
    _, lift, elbow, wrist = np.abs(np.array(lengths[1:]) - lengths[0]) > 1e-4
    assert (lift & elbow).sum() == (elbow & wrist).sum() == 2


def test_the_fingertip_does_not_lag_behind_the_joints():
    with ArmReach(1) as task:
        task.reset([0])
        observation = task.step(np.ones((1, 14))).reached[0]
        data = mujoco.MjData(task.model)
        data.qpos = task.qpos[0]
        mujoco.mj_forward(task.model, data)
        at = task.observations.names.index("fingertip.x")
        np.testing.assert_allclose(observation[at : at + 3], data.site("fingertip").xpos, atol=1e-7)


def test_the_arm_scores_within_two_centimetres():
    with ArmReach(2) as task:
        task.reset([0, 1])
        task.target[:] = task.fingertip + np.array([[0.0199, 0, 0], [0, 0.0201, 0]])
        assert task.score().tolist() == [1, 0]


@pytest.mark.filterwarnings("error")
def test_the_arm_is_a_gymnasium_environment():
    with gymnasium.make("etude.envs:etude/ArmReach-v0") as env, ArmReach(1) as task:
        check_env(env.unwrapped, skip_render_check=True)
        np.testing.assert_array_equal(env.reset(seed=5)[0], task.reset([5])[0])
        for _ in range(task.horizon):
            action = env.action_space.sample()
            observation, _, terminated, truncated, _ = env.step(action)
            np.testing.assert_array_equal(observation, task.step(action[None]).reached[0])
        assert truncated and not terminated


@pytest.mark.parametrize("backend", ["egl", "no-such-backend"])
def test_tasks_step_whatever_opengl_is_asked_for(backend):
    code = "from etude.bodies.arm import ArmReach; print(ArmReach(1).reset([0]).shape)"
    assert python(code, MUJOCO_GL=backend).strip() == "(1, 31)"
