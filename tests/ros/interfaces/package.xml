<package format="3">
  <name>PACKAGE</name>
  <version>0.0.0</version>
  <description>Messages for celloc's tests.</description>
  <maintainer email="none@example.invalid">celloc</maintainer>
  <license>MIT</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
