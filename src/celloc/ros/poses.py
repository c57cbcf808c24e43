"""~/odometry and /tf, which get only trusted poses."""

from nav_msgs.msg import Odometry
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from celloc.arrays import Array
from celloc.localizer import Estimate
from celloc.ros import outgoing
from celloc.ros.live_track import LiveTrack
from celloc.ros.rig import Rig, of_body
from celloc.ros.settings import RosSettings

_QUEUE = 100
# As AMCL does, map to odom is dated ahead, so that it can be chained with the newest odometry.
_TRANSFORM_TOLERANCE_US = 200_000


class PosePublisher:
    def __init__(self, node: Node, rig: Rig, settings: RosSettings) -> None:
        self._node = node
        self._rig = rig
        self._settings = settings
        self._poses = node.create_publisher(Odometry, "~/odometry", _QUEUE)
        self._transforms = node.create_publisher(TFMessage, "/tf", _QUEUE)

    def publish(self, estimates: list[Estimate], track: LiveTrack) -> None:
        body_frame, T_body_camera = self._rig.body()
        for estimate in estimates:
            if estimate.trusted:
                body = of_body(estimate, T_body_camera)
                self._poses.publish(outgoing.odometry(body, self._settings.map_frame, body_frame))
                if body.T_map_camera is not None and not self._has_a_parent(body_frame):
                    self._send_transform(body.t_us, body_frame, body.T_map_camera)
        if correction := track.correction():
            t_us, T_map_odom = correction
            self._send_transform(t_us + _TRANSFORM_TOLERANCE_US, self._rig.odometry_frame, T_map_odom)

    def _has_a_parent(self, body_frame: str) -> bool:
        """Odometry gives it one, and may do so before its first message has come here."""
        if self._rig.odometry_body is None:
            return bool(self._node.count_publishers(self._node.resolve_topic_name("odom")))
        return self._rig.odometry_body == body_frame

    def _send_transform(self, t_us: int, child: str, T_map_child: Array) -> None:
        map_frame = self._settings.map_frame
        if self._settings.tf and child not in ("", map_frame):
            self._transforms.publish(outgoing.transform(t_us, map_frame, child, T_map_child))
