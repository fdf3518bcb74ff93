<!--
  A right arm with four joints and fourteen Hill-type muscles. Four of the muscles cross two joints.
  Sizes and masses are roughly an adult's; it is a teaching body, not an anatomical model.

  x points forward and z up. With every joint at 0 the upper arm points forward and 45 degrees down,
  and the elbow is bent by 75 degrees. Each bone lies along its own x axis.
  Length ranges are the shortest and longest paths within the joint limits.
-->
<mujoco model="arm">
  <option timestep="0.005" integrator="implicitfast">
    <flag contact="disable"/>
  </option>
  <visual><headlight ambient=".45 .45 .45" diffuse=".55 .55 .55"/></visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="1 1 1" rgb2=".8 .85 .9" width="32"/>
  </asset>
  <default>
    <joint damping="0.3" armature="0.01"/>
    <geom type="capsule" rgba=".93 .9 .8 1"/>
    <site size=".002" group="3"/>
    <tendon width=".005" rgba=".8 .25 .2 1"/>
    <muscle ctrlrange="0 1" range="0.7 1.1"/>
  </default>

  <worldbody>
    <camera name="side" pos=".62 -1.02 .2" xyaxes=".93 .37 0 -.08 .19 .98"/>
    <geom name="trunk" fromto="-.07 .17 -.05 -.07 .17 -.5" size=".12" rgba=".6 .65 .7 1"/>
    <geom name="head" type="sphere" pos="-.05 .17 .17" size=".085" rgba=".6 .65 .7 1"/>
    <geom name="clavicle" fromto="-.05 .17 0 0 0 0" size=".025"/>
    <body name="target" mocap="true">
      <geom type="sphere" size=".02" rgba=".1 .7 .3 .8"/>
    </body>

    <body name="scapula" euler="0 45 0">
      <site name="ring_top" pos="-.01 0 .06"/>
      <site name="ring_top_in" pos="-.01 .052 .03"/>
      <site name="ring_low_in" pos="-.01 .052 -.03"/>
      <site name="ring_low" pos="-.01 0 -.06"/>
      <site name="ring_low_out" pos="-.01 -.052 -.03"/>
      <site name="ring_top_out" pos="-.01 -.052 .03"/>
      <site name="coracoid" pos="0 0 .035"/>
      <site name="glenoid" pos="0 0 -.035"/>

      <body name="upper_arm">
        <joint name="shoulder_swing" axis="0 0 1" range="-45 45"/>
        <joint name="shoulder_lift" axis="0 -1 0" range="-40 50"/>
        <geom fromto="0 0 0 .3 0 0" size=".018" mass="1.9"/>
        <site name="humerus" pos=".14 0 0"/>
        <site name="humerus_front" pos=".17 0 .022"/>
        <site name="humerus_back" pos=".17 0 -.025"/>
        <site name="elbow_back" pos=".27 0 -.035"/>
        <site name="epicondyle_front" pos=".285 0 .012"/>
        <site name="epicondyle_back" pos=".312 0 -.01"/>

        <body name="forearm" pos=".3 0 0" euler="0 -75 0">
          <joint name="elbow" axis="0 -1 0" range="-50 45"/>
          <geom fromto="0 0 0 .26 0 0" size=".015" mass="1.1"/>
          <site name="radius" pos=".05 0 .005"/>
          <site name="olecranon" pos="-.028 0 -.02"/>
          <site name="forearm_front" pos=".14 0 .018"/>
          <site name="forearm_back" pos=".14 0 -.018"/>

          <body name="hand" pos=".26 0 0">
            <joint name="wrist" axis="0 -1 0" range="-35 35" damping="0.1" armature="0.003"/>
            <geom fromto="0 0 0 .11 0 0" size=".014" mass="0.4"/>
            <site name="hand_front" pos=".005 0 .022"/>
            <site name="hand_back" pos=".005 0 -.022"/>
            <site name="fingertip" pos=".12 0 0" size=".012" group="0" rgba=".15 .35 .9 1"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <tendon>
    <spatial name="deltoid_front"><site site="ring_top"/><site site="humerus"/></spatial>
    <spatial name="pectoralis_upper"><site site="ring_top_in"/><site site="humerus"/></spatial>
    <spatial name="pectoralis_lower"><site site="ring_low_in"/><site site="humerus"/></spatial>
    <spatial name="teres_major"><site site="ring_low"/><site site="humerus"/></spatial>
    <spatial name="latissimus"><site site="ring_low_out"/><site site="humerus"/></spatial>
    <spatial name="deltoid_side"><site site="ring_top_out"/><site site="humerus"/></spatial>
    <spatial name="biceps"><site site="coracoid"/><site site="humerus_front"/><site site="radius"/></spatial>
    <spatial name="triceps_long"><site site="glenoid"/><site site="elbow_back"/><site site="olecranon"/></spatial>
    <spatial name="brachialis"><site site="humerus_front"/><site site="radius"/></spatial>
    <spatial name="triceps_short"><site site="humerus_back"/><site site="elbow_back"/><site site="olecranon"/></spatial>
    <spatial name="wrist_flexor_long"><site site="epicondyle_front"/><site site="forearm_front"/><site site="hand_front"/></spatial>
    <spatial name="wrist_extensor_long"><site site="epicondyle_back"/><site site="forearm_back"/><site site="hand_back"/></spatial>
    <spatial name="wrist_flexor_short"><site site="forearm_front"/><site site="hand_front"/></spatial>
    <spatial name="wrist_extensor_short"><site site="forearm_back"/><site site="hand_back"/></spatial>
  </tendon>

  <actuator>
    <muscle name="deltoid_front" tendon="deltoid_front" force="350" lengthrange="0.1082 0.1904"/>
    <muscle name="pectoralis_upper" tendon="pectoralis_upper" force="200" lengthrange="0.1074 0.1952"/>
    <muscle name="pectoralis_lower" tendon="pectoralis_lower" force="150" lengthrange="0.1074 0.1954"/>
    <muscle name="teres_major" tendon="teres_major" force="120" lengthrange="0.1184 0.1949"/>
    <muscle name="latissimus" tendon="latissimus" force="150" lengthrange="0.1074 0.1954"/>
    <muscle name="deltoid_side" tendon="deltoid_side" force="200" lengthrange="0.1074 0.1952"/>
    <muscle name="biceps" tendon="biceps" force="150" lengthrange="0.2456 0.3658"/>
    <muscle name="triceps_long" tendon="triceps_long" force="150" lengthrange="0.2617 0.3618"/>
    <muscle name="brachialis" tendon="brachialis" force="250" lengthrange="0.1024 0.1732"/>
    <muscle name="triceps_short" tendon="triceps_short" force="300" lengthrange="0.1145 0.1652"/>
    <muscle name="wrist_flexor_long" tendon="wrist_flexor_long" force="50" lengthrange="0.2341 0.2853"/>
    <muscle name="wrist_extensor_long" tendon="wrist_extensor_long" force="50" lengthrange="0.2449 0.2919"/>
    <muscle name="wrist_flexor_short" tendon="wrist_flexor_short" force="60" lengthrange="0.1115 0.1367"/>
    <muscle name="wrist_extensor_short" tendon="wrist_extensor_short" force="60" lengthrange="0.1115 0.1367"/>
  </actuator>
</mujoco>
