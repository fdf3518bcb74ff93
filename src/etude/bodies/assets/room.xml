<!-- The robot of `etude rooms`. What is in braces is filled in for each room. -->
<mujoco>
  <compiler angle="radian"/>
  <option timestep=".01" integrator="implicitfast" gravity="0 0 0"/>
  <default>
    <joint damping="5"/>
    <geom friction=".1" contype="0"/>
  </default>
  <worldbody>
    {fixed}
    <body name="base">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="yaw"/>
      <geom type="cylinder" pos="0 0 .4" size=".25 .4" mass="20" contype="1" conaffinity="0"/>
      <body name="hand" pos=".3 0 1">
        <joint name="forward" type="slide" axis="1 0 0" range="-.05 .7"/>
        <joint name="left" type="slide" axis="0 1 0" range="-.4 .4"/>
        <joint name="up" type="slide" axis="0 0 1" range="-.5 .5"/>
        <geom size=".03" mass="1" contype="1" conaffinity="0"/>
      </body>
    </body>
  </worldbody>
  <actuator>{motors}</actuator>
</mujoco>
