"""One body, written in any of MuJoCo's equivalent ways, gives the same task."""

import hypothesis
import hypothesis.strategies as st
import mujoco
import numpy as np
import pytest
from models import made, written

import etude
from etude import UsageError

pytestmark = pytest.mark.usefixtures("few_postures")

TORQUE, KP, KV, TRAVEL = 1.2, 60.0, 3.0, 1.5


def lever(actuator, limit="", degrees=False, mass=1.0, length=1.0, more="", option=""):
    """A link of 0.4 m and 1 kg, in these units. Level, it weighs 1.96 N m on its joint."""
    travel, torque = np.degrees(TRAVEL) if degrees else TRAVEL, mass * length**2
    return f"""<mujoco><compiler angle="{"degree" if degrees else "radian"}"/>
    <option timestep="0.002" integrator="implicitfast" gravity="0 0 {-9.81 * length}">{option}
    </option><worldbody><body name="link"><joint name="a" axis="0 1 0" range="{-travel} {travel}"
      damping="{0.3 * torque}" {limit}/>
      <geom type="capsule" size="{0.02 * length}" fromto="0 0 0 {0.4 * length} 0 0" mass="{mass}"/>
      <site name="tip" pos="{0.4 * length} 0 0"/></body></worldbody>
    <tendon><fixed name="t"><joint joint="a" coef="1"/></fixed></tendon>
    <actuator>{actuator}</actuator>{more}</mujoco>"""


def ways(unit):
    """Actuators that give at most TORQUE when the link is still: each with the joint's limit."""
    top, kp, kv = TORQUE * unit, KP * unit, KV * unit
    capped, joint = f'forcerange="{-top} {top}"', f'actuatorfrcrange="{-top} {top}"'
    within, gains = f'ctrlrange="{-TRAVEL} {TRAVEL}"', f'kp="{kp}" kv="{kv}"'
    motor, dc = f'gear="{top}" ctrlrange="-1 1"', f'resistance="1" motorconst="{0.01 * unit**0.5}"'
    volts = f'ctrlrange="{-100 * TORQUE * unit**0.5} {100 * TORQUE * unit**0.5}"'
    return {
        "motor": (f'<motor joint="a" {motor}/>', ""),
        "reversed": (f'<general joint="a" gainprm="-1" {motor}/>', ""),
        "delayed": (f'<motor joint="a" {motor} delay="0.02" nsample="10"/>', ""),
        "tendon": (f'<motor tendon="t" {motor}/>', ""),
        "force range": (f'<motor joint="a" {capped}/>', ""),
        "joint range": ('<motor joint="a" gear="3"/>', joint),
        "saturating": (f'<motor joint="a" gear="{5 * top}" ctrlrange="-1 1"/>', joint),
        "cylinder": (f'<cylinder joint="a" timeconst="0.003" {motor}/>', ""),
        "dcmotor": (f'<dcmotor joint="a" {dc} {volts} inductance="0 0.003"/>', ""),
        "position": (f'<position joint="a" {gains} {capped}/>', ""),
        "position, joint range": (f'<position joint="a" {gains} {within}/>', joint),
        "position, late": (
            f'<position joint="a" {gains} {capped} timeconst="0.003" delay="0.02" nsample="10"/>',
            "",
        ),
        "pid": (f'<pid joint="a" {gains} ki="{3 * kp}" slewmax="500" input="pos"/>', joint),
        "pid, slow": (f'<pid joint="a" {gains} slewmax="3" input="pos"/>', joint),
        "position and velocity": (
            f'<position joint="a" kp="{kp}"/><velocity name="v" joint="a" kv="{kv}"/>',
            joint,
        ),
        "pd": (f'<pid joint="a" {gains} {within} {capped}/>', ""),
        "dcmotor servo": (
            f'<dcmotor joint="a" {dc} input="pos" controller="{kp} 0 {kv}" inductance="0 0.003"/>',
            joint,
        ),
        "velocity": (f'<velocity joint="a" kv="{kv}" ctrlrange="-30 30" {capped}/>', ""),
        "intvelocity": (
            f'<intvelocity joint="a" {gains} ctrlrange="-90 90" actrange="-2 2" {capped}/>',
            "",
        ),
    }


def described(way, mass=1.0, length=1.0, **options):
    model = lever(*ways(mass * length**2)[way], mass=mass, length=length, **options)
    return etude.check(written(model=model), picture=False)


def assert_is_the_lever(found, length=1.0):
    """It holds the angles whose cosine is at most TORQUE over its weight, with 2% of slack."""
    heavy = np.arccos(1.02 * TORQUE / (9.81 * 0.2)) / TRAVEL
    assert found["region"]["left_out"] == {"cannot be held": pytest.approx(heavy, abs=0.03)}
    assert found["region"]["diameter"] == pytest.approx(0.8 * length * np.sin(TRAVEL), rel=0.01)
    assert found["dt"] * found["horizon"] == pytest.approx(2, abs=0.51)


@pytest.mark.parametrize("way", ways(1))
def test_every_kind_of_actuator_gives_the_same_task(way):
    assert_is_the_lever(described(way))


@hypothesis.settings(
    max_examples=12, suppress_health_check=[hypothesis.HealthCheck.function_scoped_fixture]
)
@hypothesis.given(
    st.sampled_from([*ways(1)]),
    st.booleans(),
    st.sampled_from([1e-3, 1e3]),
    st.sampled_from([1e-1, 1e2, 1e3]),
)
def test_units_do_not_change_the_task(way, degrees, mass, length):
    assert_is_the_lever(described(way, mass, length, degrees=degrees), length)


def test_a_model_that_may_sleep_gives_the_same_task():
    assert_is_the_lever(described("position", option='<flag sleep="enable"/>'))


