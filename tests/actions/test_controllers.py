from functools import partial

import gymnasium
import numpy as np
import probes
import pytest
from probes import contents, train

import etude
from etude import UsageError
from etude.actions.controller import build_controller
from etude.actions.motors import find_motors
from etude.actions.tuning import Rig
from etude.bodies.catalogue import make_task
from etude.bodies.engine import mujoco
from etude.bodies.gym_mujoco import HalfCheetah, Reacher
from etude.core.stages import KINDS, Stage, run_stages
from etude.methods.rl.controls import ServoControls
from etude.methods.rl.settings import PPOSettings


def act(task, settings, aim, seen):
    servo = build_controller(task, PPOSettings(**settings)).servo
    constant = {"weight": np.zeros((seen.shape[1], len(aim)), "f"), "bias": np.float32(aim)}
    stages = [Stage("target", "dense", {"activation": "none"}, constant), servo]
    return stages, run_stages(np, stages, seen, seen[:, :0])[0]


@pytest.mark.parametrize("targets", ["absolute", "relative"])
@pytest.mark.parametrize("kind", ["position", "velocity"])
@pytest.mark.parametrize("name", ["Reacher-v5", "Swimmer-v5"])
def test_the_laws_are_the_papers_on_gymnasiums_own_state(name, kind, targets):
    env, aim = gymnasium.make(name), np.array([3.0, -0.4])
    env.reset(seed=0)
    for _ in range(30):
        seen = env.step(np.array([0.5, -0.1]))[0][None].astype("f")
    joints = env.unwrapped.model.actuator_trnid[:, 0]
    q, speed = env.unwrapped.data.qpos[joints], env.unwrapped.data.qvel[joints]
    gains = {"damping": (0.002, 0.003)} | ({"stiffness": 0.1} if kind == "position" else {})
    with make_task(name, 2) as task:
        action = act(task, {"actions": kind, "targets": targets, **gains}, aim, seen)[1]["action"][
            0
        ]
    error = aim - (q if kind == "position" else speed) * (targets == "absolute")
    if (name, kind) == ("Reacher-v5", "position"):  # its shoulder turns freely
        error[0] = np.angle(np.exp(1j * error[0]))
    expected = (
        0.1 * error - gains["damping"] * speed if kind == "position" else gains["damping"] * error
    )
    np.testing.assert_allclose(action, expected, atol=1e-5)


def test_feedback_at_every_physics_step_is_a_loop_over_mujoco():
    settings = {"actions": "position", "feedback": "physics", "stiffness": 2, "damping": 0.05}
    settings["targets"] = "absolute"
    aim = np.linspace(-0.4, 0.4, 6)
    with HalfCheetah(1) as task:
        stages, _ = act(task, settings, aim, np.zeros((1, 17), "f"))
        seen, model = task.reset([0]), task.model
        data = mujoco.MjData(model)
        data.qpos, data.qvel, effort = task.qpos[0], task.qvel[0], 0
        outputs = run_stages(np, stages, seen, seen[:, :0])[0]
        step, start = task.carry_out(stages, outputs, outputs["action"]), data.qpos[0]
        for _ in range(5):
            error = model.jnt_range[3:].mean(1) + aim - data.qpos[3:]
            data.ctrl = np.clip(2 * error - 0.05 * data.qvel[3:], -1, 1)
            effort += 0.1 * data.ctrl @ data.ctrl / 5
            mujoco.mj_step(model, data)
        np.testing.assert_allclose(task.qvel[0], data.qvel, atol=1e-4)
        assert step.reward[0] == pytest.approx((data.qpos[0] - start) / 0.05 - effort, abs=1e-4)


def test_tuning_finds_the_deadbeat_gain_of_a_free_joint_and_tracks_positions():
    with Reacher(1) as task:
        motors = find_motors(task, "velocity")
    rig = Rig(motors, {"kind": "velocity", "feedback": "control"})
    assert rig.tuned()[1] == pytest.approx([1.0 / 200 / 0.02] * 2, rel=0.1)  # inertia / gear / dt
    rig = Rig(motors, {"kind": "position", "feedback": "control"})
    errors = [
        np.abs(1 - rig.step_responses({"stiffness": gains[0], "damping": gains[1]})[0]).mean()
        for gains in (rig.tuned(), rig.first_guess())
    ]
    assert errors[0] < min(0.8 * errors[1], 0.1)


