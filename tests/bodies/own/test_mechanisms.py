"""Linkages, springs, bases and wheels are understood as MuJoCo simulates them."""

import mujoco
import numpy as np
import pytest
from models import MOTORS, arm, made, written

import etude

pytestmark = pytest.mark.usefixtures("few_postures")

PLANAR = """<mujoco><option gravity="0 0 0"/><default><joint damping=".01"/>
<geom type="capsule" size=".005" contype="0" conaffinity="0"/></default><worldbody>
<body><joint name="crank"/><geom fromto="0 0 0 {crank}"/><body pos="{crank}"><joint/>
<geom fromto="0 0 0 {rod}"/><site name="end" pos="{rod}"/></body></body>{output}</worldbody>
<equality><connect site1="end" site2="tip"/></equality>
<actuator><motor joint="crank" ctrlrange="-.1 .1"/></actuator></mujoco>"""
ROCKER = """<body pos=".3 0 0"><joint/><geom fromto="0 0 0 0 .25 0"/>
<site name="tip" pos="0 .25 0"/></body>"""
PISTON = """<body pos=".3 0 0"><joint type="slide" axis="1 0 0"/><geom type="sphere"/>
<site name="tip"/></body>"""
DRIVE = 'kind = "velocity"\nspeed = 1\nany_heading = false'


@pytest.mark.parametrize(
    "parts",
    [
        {"crank": "0 .1 0", "rod": ".3 .15 0", "output": ROCKER},
        {"crank": ".1 0 0", "rod": ".2 0 0", "output": PISTON},
    ],
    ids=["four-bar", "slider-crank at its dead centre"],
)
def test_a_linkage_has_the_targets_that_turning_its_crank_passes(parts):
    text = PLANAR.format(**parts)
    region = etude.check(written(model=text), picture=False)["region"]
    data, passed = mujoco.MjData(model := mujoco.MjModel.from_xml_string(text)), []
    data.ctrl = 0.1
    while data.qpos[0] < 2 * np.pi:
        mujoco.mj_step(model, data, 5)
        passed.append(data.site("tip").xpos.copy())
    np.testing.assert_allclose(region["low"], np.min(passed, 0), atol=0.005)
    np.testing.assert_allclose(region["high"], np.max(passed, 0), atol=0.005)


@pytest.mark.parametrize("joint", ['type="slide" axis="1 0 0" stiffness="50"', 'stiffness="1"'])
def test_an_arm_with_a_sprung_tip_is_fixed_and_starts_with_the_spring_at_rest(joint):
    tip = f"""<body pos=".2 0 0"><joint {joint}/><geom mass=".1" fromto="0 0 0 .1 0 0"/>
    <site name="tip" pos=".1 0 0"/></body>"""
    text = arm(MOTORS.replace("5", "50"), axis="0 1 0").replace(
        '<site name="tip" pos=".2 0 0"/>', tip
    )
    found = etude.check(written(model=text), picture=False)
    assert (found["problems"], found["notes"], found["region"]["left_out"]) == ([], [], {})
    task = made(model=text)
    task.reset([1, 2, 3])
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(text))
    for data.qpos in task.qpos:
        mujoco.mj_forward(model, data)
        assert data.qfrc_passive[2] == pytest.approx(data.qfrc_bias[2], 0.01)


def test_an_arm_whose_free_base_is_welded_down_cannot_fall():
    floor = '<geom type="plane" size="1 1 1" pos="0 0 -.6"/>'
    base = '<body name="base"><freejoint/><geom type="sphere"/><body name="upper">'
    text = arm(world=floor, more='<equality><weld body1="base"/></equality>', axis="0 1 0")
    task = made(model=text.replace('<body name="upper">', base).replace("</worl", "</body></worl"))
    task.reset([1, 2, 3])
    assert np.ptp(task.qpos[:, 7]) > 0.1
    assert not np.any([task.step(np.zeros((3, 2))).terminated for _ in range(task.horizon)])


STRING = '<tendon><spatial range="0 .11"><site site="tip"/><site site="box"/></spatial></tendon>'


