"""The ROS 2 node. Only `node`, `outgoing` and `displays` import ROS."""
