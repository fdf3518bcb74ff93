"""Each [vary] table acts as its words say, or is refused."""

import mujoco
import numpy as np
import pytest
from models import MOTORS, SERVOS, arm, made, written
from probes import SHARED, needs_shared

import etude
from etude import UsageError

PUCK = """<mujoco><option timestep="0.002" cone="elliptic"/><worldbody>
<geom name="floor" type="plane" size="9 9 1" {floor}/>
<body name="puck" pos="0 0 .02"><freejoint/><geom name="sole" type="box" size=".2 .2 .02" {sole}/>
<body pos="0 0 .03"><joint name="j"/><geom size=".005"/></body></body></worldbody>
<actuator><motor joint="j" ctrlrange="-1e-6 1e-6"/></actuator>{more}</mujoco>"""
SLIDE = 'kind = "velocity"\nspeed = 1'
BALL = '<body name="ball" pos="2 0 0"><freejoint/><geom name="ball" type="sphere"/></body>'
MESH = '<asset><mesh name="m" vertex="0 0 0 .1 0 0 0 .1 0 0 0 .1"/></asset>'


def table(field, of=None, **keys):
    lines = [f"{k} = {x}" for k, x in (keys | ({"of": [of]} if of else {})).items()]
    return "\n".join(["[vary.x]", f'field = "{field}"', *lines])


def steps(task, count, action=0.0):
    for _ in range(count):
        task.step(np.full((task.copies, len(task.actions.names)), action))


@pytest.mark.parametrize(
    ("varied", "parts"),
    [
        ("sole", {"floor": 'friction="2"'}),
        ("sole", {"floor": 'priority="1"', "sole": 'condim="1"'}),
        ("floor", {"sole": 'priority="1"'}),
        ("sole", {"more": '<contact><pair geom1="floor" geom2="sole"/></contact>'}),
    ],
)
def test_a_varied_geom_slides_with_the_friction_that_it_drew(varied, parts):
    model = PUCK.format(**{"floor": "", "sole": "", "more": ""} | parts)
    task = made(SLIDE, model=model, more=table("geom_friction", varied, index=0, value=[0.05, 0.3]))
    task.reset([1, 2, 3])
    task.qvel[:, 0] = 2
    steps(task, 16)
    braking = (2 - task.qvel[:, 0]) / (16 * task.dt) / 9.81
    np.testing.assert_allclose(braking, task.conditions()["x"], rtol=0.1)


@needs_shared
def test_scaling_a_foots_friction_by_one_leaves_the_physics_as_written():
    scene = SHARED / "robots/go1/scene.xml"
    feet = table("geom_friction", "[FR][LR]", index=0, scale=1)
    with open("go1.toml", "w") as file:  # noqa: PTH123
        file.write(f'model = "{scene}"\n[goal]\n{SLIDE}\n{feet}')
    task = type("Go1", (etude.ModelTask,), {"file": "go1.toml"})(1)
    task.reset([1])
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_path(str(scene)))
    data.qpos, data.ctrl = task.qpos[0], model.key_ctrl[0] + 0.1
    task.step(data.ctrl[None])
    mujoco.mj_step(model, data, task.substeps)
    np.testing.assert_allclose(task.qvel[0], data.qvel, atol=1e-9)


def test_a_varied_delay_holds_the_control_back_for_that_long():
    task = made(top="rate = 200", more=table("actuator_delay", "elbow", value=[0.01, 0.2]))
    task.reset([1, 2, 3])
    still = np.zeros(3)
    for _ in range(50):
        task.step(np.tile([0.0, 1.0], (3, 1)))
        still += task.dt * (np.abs(task.qvel).max(1) == 0)
    np.testing.assert_allclose(still, task.conditions()["x"], atol=task.dt)
    with pytest.raises(UsageError, match="x_max"):
        task.set_parameters({"x_max": 5})


