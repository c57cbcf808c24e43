"""Starts the node, plays messages to it on simulated time, and records what it publishes.

    python replay.py PLAY.pickle HEARD.pickle NODE_COMMAND...

Both files hold a list of (time in microseconds, topic, type, serialized message). `test_node.py` runs this in ROS's
environment, inside a network namespace.
"""

import pickle
import signal
import socket
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

SENSOR_DATA = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
OUTPUTS = {
    "/celloc/odometry": "nav_msgs/msg/Odometry",
    "/tf": "tf2_msgs/msg/TFMessage",
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
    "/celloc/overlay": "sensor_msgs/msg/Image",
    "/celloc/map": "sensor_msgs/msg/PointCloud2",
}
PATIENCE_S = 400


def message_class(type_name):
    package, _, name = type_name.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def slowness():
    """Seconds of playing for each simulated one: enough for the node, with the share of a core that it gets now."""
    started, worked = time.monotonic(), time.process_time()
    while time.process_time() - worked < 0.1:
        pass
    return 3 * (time.monotonic() - started) / 0.1


def main(play_path, heard_path, *node_command):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    to_play, heard, now_us = pickle.loads(Path(play_path).read_bytes()), [], 0
    rclpy.init()
    player = rclpy.create_node("player")
    executor = rclpy.get_global_executor()
    executor.add_node(player)
    publishers = {"/clock": player.create_publisher(Clock, "/clock", SENSOR_DATA)}
    for _, topic, type_name, data in to_play:
        if topic not in publishers:
            deserialize_message(data, message_class(type_name))
            qos = LATCHED if topic == "/tf_static" else SENSOR_DATA
            publishers[topic] = player.create_publisher(message_class(type_name), topic, qos)
    for topic, type_name in OUTPUTS.items():

        def record(data, topic=topic, type_name=type_name):
            heard.append((now_us, topic, type_name, data))

        player.create_subscription(message_class(type_name), topic, record, 1000, raw=True)

    node = subprocess.Popen(node_command)
    deadline = time.monotonic() + PATIENCE_S

    def listen_until(is_done):
        while not is_done():
            assert node.poll() is None, "The node has ended."
            assert time.monotonic() < deadline, "The node does not answer."
            executor.spin_once(timeout_sec=0.01)

    def listen_for(seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            executor.spin_once(timeout_sec=left)
        assert node.poll() is None, "The node has ended."

    try:
        listen_until(lambda: all(each.get_subscription_count() for each in publishers.values()))
        listen_until(lambda: {"/diagnostics", "/celloc/map"} <= {topic for _, topic, *_ in heard})
        pace = slowness()
        for t_us, topic, _, data in to_play:
            if t_us > now_us:
                listen_for(pace * min(t_us - now_us, 50_000) / 1e6)
                now_us = t_us
                publishers["/clock"].publish(Clock(clock=Time(nanoseconds=1000 * now_us).to_msg()))
            publishers[topic].publish(data)
        listen_for(pace / 2)
        Path(heard_path).write_bytes(pickle.dumps(heard))
        node.send_signal(signal.SIGINT)
        return node.wait(PATIENCE_S)
    finally:
        node.kill()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
