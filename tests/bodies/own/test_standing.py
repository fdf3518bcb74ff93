"""A free-standing body scores only for what a person watching would call success."""

from importlib.util import find_spec
from pathlib import Path

import mujoco
import numpy as np
import pytest
from models import arm, made, written
from probes import train
from scipy.spatial.transform import Rotation

import etude
from etude import UsageError

WALK = 'kind = "velocity"\nspeed = 1'
FLOOR = '<geom type="plane" size="9 9 1"/>'
BLOCK = '<geom type="box" size="99 99 1" pos="0 0 -1"/>'


def dog(floor=FLOOR, height=0.32, trunk=""):
    """It stands 0.32 m high on four straight legs, of which only the feet collide."""
    corners = [(x, y) for x in (-0.2, 0.2) for y in (-0.1, 0.1)]
    legs = "".join(
        f"""<body pos="{x} {y} 0"><joint name="hip{i}"/><geom fromto="0 0 0 0 0 -.15"/>
        <body pos="0 0 -.15"><joint name="knee{i}"/><geom fromto="0 0 0 0 0 -.15"/>
        <geom type="sphere" pos="0 0 -.15" size=".02" conaffinity="1"/></body></body>"""
        for i, (x, y) in enumerate(corners)
    )
    servos = "".join(f'<position joint="{x}{i}"/>' for i in range(4) for x in ("hip", "knee"))
    floor = floor.replace("<geom", '<geom contype="1"')
    return f"""<mujoco><option timestep="0.005" integrator="implicitfast"/><default>
    <joint axis="0 1 0" range="-200 200" armature=".01"/><position kp="30" kv="1"/>
    <geom type="capsule" size=".01" contype="0" conaffinity="0"/></default><worldbody>{floor}
    <body name="trunk" pos="0 0 {height}"><freejoint/><geom type="box" size=".2 .1 .04"/>{trunk}
    {legs}</body></worldbody><actuator>{servos}</actuator></mujoco>"""


def carried(task, height, legs=(0, 0), sideways=0.0):
    """The last step of an episode in which the body is carried along at 1 m/s in one posture."""
    task.reset([1])
    for k in range(task.horizon):
        task.qpos[0] = [k * task.dt, sideways * k * task.dt, height, 1, 0, 0, 0, *legs * 4]
        task.qvel[0] = [1, sideways, *[0] * 12]
        step = task.step(task.qpos[:, 7:].copy())
        if step.ended[0]:
            return step
    raise AssertionError


@pytest.mark.parametrize("floor", [FLOOR, BLOCK, ""], ids=["plane", "box", "none"])
def test_only_travelling_upright_scores(floor):
    task = made(WALK, "seconds = 1", dog(floor), copies=1)
    upright = carried(task, 0.33)
    assert upright.score == 1 and not upright.terminated
    crouched = carried(task, 0.21, (0.93, -1.86))
    assert crouched.score == 0 and not crouched.terminated
    assert carried(task, 0.33, sideways=0.5).score == 0
    assert carried(task, 0.33, (np.pi, 0)).score == 0
    for height in (0.03, -0.08):  # the trunk in the ground, and under it
        sunk = carried(task, height, (np.pi, 0))
        assert sunk.terminated and sunk.score == 0


def test_kneeling_is_a_fall_unless_the_task_file_says_what_a_fall_is():
    kneeling = 0.15, (0, -np.pi / 2)
    assert carried(made(WALK, "seconds = 1", dog(), copies=1), *kneeling).terminated
    allowed = made(WALK, "seconds = 1\nfall_height = 0.1", dog(), copies=1)
    assert carried(allowed, *kneeling).score == 1


@pytest.mark.parametrize(("floor", "height"), [("", 0.32), ("", 0), ("", 5), (FLOOR, 0)])
def test_a_body_stands_on_a_floor_wherever_it_was_drawn(floor, height):
    task = made(WALK, model=dog(floor, height))
    task.reset([1, 2, 3])
    start = task.qpos[:, 2].copy()
    assert not np.any([task.step(np.zeros((3, 8))).ended for _ in range(40)])
    np.testing.assert_allclose(task.qpos[:, 2], start, atol=0.01)
    notes = " ".join(etude.check("task.toml", picture=False)["notes"])
    assert ("no floor" in notes) == (not floor)


def test_no_floor_is_given_to_what_flies_or_hangs_and_none_to_what_cannot_touch_one():
    rotor = dog("", trunk='<site name="s"/>').replace(
        "<actuator>", '<actuator><motor site="s" gear="0 0 99 0 0 0" ctrlrange="0 2"/>'
    )
    hook = '<equality><connect body1="trunk" anchor="0 0 1"/></equality><actuator>'
    hung = dog("").replace("<actuator>", hook)
    for model in (rotor, hung):
        assert "no floor" not in str(etude.check(written(WALK, model=model), picture=False))
    with pytest.raises(UsageError, match="none of its geoms could touch"):
        made(WALK, model=dog("").replace('conaffinity="1"', ""))