@pytest.mark.parametrize(
    ("below", "actuator", "more"),
    [
        (0.1, "", '<equality><weld body1="box" body2="lower"/></equality>'),
        (0.1, "", STRING),
        (0.019, '<adhesion body="lower" ctrlrange="0 1"/>', ""),
    ],
    ids=["welded", "on a string", "under a suction cup"],
)
def test_an_object_on_an_arm_neither_holds_it_back_nor_ends_its_episodes(below, actuator, more):
    box = f"""<body name="box" pos=".5 0 {-below}"><freejoint/><geom type="sphere" mass=".01"/>
    <site name="box"/></body>"""
    file = written(model=arm(MOTORS + actuator, box, more))
    found = etude.check(file, picture=False)
    assert found["region"]["diameter"] == pytest.approx(1, abs=0.01) and not found["notes"]
    task = made(model=arm(MOTORS + actuator, box, more))
    task.reset([1, 2, 3])
    gaps = np.linalg.norm(task.batch.site("tip").xpos - task.qpos[:, :3], axis=1)
    assert actuator or gaps.max() < 0.111


def test_a_planar_base_written_as_three_bodies_falls_by_tilting():
    link = '<body><inertial pos="0 0 0" mass=".01" diaginertia="1 1 1"/><joint type="slide" axis='
    text = f"""<mujoco><worldbody>{link}"1 0 0"/>{link}"0 1 0"/><body><joint axis="0 1 0"/>
    <geom size=".1"/><body><joint name="tail"/><geom size=".05"/></body></body></body></body>
    </worldbody><actuator><motor joint="tail" ctrlrange="-1 1"/></actuator></mujoco>"""
    task = made('kind = "velocity"\nspeed = 1', model=text)
    task.reset([1, 2, 3])
    task.qpos[:, 2] = np.radians([0, 55, 65])
    assert task.step(np.zeros((3, 1))).terminated.tolist() == [False, False, True]


def cart(ground, frame="", gravity="0 0 -9.81"):
    """Its centre is 0.05 m high, on wheels of that radius."""
    corners = [(x, y) for x in (-0.1, 0.1) for y in (-0.1, 0.1)]
    wheels = "".join(
        f'<body pos="{x} {y} 0"><joint name="w{i}" axis="0 1 0" armature=".001"/>'
        '<geom type="cylinder" size=".05 .01" zaxis="0 1 0"/></body>'
        for i, (x, y) in enumerate(corners)
    )
    servos = "".join(f'<velocity joint="w{i}" kv=".2" ctrlrange="-40 40"/>' for i in range(4))
    return f"""<mujoco><option integrator="implicitfast" timestep=".005" gravity="{gravity}"/>
    <worldbody><frame {frame}>{ground}<body name="cart" pos="0 0 .05"><freejoint/>
    <geom type="box" size=".12 .08 .02"/>{wheels}</body></frame></worldbody>
    <actuator>{servos}</actuator></mujoco>"""


PLANE = '<geom type="plane" size="9 9 1"/>'
RAILS = "".join(f'<geom type="box" size="9 .03 .1" pos="0 {y} -.1"/>' for y in (-0.1, 0.1))
Y_UP = cart(PLANE, 'euler="-90 0 0"', "0 -9.81 0")


@pytest.mark.parametrize(
    ("text", "top", "up"),
    [
        (cart(PLANE.replace("/>", ' euler="0 10 0"/>')), "", 2),
        (cart(RAILS), "", 2),
        (Y_UP, "", 1),
        (Y_UP, "fall_height = 0.03", 1),
    ],
    ids=["slope", "rails", "y up", "y up, with fall_height"],
)
def test_a_cart_scores_by_driving_and_falls_by_sinking(text, top, up):
    task = made(DRIVE, f"seconds = 1\n{top}", text, copies=1)
    assert task.observations.names[0] == f"qpos.cart.{'xyz'[up]}"
    task.reset([1])
    steps = [task.step(np.full((1, 4), 20.0)) for _ in range(task.horizon)]
    assert steps[-1].score == 1 and not np.any([x.terminated for x in steps])
    task.qpos[0, up] = -0.05
    assert task.step(np.zeros((1, 4))).terminated