@pytest.mark.parametrize("way", ["position, late", "pid", "pd", "dcmotor servo", "intvelocity"])
def test_a_servo_begins_at_rest_wherever_its_joint_is(way):
    task = made(model=lever(*ways(1)[way], option='<flag gravity="disable"/>'))
    task.reset([1, 2, 3])
    start, action = task.qpos.copy(), np.zeros((3, len(task.actions.names)))
    action[:, :1] = start * (way != "intvelocity")
    task.step(action)
    assert np.abs(start).max() > 0.5
    np.testing.assert_allclose(task.qpos, start, atol=1e-6)


def test_servos_that_differ_only_in_how_they_are_written_are_driven_alike():
    plain, *others = (made(model=lever(*ways(1)[x])).drive for x in ("position", "pid", "pd"))
    assert plain.arrays["follow"].sum() == 1 and plain.arrays["reach"][0] < 1
    for drive in others:
        for name in ("middle", "reach"):
            assert drive.arrays[name][0] == pytest.approx(plain.arrays[name][0], 0.05, 1e-4)
        assert drive.arrays["follow"][:, 0].sum() == pytest.approx(1, abs=1e-3)


def test_a_policy_spends_no_outputs_on_controls_that_saturate():
    drive = made(model=lever(*ways(1)["saturating"])).drive
    np.testing.assert_allclose([drive.arrays["low"], drive.arrays["high"]], [[-0.2], [0.2]], 1e-5)


def test_a_muscle_cannot_push_whatever_its_ctrlrange():
    def left_out(ends):
        muscle = f'<muscle joint="a" gear="-0.05" force="60" lengthrange="-.1 .1" {ends}/>'
        found = etude.check(written(model=lever(muscle)), picture=False)
        return found["region"]["left_out"], made(model=lever(muscle)).drive.arrays["low"].tolist()

    assert left_out('ctrlrange="-1 1"') == left_out('ctrlrange="0 1"')


@pytest.mark.parametrize("chart", ["expmap", "quat"])
def test_an_orientation_servo_reaches_its_cone(chart):
    model = f"""<mujoco><option gravity="0 0 0" integrator="implicitfast"/><worldbody><body>
    <joint name="b" type="ball" range="0 60"/><geom size=".1"/><site name="tip" pos="0 0 1"/></body>
    </worldbody><actuator><orientation joint="b" kp="5" kv="1" input="{chart}"/></actuator>
    </mujoco>"""
    found = etude.check(written(model=model), picture=False)
    assert found["region"]["diameter"] == pytest.approx(np.sqrt(3), rel=0.04)
    assert (found["actuators"], found["problems"]) == ({"orientation servo": 1}, [])


def test_actuators_that_hold_nothing_add_nothing():
    idle = '<damper joint="a" kv="0.01" ctrlrange="0 1"/><adhesion body="link" ctrlrange="0 1"/>'
    idle += '<dcmotor joint="a" input="none" resistance="1" motorconst="0.01"/>'
    file = written(model=lever(ways(1)["motor"][0] + idle))
    assert_is_the_lever(etude.check(file, picture=False))


def test_a_disabled_actuator_needs_no_range():
    text = lever(ways(1)["motor"][0] + '<velocity name="spare" joint="a" group="2"/>')
    file = written(model=text.replace("<option", '<option actuatorgroupdisable="2"'))
    assert_is_the_lever(etude.check(file, picture=False))


def test_the_pid_plugin_with_a_slew_limit_is_a_position_servo():
    gains = {"kp": KP, "ki": KP, "slewmax": 3}
    config = "".join(f'<config key="{k}" value="{x}"/>' for k, x in gains.items())
    plugin = f'<plugin joint="a" plugin="mujoco.pid" actdim="2">{config}</plugin>'
    text = lever(plugin, more='<extension><plugin plugin="mujoco.pid"/></extension>')
    assert etude.check(written(model=text), picture=False)["actuators"] == {"position servo": 1}


def test_a_delayed_sensor_begins_with_the_reading_at_the_start():
    sensor = '<sensor><jointpos name="s" joint="a" delay="0.1" nsample="50"/></sensor>'
    task = made(top='sensors = ["s"]', model=lever(ways(1)["motor"][0], more=sensor))
    seen = task.reset([1, 2, 3])[:, task.observations.names.index("sensor.s.0")]
    np.testing.assert_allclose(seen, task.qpos[:, 0], rtol=1e-6)


@pytest.mark.parametrize(
    "field", ["subtree_linvel", "subtree_angmom", "cacc", "cfrc_int", "cfrc_ext", "energy", "cvel"]
)
def test_a_subclass_reads_true_values_of_fields_that_mujoco_fills_on_request(field):
    block = '<worldbody><geom type="box" size=".1 .1 .1" pos=".35 0 -.11"/></worldbody>'
    text = lever(ways(1)["motor"][0], more=block).replace('"link">', '"link" pos="0 0 1e-9">')

    class Reader(etude.ModelTask):
        file = written(top='start = "default"', model=text)

    task = Reader(2)
    task.reset([1, 2])
    for late in (False, True):  # a field that is first read after a step, and then kept
        task.step(np.ones((2, 1)))
        data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(text))
        data.qpos, data.qvel, data.ctrl = task.qpos[1], task.qvel[1], 1
        for function in ("forward", "subtreeVel", "rnePostConstraint", "energyPos", "energyVel"):
            getattr(mujoco, f"mj_{function}")(model, data)
        assert late or getattr(data, field).any()
        np.testing.assert_allclose(getattr(task.batch, field)[1], getattr(data, field), 1e-4, 1e-8)


def test_a_model_whose_actuators_are_turned_off_is_refused():
    with pytest.raises(UsageError, match="nothing can move it"):
        described("motor", option='<flag actuation="disable"/>')
