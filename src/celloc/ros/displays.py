"""The topics for RViz. Each is made only while it has a subscriber, and in a thread that delays no pose."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image, PointCloud2

from celloc.events.packet import WINDOW_US, Events
from celloc.localizer import Estimate, Localizer
from celloc.maps.point_map import PointMap
from celloc.report.pictures import map_over_events, side_by_side
from celloc.ros import outgoing

_OVERLAY_INTERVAL_US = 500_000
_MOST_MAP_POINTS = 1_000_000


class Displays:
    def __init__(self, node: Node, point_map: PointMap, map_frame: str) -> None:
        self._point_map = point_map
        self._map_frame = map_frame
        self._overlays = node.create_publisher(Image, "~/overlay", 1)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._maps = node.create_publisher(PointCloud2, "~/map", latched)
        self._worker = ThreadPoolExecutor(1, "celloc-display")
        self._job: Future[None] | None = None
        self._packets: deque[Events] = deque()
        self._overlay_us = 0
        self._map_is_sent = False

    def keep(self, events: Events) -> None:
        """Hold the packets that the next overlay may need."""
        self._packets.append(events)
        while abs(int(events.t_us[-1]) - int(self._packets[0].t_us[-1])) > 2 * WINDOW_US:
            self._packets.popleft()

    def show_map(self) -> None:
        if not self._map_is_sent and self._maps.get_subscription_count():
            self._map_is_sent = self._started(self._send_map)

    def show_overlay(self, estimate: Estimate, localizer: Localizer, camera_frame: str) -> None:
        is_due = abs(estimate.t_us - self._overlay_us) >= _OVERLAY_INTERVAL_US
        if not (is_due and estimate.T_map_camera is not None and self._overlays.get_subscription_count()):
            return
        packets = list(self._packets)
        pose = estimate.T_map_camera

        def send() -> None:
            window = Events.concatenate(packets).in_order().between(estimate.t_us - WINDOW_US, estimate.t_us)
            picture = map_over_events(window, localizer.point_map, localizer.camera, pose)
            label = "ok" if estimate.trusted else f"NOT TRUSTED: {estimate.status}"
            self._overlays.publish(outgoing.image(estimate.t_us, camera_frame, side_by_side({label: picture})))

        if self._started(send):
            self._overlay_us = estimate.t_us

    def close(self) -> None:
        self._worker.shutdown()

    def _send_map(self) -> None:
        points = self._point_map.thinned(_MOST_MAP_POINTS)
        self._maps.publish(outgoing.point_cloud(0, self._map_frame, points))

    def _started(self, job: Callable[[], None]) -> bool:
        """Unless the last one is still running."""
        if self._job:
            if not self._job.done():
                return False
            self._job.result()
        self._job = self._worker.submit(job)
        return True
