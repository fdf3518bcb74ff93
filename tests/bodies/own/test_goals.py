from pathlib import Path

import mujoco
import numpy as np
import pytest
from models import MOTORS, REACH, SERVOS, arm, made, written
from probes import train
from scipy.spatial import KDTree

import etude
from etude import UsageError

INNER = np.sqrt(0.3**2 + 0.2**2 - 0.3 * 0.2)
SLED = """<mujoco><worldbody><body name="sled"><joint name="x" type="slide" axis="1 0 0"/>
<joint name="lean" axis="0 1 0"/><geom size=".1"/><body><joint name="tail" axis="0 0 1"/>
<geom size=".05"/></body></body></worldbody>
<actuator><motor joint="tail" ctrlrange="-1 1"/></actuator></mujoco>"""


def idle(task):
    return task.step(np.zeros((task.copies, len(task.actions.names)), "f"))


def test_targets_fill_the_ring_that_two_links_reach():
    goal = made().goal
    radii = np.hypot(*goal.targets[:, :2].T)
    assert INNER - 1e-9 <= radii.min() < INNER + 0.002 and 0.499 < radii.max() <= 0.5 + 1e-9
    assert goal.space.tolerance == pytest.approx(0.03, rel=1e-3)
    radius, angle = np.meshgrid(np.linspace(INNER, 0.5, 30), np.linspace(0, 2 * np.pi, 200))
    ring = np.stack([radius * np.cos(angle), radius * np.sin(angle), 0 * angle], -1)
    assert KDTree(goal.targets).query(ring)[0].max() < 1.2 * goal.space.tolerance


def test_no_target_lies_behind_a_wall():
    wall = '<geom type="plane" size="1 1 1" pos="0 -.1 0" zaxis="0 1 0"/>'
    heights = made(model=arm(world=wall)).goal.targets[:, 1]
    assert -0.092 < heights.min() < -0.085 and heights.max() > 0.49


def test_targets_are_those_that_the_motors_can_hold():
    space = made(model=arm(axis="0 1 0")).goal.space
    shoulder, elbow = space.postures.qpos.T
    torque = 9.81 * (0.45 * np.cos(shoulder) + 0.1 * np.cos(shoulder + elbow))
    assert 4.95 < np.abs(torque).max() < 5.15
    shoulder, elbow = np.meshgrid(np.linspace(0, 2 * np.pi, 300), np.linspace(0, np.pi * 2 / 3, 99))
    heavy = np.abs(9.81 * (0.45 * np.cos(shoulder) + 0.1 * np.cos(shoulder + elbow))) > 5.11
    assert space.postures.lost["cannot be held"] == pytest.approx(heavy.mean(), abs=0.02)


def test_a_tied_joint_follows_the_other():
    tie = '<equality><joint joint1="shoulder" joint2="elbow" polycoef="0 .5 .1 0 0"/></equality>'
    model = arm('<motor joint="elbow" ctrlrange="-5 5"/>', more=tie)
    shoulder, elbow = made(model=model).goal.space.postures.qpos.T
    np.testing.assert_allclose(shoulder, 0.5 * elbow + 0.1 * elbow**2, atol=1e-5)
    assert np.ptp(elbow) > 2.05


def test_a_ball_joint_reaches_its_cone():
    model = """<mujoco><option gravity="0 0 0"/><worldbody><body><joint name="b" type="ball"
    range="0 60"/><geom size=".1"/><site name="tip" pos="0 0 1"/></body></worldbody>
    <actuator><motor joint="b" gear="1 0 0" ctrlrange="-1 1"/>
    <motor joint="b" gear="0 1 0" ctrlrange="-1 1"/></actuator></mujoco>"""
    assert made(model=model).goal.space.diameter == pytest.approx(np.sqrt(3), rel=0.02)


