<mujoco model="fishing">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"><flag contact="disable"/></option>
  <visual><headlight ambient=".5 .5 .5"/></visual>
  <asset><texture type="skybox" builtin="flat" rgb1="1 1 1" rgb2="1 1 1" width="8"/></asset>
  <default>
    <geom type="capsule"/>
    <default class="arm">
      <joint armature="0.01"/>
      <geom size="0.03" mass="0.15" rgba=".25 .25 .3 1"/>
      <position kp="60" kv="4" forcerange="-12 12"/>
    </default>
    <default class="rod"><geom size="0.012" mass="0.015" fromto="0 0 0 .12 0 .1" rgba=".55 .35 .1 1"/></default>
  </default>
  <worldbody>
    <geom type="cylinder" size=".06 .25" pos="0 0 .25" rgba=".5 .5 .5 1"/>
    <body name="goal" mocap="true"><geom type="cylinder" size=".18 .01" rgba="1 .8 0 1"/></body>
    <body pos="0 0 .5" childclass="arm" gravcomp="1">
      <joint name="base" axis="0 0 1"/><geom fromto="0 0 0 0 0 .1"/>
      <body pos="0 0 .1" gravcomp="1">
        <joint name="shoulder" axis="0 1 0"/><geom fromto="0 0 0 .05 0 .15"/>
        <body pos=".05 0 .15" gravcomp="1">
          <joint name="elbow" axis="0 1 0"/><geom fromto="0 0 0 .1 0 .05"/>
          <body pos=".1 0 .05" gravcomp="1">
            <joint name="roll" axis="1 0 0"/><geom fromto="0 0 0 .05 0 0"/>
            <body pos=".05 0 0" gravcomp="1">
              <joint name="pitch" axis="0 1 0"/><geom fromto="0 0 0 .05 0 0"/>
              <body pos=".05 0 0" gravcomp="1">
                <joint name="yaw" axis="0 0 1"/><geom fromto="0 0 0 .05 0 0"/>
                <body pos=".05 0 0" childclass="rod">
                  <joint axis="0 1 0" stiffness="6" damping=".12"/>
                  <joint axis="-.64 0 .77" stiffness="6" damping=".12"/><geom/>
                  <body pos=".12 0 .1">
                    <joint axis="0 1 0" stiffness="3" damping=".06"/>
                    <joint axis="-.64 0 .77" stiffness="3" damping=".06"/><geom/>
                    <body pos=".12 0 .1">
                      <joint axis="0 1 0" stiffness="1.5" damping=".03"/>
                      <joint axis="-.64 0 .77" stiffness="1.5" damping=".03"/><geom/>
                      <site name="tip" pos=".12 0 .1"/>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="float">
      <joint type="slide" axis="1 0 0" damping=".03"/>
      <joint type="slide" axis="0 1 0" damping=".03"/>
      <joint type="slide" axis="0 0 1" damping=".03"/>
      <geom type="sphere" size=".07" mass=".02" rgba=".9 .1 .1 1"/><site name="float"/>
    </body>
  </worldbody>
  <tendon>
    <spatial name="line" range="0 .4" solreflimit=".02 1" width=".006" rgba="0 0 0 1">
      <site site="tip"/><site site="float"/>
    </spatial>
  </tendon>
  <actuator>
    <position class="arm" joint="base" ctrlrange="-1.6 1.6"/>
    <position class="arm" joint="shoulder" ctrlrange="-.5 .5"/>
    <position class="arm" joint="elbow" ctrlrange="-.5 .5"/>
    <position class="arm" joint="roll" ctrlrange="-.8 .8"/>
    <position class="arm" joint="pitch" ctrlrange="-.5 .5"/>
    <position class="arm" joint="yaw" ctrlrange="-.8 .8"/>
  </actuator>
</mujoco>