def test_a_gain_that_is_given_gets_the_other_tuned_for_it():
    with Reacher(1) as task:
        gains = build_controller(task, PPOSettings(actions="position", stiffness=0.5)).gains
    assert gains["stiffness"] == (0.5, 0.5)
    assert gains["damping"] == pytest.approx([2 * 0.7 * (0.5 / 200) ** 0.5] * 2, rel=0.35)


class Rigged(Reacher):
    def __init__(self, change, copies=1):
        self.change = change
        super().__init__(copies)

    def adjust(self, spec):
        self.change(spec)
        return spec


def tendon(spec):
    spec.add_tendon(name="cord").wrap_joint("joint0", 1)
    spec.actuators[0].trntype, spec.actuators[0].target = mujoco.mjtTrn.mjTRN_TENDON, "cord"


def crank(spec):
    spec.body("body1").add_site(name="crank", pos=[0.05, 0, 0])
    spec.worldbody.add_site(name="slider")
    motor = spec.actuators[0]
    motor.trntype, motor.target = mujoco.mjtTrn.mjTRN_SLIDERCRANK, "crank"
    motor.slidersite, motor.cranklength = "slider", 0.3


class Blind(Reacher):
    def observe(self):
        return [x * (i != 3) for i, x in enumerate(super().observe())]


@pytest.mark.parametrize(
    ("make", "settings", "message"),
    [
        (partial(make_task, "arm-reach", 1), {"actions": "torque"}, "'deltoid_front' is a muscle"),
        (partial(Rigged, tendon), {}, "pulls a tendon"),
        (partial(Rigged, crank), {}, "slider-crank"),
        (partial(Rigged, lambda spec: spec.actuators[1].set_to_position(5)), {}, "already a servo"),
        (partial(make_task, probes.Constant, 1), {}, "cannot see a MuJoCo model"),
        (partial(Blind, 1), {}, "do not show the velocity"),
        (partial(make_task, "Swimmer-v5", 1), {"feedback": "physics"}, "steps its own physics"),
        (partial(Reacher, 1), {"damping": (1, 2, 3)}, "3 values"),
    ],
)
def test_a_body_that_cannot_take_them_is_told_why(make, settings, message):
    with make() as task, pytest.raises(UsageError, match=message):
        build_controller(task, PPOSettings(**{"actions": "position"} | settings))


def test_with_every_ingredient_switched_position_control_learns_as_torque_does():
    every = ("initial-policy", "exploration", "step-size", "limits")
    torque, same, other = (
        train("Reacher-v5", steps=512, actions=kind, **extra)
        for kind, extra in (
            ("torque", {}),
            ("position", {"like_torque": every}),
            ("position", {"like_torque": every[1:]}),
        )
    )
    for name in ("return", "kl", "saturated"):
        np.testing.assert_allclose(same.metrics[name], torque.metrics[name], rtol=1e-3, atol=1e-6)
    assert other.result["return"] != pytest.approx(torque.result["return"], rel=1e-2)


def test_a_position_policy_earns_the_same_upstream_and_resumes_exactly(monkeypatch):
    settings = {
        "actions": "position",
        "steps": 256,
        "checkpoint_seconds": 0,
        "algo": "sac",
        "warmup": 64,
    }
    run = train("Reacher-v5", **settings)
    assert len(run.config["stiffness"]) == 2 and 0.3 < run.metrics["saturated"].mean() <= 1
    ours, theirs = (
        etude.eval(run, task=x, episodes=3)["return"] for x in (None, "gymnasium:Reacher-v5")
    )
    assert ours == pytest.approx(theirs, rel=1e-3)
    resumed = probes.broken_and_resumed("Reacher-v5", 192, monkeypatch, **settings)
    np.testing.assert_equal(contents(resumed), contents(run))


def test_a_policy_with_feedback_between_steps_says_that_it_needs_its_task():
    run = train("Reacher-v5", steps=64, actions="velocity", feedback="physics")
    with pytest.raises(UsageError, match="only inside its task"):
        run.policy(np.zeros(10), run.policy.reset())
    page = etude.report(run).read_text()
    assert "step responses" in page and "at their limit" in page


def test_an_experts_torques_become_targets_that_give_them():
    with Reacher(5) as task:
        controls = ServoControls(
            task, False, build_controller(task, PPOSettings(actions="position", targets="absolute"))
        )
        task.reset(range(5))
        seen = task.step(np.full((5, 2), 0.3)).observation
    torques = np.random.default_rng(0).uniform(-1, 1, (5, 2))
    aims = controls.commands(torques, seen, None) * controls.scale
    given = KINDS["servo"].apply(np, controls.servo, (seen, aims), None, None)[0]
    np.testing.assert_allclose(given, torques, atol=1e-4)