def test_a_heavier_link_moves_less_under_muscles_that_mujoco_sized():
    muscles = '<muscle joint="elbow" gear="0.03" lengthrange="0 .1"/>'
    more = '[vary.x]\nfield = ["body_mass", "body_inertia"]\nscale = [1, 20]\nof = "lower"'
    task = made(model=arm(muscles), more=more)
    task.reset([1, 2, 3])
    task.qpos[:], task.act[:] = 1, 1
    forces = task.signals(np.ones((3, 1)))["force"].values
    assert np.ptp(task.conditions()["x"]) > 2 and np.ptp(forces) < 1e-9 < np.abs(forces).min()


def test_a_muscles_gain_is_its_peak_force():
    model = arm('<muscle joint="elbow" gear="0.03" lengthrange="0 .1" fpmax="1e-9"/>')
    task = made(model=model, more=table("actuator_gainprm", scale=[0.2, 1]))
    task.reset([1, 2, 3])
    task.qpos[:], task.act[:] = 1, 1
    peaks = task.signals(np.ones((3, 1)))["force"].values[:, 0] / task.conditions()["x"]
    np.testing.assert_allclose(peaks, peaks[0])


@pytest.mark.parametrize(
    ("field", "keys"),
    [
        ("actuator_gainprm", {"scale": [0.5, 2]}),
        ("actuator_biasprm", {"scale": [0.5, 2], "index": 1}),
        ("actuator_gainprm", {"value": [10, 90], "index": 0}),
    ],
)
def test_a_servos_gain_is_its_stiffness_and_moves_no_target(field, keys):
    task = made(model=arm(SERVOS), more=table(field, "elbow", **keys))
    task.reset([1, 2, 3])
    force = task.signals(task.qpos + 0.01)["force"].values[:, 1]
    np.testing.assert_allclose(
        force, 0.01 * task.conditions()["x"] * (50 if "scale" in keys else 1)
    )


@pytest.mark.parametrize("field", ["actuator_forcerange", "jnt_actfrcrange"])
def test_a_force_limit_is_turned_on_and_holds_both_ways(field):
    task = made(more=table(field, "elbow", value=[1, 2]))
    task.reset([1, 2, 3])
    for sign in (-1, 1):
        steps(task, 1, 5 * sign)
        np.testing.assert_allclose(task.batch.qfrc_actuator[:, 1], sign * task.conditions()["x"])


@pytest.mark.parametrize("field", ["body_pos", "qpos0"])
def test_an_objects_start_varies_over_an_area(field):
    more = table(field, "ball", index=[0, 1], add=[-0.5, 0.5])
    task = made(model=arm(world=BALL), more=more, copies=64)
    task.reset(range(64))
    x, y, z = (task.qpos[:, :3] - [2, 0, 0]).T
    assert 0.4 < np.abs([x, y]).max(1).min() < 0.5 and not z.any()
    assert abs(np.corrcoef(x, y)[0, 1]) < 0.4


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (table("sensor_noise", value=[0, 1]), "adds no noise"),
        (table("geom_size", "rock", scale=[0.5, 2]), "a mesh keeps its size"),
        (table("geom_rgba", "forearm", value=[0, 1]), "has no effect"),
        (table("geom_friction", "far", scale=[0.5, 2]), "must touch something"),
        (table("body_mass", "stand", scale=[0.5, 2]), "fixed to the world"),
        (table("jnt_range", "shoulder", index=1, value=[0, 1]), "turns that limit on"),
        (table("jnt_range", "elbow", value=[0, 1]), "both ends"),
        (table("opt.wind", value=[0, 9]), "has no effect"),
        (table("actuator_forcerange", scale=[0.5, 2]), "Use value"),
    ],
)
def test_a_draw_that_changes_nothing_is_refused(more, words):
    world = '<geom name="rock" type="mesh" mesh="m" pos=".4 0 -.05"/><geom name="far" pos="5 0 0"'
    world += ' type="sphere"/><body name="stand" pos="0 0 -3"><geom type="sphere"/></body>'
    sensor = '<sensor><jointpos name="s" joint="elbow"/></sensor>'
    file = written(top='sensors = ["s"]', model=arm(MOTORS, world, MESH + sensor), more=more)
    with pytest.raises(UsageError, match=rf"(?s)\[vary\.x\].*{words}"):
        etude.train(file, out="run")


