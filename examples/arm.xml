<!-- An industrial arm of about a metre, with a position servo on each of its six joints. -->
<mujoco model="arm">
  <compiler angle="radian"/>
  <option integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" range="-6.28 6.28" armature="0.1"/>
    <geom type="capsule" rgba=".55 .65 .8 1"/>
    <position inheritrange="1" kp="2000" kv="400" forcerange="-150 150"/>
    <default class="wrist"><position kp="500" kv="100" forcerange="-28 28"/></default>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 .1" rgba=".85 .85 .85 1"/>
    <body name="base">
      <geom size=".06 .03" pos="0 0 .09"/>
      <body name="shoulder" pos="0 0 .16">
        <joint name="pan" axis="0 0 1"/>
        <geom size=".055 .02" mass="3.7"/>
        <body name="upper_arm" pos="0 .14 0" quat="1 0 1 0">
          <joint name="lift"/>
          <geom size=".05" fromto="0 0 0 0 0 .42" mass="8.4"/>
          <body name="forearm" pos="0 -.13 .42">
            <joint name="elbow" range="-3.14 3.14"/>
            <geom size=".038" fromto="0 0 0 0 0 .39" mass="2.3"/>
            <body name="wrist" pos="0 0 .39" quat="1 0 1 0">
              <joint name="pitch"/>
              <geom size=".035" fromto="0 .03 0 0 .1 0" mass="1.2"/>
              <body name="palm" pos="0 .13 0">
                <joint name="yaw" axis="0 0 1"/>
                <geom size=".035" fromto="0 0 0 0 0 .07" mass="1.2"/>
                <body name="hand" pos="0 0 .1">
                  <joint name="roll"/>
                  <geom size=".03" fromto="0 0 0 0 .07 0" mass=".2"/>
                  <site name="fingertip" pos="0 .1 0"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="pan"/>
    <position joint="lift"/>
    <position joint="elbow"/>
    <position joint="pitch" class="wrist"/>
    <position joint="yaw" class="wrist"/>
    <position joint="roll" class="wrist"/>
  </actuator>
</mujoco>