@pytest.mark.parametrize(
    "part", ['"tip"', '"lower"\noffset = [0.2, 0, 0]', '"Forearm"\noffset = [0, 0, -0.1]']
)
def test_observations_agree_with_mujoco_itself(part):
    task = made(f'kind = "reach"\nsite = {part}')
    task.reset([1, 2, 3])
    seen = dict(
        zip(task.observations.names, task.step(np.ones((3, 2))).observation[0], strict=True)
    )
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(arm()))
    data.qpos, data.qvel = task.qpos[0], task.qvel[0]
    mujoco.mj_forward(model, data)
    mujoco.mj_jacSite(model, data, jacobian := np.zeros((3, 2)), None, 0)
    for block, truth in (("point", data.site_xpos[0]), ("point_velocity", jacobian @ data.qvel)):
        np.testing.assert_allclose([seen[f"{block}.{x}"] for x in "xyz"], truth, atol=1e-6)
    moved = jacobian @ [seen["toward.shoulder"], seen["toward.elbow"]]
    assert moved @ (task.target[0] - data.site_xpos[0]) > 0


def test_success_is_ending_within_three_percent():
    task = made()
    task.reset([1, 2, 3])
    task.target[:] = task.signals(np.zeros((3, 2)))["point"].values + np.array(
        [[0], [0.029], [0.031]]
    ) * [0, 0, 1]
    assert idle(task).score.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "goal", ["pose = { shoulder = 370, elbow = 90 }\ndegrees = true", 'keyframe = "bent"']
)
def test_a_pose_is_held_the_short_way_round(goal):
    key = f'<keyframe><key name="bent" qpos="{np.radians(10)} {np.pi / 2}"/></keyframe>'
    task = made(f'kind = "pose"\n{goal}', model=arm(more=key))
    task.reset([1, 2, 3])
    task.qpos[:] = np.radians([[10, 90], [10 - 720, 94], [10, 96]])
    assert idle(task).score.tolist() == [1, 1, 0]


def test_a_speed_is_judged_by_its_mean_and_a_fall_ends_the_episode():
    task = made('kind = "velocity"\nspeed = 2', "seconds = 1", SLED)
    task.reset([1, 2, 3])
    assert "qpos.x" not in task.observations.names
    task.qvel[:] = [[2.1, 0, 0], [2.3, 0, 0], [2, 2, 0]]
    steps = [idle(task) for _ in range(task.horizon)]
    assert steps[-1].score[:2].tolist() == [1, 0]
    fell = np.flatnonzero([x.terminated[2] for x in steps])[0]
    assert (fell + 1) * task.dt == pytest.approx(np.pi / 3 / 2, abs=task.dt) and not steps[
        fell
    ].score[2]


def motion(header="time,shoulder,elbow", unit=1.0, angles=1.0):
    time = np.arange(0, 2.001, 0.01)
    rows = np.column_stack([time * unit, angles * np.sin(time), angles * (1 + time / 4)])
    np.savetxt("motion.csv", rows, delimiter=",", header=header, comments="")


@pytest.mark.parametrize(
    ("saved", "keys"),
    [
        ({}, ""),
        ({"header": "Time (ms),position.Shoulder,ELBOW", "unit": 1000}, ""),
        (
            {"header": "frame,shoulder,elbow", "unit": 100, "angles": 180 / np.pi},
            "rate = 100\ndegrees = true",
        ),
    ],
)
def test_a_motion_is_followed_in_its_own_time(saved, keys):
    motion(**saved)
    task = made(f'kind = "track"\nfile = "motion.csv"\n{keys}')
    task.reset([1, 2, 3])
    assert task.horizon * task.dt == pytest.approx(2)
    for step in range(1, task.horizon + 1):
        time, task.qvel[:] = step * task.dt, 0
        task.qpos[:] = np.sin(time), 1 + time / 4
        task.qpos[1:, 1] += 0.2 * (time > np.array([0.5, 0]) + 1e-9)
        score = idle(task).score
    np.testing.assert_allclose(score, [1, 0.25, 0])


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        ({"angles": 57.0}, "degrees = true"),
        ({"header": "time,a,b"}, "none is named after a joint: shoulder, elbow"),
        ({"header": "k,shoulder,elbow"}, "rate = 100"),
        ({"unit": 1000}, "another unit"),
        ({"unit": -1}, "does not go forward in row 3"),
    ],
)
def test_a_motion_that_would_be_misread_is_refused(saved, words):
    motion(**saved)
    with pytest.raises(UsageError, match=words):
        made('kind = "track"\nfile = "motion.csv"')


