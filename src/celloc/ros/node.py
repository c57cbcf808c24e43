"""The rclpy node: topics in, a `LiveTrack`, topics out."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Imu
from tf2_msgs.msg import TFMessage

from celloc.errors import InputError
from celloc.formats.bags.clock import OTHER_CLOCK_US
from celloc.formats.bags.live import EventStream
from celloc.formats.bags.messages import plain_frame
from celloc.formats.bags.packets import EventMessage, holds_events
from celloc.formats.calibration.intrinsics import from_camera_info
from celloc.geometry.camera import Camera
from celloc.localizer import Estimate, Localizer
from celloc.ros import incoming, outgoing
from celloc.ros.displays import Displays
from celloc.ros.health import health_of
from celloc.ros.inputs import Inputs
from celloc.ros.live_track import LiveTrack
from celloc.ros.rig import of_body

# Sensor-data QoS, but deep enough for a second of a driver's packets.
_SENSOR_DATA = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
_LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_TICK_S = 0.05
_DIAGNOSTICS_INTERVAL_S = 1.0
_PROBLEM_LASTS_S = 3.0
# As AMCL does, map to odom is dated ahead, so that it can be chained with the newest odometry.
_TRANSFORM_TOLERANCE_US = 200_000


def spin(inputs: Inputs, ros_args: Sequence[str]) -> None:
    """Run the node until it is interrupted."""
    try:
        rclpy.init(args=["celloc", *ros_args])
    except RuntimeError as error:
        raise InputError(f"ROS did not accept {' '.join(ros_args)}: {error}") from error
    node = TrackingNode(inputs)
    try:
        with suppress(KeyboardInterrupt, ExternalShutdownException):
            rclpy.spin(node)
    except RuntimeError:
        if rclpy.ok():  # Otherwise a signal shut ROS down in the middle of a callback.
            raise
    finally:
        node.close()
        rclpy.try_shutdown()


class TrackingNode(Node):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__("celloc")
        self._inputs = inputs
        self._settings = inputs.settings
        self._rig = inputs.rig
        self._start = inputs.start
        self._track: LiveTrack | None = None
        self._stream = EventStream()
        self._event_type = ""
        self._odom_frame = ""
        self._last_packet_us = 0
        self._problems: dict[str, tuple[str, float]] = {}
        self._reported = ("", 0.0)

        self._poses = self.create_publisher(Odometry, "~/odometry", 100)
        self._transforms = self.create_publisher(TFMessage, "/tf", 100)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._displays = Displays(self, inputs.point_map, self._settings.map_frame)
        self._listen(TFMessage, "/tf_static", lambda message: self._rig.add_static(message.transforms), _LATCHED)
        self._listen(CameraInfo, "camera_info", self._on_camera_info, _SENSOR_DATA)
        self._listen(Imu, "imu", self._on_imu, _SENSOR_DATA)
        self._listen(Odometry, "odom", self._on_odometry, _SENSOR_DATA)
        self._listen(PoseWithCovarianceStamped, "initialpose", self._on_initial_pose, _SENSOR_DATA)
        # On the steady clock, so that the node can say what it waits for while simulated time stands still.
        self.create_timer(_TICK_S, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))
        if inputs.camera:
            self._use_camera(inputs.camera)

    def close(self) -> None:
        if self._track:
            self._track.close()
        self._displays.close()
        self.destroy_node()

    def _on_events(self, serialized: bytes) -> None:
        message = EventMessage.parse(serialized, self._event_type, self._now_us())
        events = self._stream.push(message)
        if not (self._track and len(events)):
            return
        camera = self._track.localizer.camera
        if message.size not in (None, (camera.width, camera.height)):
            raise InputError(
                f"The sensor is {message.size}, but the calibration is for {(camera.width, camera.height)}."
            )
        self._rig.name_sensor(plain_frame(message.frame_id), is_calibrations=False)
        self._displays.keep(events)
        self._publish(self._track.push(events, self._rig.up_camera()))
        self._last_packet_us = self._now_us()

    def _on_camera_info(self, message: CameraInfo) -> None:
        self._rig.name_sensor(plain_frame(message.header.frame_id), is_calibrations=True)
        if self._track is None:
            self._use_camera(from_camera_info(message, "It").optics)

    def _on_imu(self, message: Imu) -> None:
        if not self._track:
            return
        frame = plain_frame(message.header.frame_id)
        mount = self._rig.imu_mount(frame)
        if mount is None:
            raise self._unconnected(frame, "--imu-extrinsic")
        t_us = incoming.time_of(message, self._now_us()) + mount.shift_us
        # The IMU inside a camera may be stamped by the sensor's clock.
        candidates = (t_us, t_us + self._stream.clock.offset_us)
        newest_us = self._track.last_event_us
        t_us = t_us if abs(t_us - newest_us) < OTHER_CLOCK_US else min(candidates, key=lambda t: abs(t - newest_us))
        self._track.push_imu(t_us, *incoming.imu_readings(message), mount.T_imu_camera)

    def _on_odometry(self, message: Odometry) -> None:
        self._odom_frame = plain_frame(message.header.frame_id)
        self._rig.odometry_body = plain_frame(message.child_frame_id)
        if not self._track:
            return
        T_body_camera = self._rig.T_odometry_body_camera()
        if T_body_camera is None:
            raise self._unconnected(self._rig.odometry_body, "--extrinsic")
        self._track.push_odometry(incoming.time_of(message, self._now_us()), incoming.pose_of(message) @ T_body_camera)

    def _on_initial_pose(self, message: PoseWithCovarianceStamped) -> None:
        self._start = incoming.start_from(message, self._settings.map_frame, self._rig.body()[1])
        if self._track:
            self._track.restart(self._start)

    def _tick(self) -> None:
        if not self._event_type:
            self._attempt("events", self._find_events)
        if self._track:
            self._publish(self._track.wait(self._now_us() - self._last_packet_us))
        self._displays.show_map()
        self._report()

    def _find_events(self) -> None:
        """A subscription needs its type, and only the publisher knows which of them it is."""
        for publisher in self.get_publishers_info_by_topic(self.resolve_topic_name("events")):
            type_name = publisher.topic_type
            if not holds_events(type_name):
                raise InputError(f"It carries {type_name}. Remap it to a topic of EventPacket or EventArray.")
            package, _, name = type_name.partition("/msg/")
            try:
                message_type = getattr(import_module(f"{package}.msg"), name)
            except (ImportError, AttributeError) as error:
                raise InputError(f"{package} cannot be imported. Source its workspace, and start again.") from error
            self._event_type = type_name
            self._listen(message_type, "events", self._on_events, _SENSOR_DATA, raw=True)
            return

    def _publish(self, estimates: list[Estimate]) -> None:
        if not (estimates and self._track):
            return
        map_frame = self._settings.map_frame
        body_frame, T_body_camera = self._rig.body()
        # Where there is odometry, the body already has a parent.
        has_odometry = self._rig.odometry_body == body_frame or (not self._odom_frame and self._odometry_is_offered())
        for estimate in estimates:
            if estimate.trusted:
                body = of_body(estimate, T_body_camera)
                self._poses.publish(outgoing.odometry(body, map_frame, body_frame))
                if not has_odometry:
                    self._send_transform(body.t_us, body_frame, body.T_map_camera)
        if correction := self._track.correction():
            t_us, T_map_odom = correction
            self._send_transform(t_us + _TRANSFORM_TOLERANCE_US, self._odom_frame, T_map_odom)
        self._displays.show_overlay(estimates[-1], self._track.localizer, self._rig.camera_frame)
        self._report()

    def _send_transform(self, t_us: int, child: str, T_map_child: Any) -> None:
        if self._settings.tf and child not in ("", self._settings.map_frame):
            self._transforms.publish(outgoing.transform(t_us, self._settings.map_frame, child, T_map_child))

    def _report(self) -> None:
        """Once a second, and at once when the status changes."""
        now = time.monotonic()
        tracker = self._track and self._track.tracker
        latest = self._track.latest if self._track else None
        status = latest.status if latest else "waiting"
        last_status, reported_at = self._reported
        if status == last_status and now - reported_at < _DIAGNOSTICS_INTERVAL_S:
            return
        self._reported = status, now
        problems = [text for text, seen_at in self._problems.values() if now - seen_at < _PROBLEM_LASTS_S]
        figures = {"latency_ms": tracker.latency_ms, "skipped_steps": tracker.skipped_steps} if tracker else {}
        health = health_of(latest, self._awaited(), problems + (tracker.notes if tracker else []), figures)
        self._diagnostics.publish(outgoing.diagnostics(self._now_us(), self.get_name(), self._rig.camera_frame, health))
        if status != last_status:
            self.get_logger().info(health.message)

    def _awaited(self) -> str:
        if self._track is None:
            return f"no calibration on {self.resolve_topic_name('camera_info')} yet, and no --camera"
        if self._track.tracker is None:
            return f"no events on {self.resolve_topic_name('events')} yet"
        return "the first window of events is not complete"

    def _use_camera(self, camera: Camera) -> None:
        localizer = Localizer(self._inputs.point_map, camera, self._inputs.method, self._settings.device)
        self._track = LiveTrack(localizer, self._start, self._settings.rate, self._now_us)

    def _listen(
        self, kind: type, topic: str, handle: Callable[[Any], None], qos: QoSProfile, raw: bool = False
    ) -> None:
        self.create_subscription(kind, topic, partial(self._attempt, topic, handle), qos, raw=raw)

    def _attempt(self, topic: str, handle: Callable[..., None], *message: Any) -> None:
        """A bad message is reported and left out; it must not stop the robot's localization."""
        try:
            handle(*message)
        except InputError as error:
            text = f"{self.resolve_topic_name(topic)}: {error}"
            _, seen_at = self._problems.get(topic, ("", -_PROBLEM_LASTS_S))
            if time.monotonic() - seen_at >= _PROBLEM_LASTS_S:
                self.get_logger().warning(text)
            self._problems[topic] = text, time.monotonic()

    def _unconnected(self, frame: str, flag: str) -> InputError:
        return InputError(
            f"/tf_static does not join {frame!r} to {self._rig.camera_frame!r}. Publish that, or give {flag}."
        )

    def _odometry_is_offered(self) -> bool:
        return self.count_publishers(self.resolve_topic_name("odom")) > 0

    def _now_us(self) -> int:
        return self.get_clock().now().nanoseconds // 1000
