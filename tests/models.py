"""Small models whose reach and strength are known in closed form, and task files for them."""

from pathlib import Path

from etude.bodies.catalogue import make_task

MOTORS = '<motor joint="shoulder" ctrlrange="-5 5"/><motor joint="elbow" ctrlrange="-5 5"/>'
SERVOS = '<position joint="shoulder" kp="50" kv="5" ctrlrange="-4 4"/>'
SERVOS += '<position joint="elbow" kp="50" kv="5"/>'
REACH = 'kind = "reach"\nsite = "tip"'


def arm(actuators=MOTORS, world="", more="", axis="0 0 1", elbow='range="0 120"'):
    """Links of 0.3 and 0.2 m, and of 1 kg each, that turn about one axis."""
    return f"""<mujoco><option timestep="0.005" integrator="implicitfast"/>
    <default><joint axis="{axis}" damping="0.5"/>
      <geom type="capsule" size=".01" mass="1"/></default>
    <worldbody>{world}
      <body name="upper"><joint name="shoulder"/><geom fromto="0 0 0 .3 0 0"/>
        <body name="lower" pos=".3 0 0"><joint name="elbow" {elbow}/>
          <geom name="forearm" fromto="0 0 0 .2 0 0"/><site name="tip" pos=".2 0 0"/>
    </body></body></worldbody><actuator>{actuators}</actuator>{more}</mujoco>"""


def written(goal=REACH, top="", model=None, more="", name="task"):
    Path("arm.xml").write_text(model or arm())
    Path(f"{name}.toml").write_text(f'model = "arm.xml"\n{top}\n[goal]\n{goal}\n{more}')
    return f"{name}.toml"


def made(*arguments, copies=3, **options):
    return make_task(written(*arguments, **options), copies)