def test_episodes_start_facing_any_way_and_the_policy_senses_the_trunks_own_frame():
    task = made(WALK, model=dog(), copies=64)
    observations = task.reset(range(64))
    yaws = Rotation.from_quat(task.qpos[:, 3:7], scalar_first=True).as_euler("xyz")[:, 2]
    assert np.histogram(yaws, 4, (-np.pi, np.pi))[0].min() > 5
    run = train("task.toml", steps=64)
    policy, names = etude.load(run), task.observations.names
    turned, q, v = Rotation.random(64, rng=0), 1, names.index("qvel.trunk.x")
    observations[:, q : q + 4] = turned.as_quat(scalar_first=True)
    observations[:, v : v + 3] = turned.apply([1, 2, 3])
    sensed = policy.trace(observations, policy.reset(64))[0]["features"]
    np.testing.assert_allclose(sensed[:, v : v + 3], np.tile([1, 2, 3], (64, 1)), atol=1e-5)
    attitude = turned.as_matrix()[:, [2, 2, 0, 0], [0, 1, 0, 1]]
    np.testing.assert_allclose(sensed[:, q : q + 4], attitude, atol=1e-5)


TIED = '<equality><joint joint1="shoulder" joint2="elbow" polycoef=".3 .5 0 0 0"/></equality>'


def test_a_pose_that_breaks_an_equality_is_refused():
    model = arm('<motor joint="elbow" ctrlrange="-5 5"/>', more=TIED)
    with pytest.raises(UsageError, match="breaks an equality constraint"):
        made('kind = "pose"\npose = { shoulder = 0, elbow = 1 }', model=model)
    for pose in ("shoulder = 0.8, elbow = 1", "elbow = 1"):
        task = made(f'kind = "pose"\npose = {{ {pose} }}', 'start = "default"', model)
        task.reset([1, 2, 3])
        np.testing.assert_allclose(task.qpos[:, 0], 0.3 + task.qpos[:, 1] / 2, atol=1e-6)


def test_myosuites_legs_load_and_start_with_their_kneecaps_in_place():
    legs = Path(find_spec("myosuite").origin).parent / "envs/myo/assets/leg/myolegs_with_torso.xml"
    Path("legs.toml").write_text(f'model = "{legs}"\n[goal]\n{WALK}')
    task = type("Legs", (etude.ModelTask,), {"file": "legs.toml"})(1)
    task.reset([1])
    mujoco.mj_forward(task.model, data := task.batch.get_data(0))
    assert task.model.nu == 80 and data.ne >= 14 and np.abs(data.efc_pos[: data.ne]).max() < 1e-5
    assert not task.step(np.zeros((1, 80))).ended


@pytest.mark.parametrize("amplitude", [0.15, 0.015])
def test_standing_still_does_not_pass_for_following_a_small_motion(amplitude):
    time = np.arange(0, 2, 0.01)
    rows = np.column_stack([time, amplitude * np.sin(2 * np.pi * time)])
    np.savetxt("motion.csv", rows, delimiter=",", header="time,shoulder", comments="")
    task = made('kind = "track"\nfile = "motion.csv"')
    task.reset([1, 2, 3])
    task.qvel[:] = 0
    assert [task.step(np.zeros((3, 2))) for _ in range(task.horizon)][-1].score.max() < 0.2


@pytest.mark.parametrize(
    "head",
    [
        "walk\ninDegrees=yes\nendheader\ntime\tshoulder",
        "time\tshoulder\ns\tdeg",
        "time\tshoulder (°)",
    ],
)
def test_a_motion_is_read_in_the_unit_that_its_table_states(head):
    Path("motion.mot").write_text(f"{head}\n0\t0\n0.5\t10\n1\t20\n", "utf-8")
    run = train(written('kind = "track"\nfile = "motion.mot"'), steps=64)
    assert etude.record(run, episodes=1)["goal"].max() == pytest.approx(np.radians(20), abs=0.01)


def test_degrees_that_nothing_states_are_not_tracked_as_radians():
    Path("motion.csv").write_text("time,shoulder\n0,0\n0.5,10\n1,20\n")
    with pytest.raises(UsageError, match="degrees = true"):
        made('kind = "track"\nfile = "motion.csv"')


def test_a_base_that_motors_push_along_a_rail_can_travel():
    base = """<mujoco><worldbody><body name="base"><joint name="x" type="slide" axis="1 0 0"/>
    <geom size=".1"/></body></worldbody><actuator><motor joint="x" ctrlrange="-1 1"/></actuator>
    </mujoco>"""
    task = made(WALK, "seconds = 1", base)
    task.reset([1, 2, 3])
    task.qvel[:, 0] = [1, 0.5, -1]
    assert [task.step(np.zeros((3, 1))) for _ in range(task.horizon)][-1].score.tolist() == [
        1,
        0,
        0,
    ]
