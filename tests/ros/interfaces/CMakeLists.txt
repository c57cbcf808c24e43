# Builds the messages in the folder PACKAGE, of which there are no wheels. ../install.sh calls it.
cmake_minimum_required(VERSION 3.20)
project(${PACKAGE} C CXX)

foreach(package ament_cmake rosidl_default_generators builtin_interfaces geometry_msgs std_msgs)
  find_package(${package} REQUIRED)
endforeach()

# The wheels name folders of the machine that built them.
foreach(package builtin_interfaces geometry_msgs std_msgs)
  set_target_properties(${package}::${package}__rosidl_generator_py PROPERTIES INTERFACE_LINK_LIBRARIES "")
  set_target_properties(${package}::${package}__rosidl_generator_py PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "")
endforeach()

file(GLOB messages RELATIVE ${CMAKE_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(${PACKAGE} ${messages} DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)
ament_package()