def test_a_site_tracks_points_in_metres():
    goal = 'kind = "track"\nfile = "path.csv"\nsite = "tip"'
    Path("path.csv").write_text("t,x,y\n0,0.4,0\n0.5,0.4,0.1\n1,0.3,0.2\n")
    task = made(goal)
    task.reset([1, 2, 3])
    assert task.miss().max() < 1.5
    Path("path.csv").write_text("t,x,y\n0,400,0\n0.5,400,100\n")
    with pytest.raises(UsageError, match=r"beyond reach\. Give metres"):
        made(goal)


@pytest.mark.parametrize("actuators", [arm.__defaults__[0], SERVOS], ids=["motors", "servos"])
def test_an_arm_learns_to_reach_and_its_policy_commands_the_model_itself(actuators):
    file = written(REACH, model=arm(actuators))
    run = etude.train(file, steps=120_000, quiet=True, report=False, threads=1, evaluations=1)
    assert run.result["score"] > 0.8
    played = etude.record(run, episodes=1)
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(arm(actuators)))
    data.qpos = played["position"][0]
    for data.ctrl, expected in zip(played["action"], played["position"][1:], strict=False):
        mujoco.mj_step(model, data, round(played.dt / 0.005))
        np.testing.assert_allclose(data.qpos, expected, atol=1e-6)


def test_a_servo_policy_can_be_taught_to_another():
    run = train(written(model=arm(SERVOS)), steps=64)
    novice = etude.distill(
        run, steps=8192, envs=8, rollout=64, imitation=1, quiet=True, report=False
    )
    assert novice.metrics["imitation_loss"][-1] < 0.01


def test_standing_still_earns_nothing_on_a_motion_that_mostly_rests():
    time = np.arange(0, 1, 0.01)
    rows = np.column_stack([time, np.exp(-(((time - 0.8) / 0.05) ** 2))])
    np.savetxt("motion.csv", rows, delimiter=",", header="time,shoulder", comments="")
    task = made('kind = "track"\nfile = "motion.csv"', copies=2)
    task.reset([1, 2])
    for step in range(1, task.horizon + 1):
        task.qpos[1, 0], task.qvel[:] = np.interp(step * task.dt, *rows.T), 0
        score = idle(task).score
    assert score.tolist() == [0, 1]


def test_a_site_starts_on_a_motion_however_small():
    Path("path.csv").write_text("t,x,y\n0,0.4,0\n0.5,0.4,0.002\n1,0.402,0\n")
    task = made('kind = "track"\nfile = "path.csv"\nsite = "tip"')
    task.reset([1, 2, 3])
    np.testing.assert_allclose(task.batch.site("tip").xpos, [[0.4, 0, 0]] * 3, atol=1e-5)


@pytest.mark.usefixtures("few_postures")
@pytest.mark.parametrize(("shoulder", "words"), [(-1.5, ""), (0, "too weak"), (1.5, "deep in")])
def test_check_names_a_pose_that_cannot_be_kept(shoulder, words):
    floor = '<geom type="plane" size="1 1 1" pos="0 0 -.2"/>'
    model = arm(MOTORS.replace("5", "4"), floor, axis="0 1 0")
    file = written(f'kind = "pose"\npose = {{ elbow = 0, shoulder = {shoulder} }}', model=model)
    found = [x for x in etude.check(file, picture=False)["problems"] if "he pose" in x]
    assert len(found) == bool(words) and all(words in x for x in found)
