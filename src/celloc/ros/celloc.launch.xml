<!-- ros2 launch celloc.launch.xml map:=map.ply events:=/event_camera/events camera_info:=/event_camera/camera_info -->
<launch>
  <arg name="map" description="The point cloud, in metres"/>
  <arg name="camera" default="None" description="A calibration file, if camera_info has none"/>
  <arg name="init" default="None" description="Where the camera starts; None searches the whole map"/>
  <arg name="model" default="fast"/>
  <arg name="extrinsic" default="None" description="T_body_camera, if /tf_static lacks it"/>
  <arg name="events" default="events"/>
  <arg name="camera_info" default="camera_info"/>
  <arg name="imu" default="imu"/>
  <arg name="odom" default="odom"/>
  <arg name="use_sim_time" default="false"/>
  <arg name="rviz" default="true"/>

  <executable output="screen"
    cmd="celloc ros --map $(var map) --camera $(var camera) --init $(var init) --model $(var model)
         --extrinsic $(var extrinsic) --ros-args -p use_sim_time:=$(var use_sim_time) -r events:=$(var events)
         -r camera_info:=$(var camera_info) -r imu:=$(var imu) -r odom:=$(var odom)"/>

  <node if="$(var rviz)" pkg="rviz2" exec="rviz2" args="-d $(dirname)/celloc.rviz">
    <param name="use_sim_time" value="$(var use_sim_time)"/>
  </node>
</launch>
