"""What /diagnostics and the log say."""

import time

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from celloc.ros.live_track import LiveTrack

_INTERVAL_S = 1.0
_PROBLEM_LASTS_S = 3.0
_WAITING = "waiting"
_ESTIMATE_FIGURES = ("sigma_m", "sigma_deg", "probability", "since_confirmed_s")


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._problems: dict[str, tuple[str, float]] = {}
        self._status = ""
        self._reported_at = 0.0

    def complain(self, topic: str, error: Exception) -> None:
        """An input cannot be used. That is logged once, and reported for as long as it goes on."""
        text = f"{self._node.resolve_topic_name(topic)}: {error}"
        if topic not in self._problems:
            self._node.get_logger().warning(text)
        self._problems[topic] = text, time.monotonic()

    def report(self, track: LiveTrack | None, camera_frame: str) -> None:
        """Once a second, and at once when the status changes."""
        now = time.monotonic()
        latest = track.latest if track else None
        status = latest.status if latest else _WAITING
        if status == self._status and now - self._reported_at < _INTERVAL_S:
            return
        self._problems = {topic: last for topic, last in self._problems.items() if now - last[1] < _PROBLEM_LASTS_S}
        reason = latest.reason if latest else self._awaited(track)
        headline = f"{status}: {reason}" if reason else status
        entry = DiagnosticStatus(
            level=self._level(status),
            name=f"{self._node.get_name()}: tracking",
            message="; ".join([headline, *(text for text, _ in self._problems.values())]),
            hardware_id=camera_frame,
            values=[KeyValue(key=key, value=value) for key, value in [("status", status), *_details(track)]],
        )
        message = DiagnosticArray(status=[entry])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
        if status != self._status:
            self._node.get_logger().info(entry.message)
        self._status = status
        self._reported_at = now

    def _level(self, status: str) -> bytes:
        if status in ("lost", "failed") or (status == _WAITING and self._problems):
            return DiagnosticStatus.ERROR
        return DiagnosticStatus.OK if status == "ok" and not self._problems else DiagnosticStatus.WARN

    def _awaited(self, track: LiveTrack | None) -> str:
        if track is None:
            return f"no calibration on {self._node.resolve_topic_name('camera_info')} yet, and no --camera"
        if track.tracker is None:
            return f"no events on {self._node.resolve_topic_name('events')} yet"
        return "the track is starting"


def _details(track: LiveTrack | None) -> list[tuple[str, str]]:
    if not (track and track.tracker):
        return []
    figures = {name: getattr(track.latest, name, None) for name in _ESTIMATE_FIGURES}
    figures |= {"latency_ms": track.tracker.latency_ms, "skipped_steps": track.tracker.skipped_steps}
    numbers = [(name, f"{value:.6g}") for name, value in figures.items() if value is not None]
    return numbers + [("note", note) for note in track.tracker.notes]