@pytest.mark.parametrize(
    "more",
    [
        table("geom_friction", "ball", scale=[0.5, 2]),
        table("jnt_solref", "elbow", index=0, scale=[1, 2]),
        table("body_mass", "ball", scale=1),
    ],
)
def test_a_draw_that_acts_only_in_rare_states_is_accepted(more):
    task = made(model=arm(world=BALL), more=more)
    assert {"x_min", "x_max"} <= task.parameters.keys()


def test_targets_lie_within_the_reach_of_the_limb_that_was_drawn():
    task = made(more=table("body_pos", "lower", scale=[0.2, 3]), copies=64)
    task.reset(range(64))
    upper, radii = 0.3 * task.conditions()["x"], np.linalg.norm(task.target, axis=1)
    assert (radii < upper + 0.2 + 1e-9).all() and (radii > np.abs(upper - 0.2)).all()


@pytest.mark.parametrize(
    ("more", "old", "new"),
    [
        (table("jnt_axis", "elbow", index=0, value=0.5), '"elbow" r', '"elbow" axis=".5 0 1" r'),
        (table("body_quat", "lower", index=1, value=0.5), '"lower"', '"lower" quat="1 .5 0 0"'),
    ],
)
def test_a_drawn_direction_moves_as_if_it_were_written_in_the_model(more, old, new):
    task = made(more=more, copies=1)
    task.reset([1])
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(arm().replace(old, new)))
    data.qpos, data.ctrl = task.qpos[0], 1
    steps(task, 1, 1.0)
    mujoco.mj_step(model, data, task.substeps)
    np.testing.assert_allclose(task.qvel[0], data.qvel, 1e-9)


@pytest.mark.parametrize(
    ("servo", "field", "aim"),
    [
        ('pid kp="50" input="pos"', "actuator_gainprm", 0),
        (
            'dcmotor resistance="1" motorconst="1" input="pos" controller="50"',
            "actuator_gainprm",
            0,
        ),
        ('position kp="50" kv="1"', "actuator_biasprm", 0),
        ('general gainprm="50" biastype="affine" biasprm="25 -50"', "actuator_gainprm", 0.5),
    ],
)
def test_every_kind_of_servo_gets_the_stiffness_that_it_drew(servo, field, aim):
    model = arm(f'<{servo} joint="elbow" ctrlrange="-3 3"/>')
    task = made(top='start = "default"', model=model, more=table(field, value=[10, 90]))
    task.reset([1, 2, 3])
    force = task.signals(task.qpos[:, 1:] - aim + 0.01)["force"].values[:, 0]
    np.testing.assert_allclose(force, 0.01 * task.conditions()["x"])


@pytest.mark.parametrize(
    ("more", "most"),
    [
        (table("jnt_range", "elbow", index=1, value=1), 1),
        (table("qpos0", "elbow", add=[-1, 1]), np.radians(120)),
    ],
)
def test_starts_and_targets_keep_within_the_limits_that_were_drawn(more, most):
    task = made('kind = "pose"', more=more, copies=32)
    task.reset(range(32))
    for angles in (task.qpos[:, 1], task.target[:, 1]):
        assert angles.min() >= 0 and 0.8 * most < angles.max() <= most


def test_a_servos_gear_is_its_strength_and_moves_no_target():
    task = made(model=arm(SERVOS), more=table("actuator_gear", "elbow", scale=[0.5, 2]))
    task.reset([1, 2, 3])
    task.signals(task.qpos + 0.01)
    np.testing.assert_allclose(task.batch.qfrc_actuator[:, 1], 0.5 * task.conditions()["x"])


def test_friction_in_every_joint_does_not_hold_a_free_body_up():
    task = made(model=arm(world=BALL), more=table("dof_frictionloss", value=[0.1, 0.2]))
    task.reset([1, 2, 3])
    steps(task, 1)
    np.testing.assert_allclose(task.qvel[:, 2], -9.81 * task.dt)
