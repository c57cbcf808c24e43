"""The ROS 2 node. Start reading at `node.py`."""
