"""The rclpy node: topics in, a `LiveTrack`, topics out."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import rclpy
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
from celloc.ros import incoming
from celloc.ros.diagnostics import Diagnostics
from celloc.ros.displays import Displays
from celloc.ros.inputs import Inputs
from celloc.ros.live_track import LiveTrack
from celloc.ros.poses import PosePublisher

# Sensor-data QoS, but deep enough for a second of a driver's packets.
_SENSOR_DATA = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
_LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_TICK_S = 0.05
_MOST_TAKEN_AT_ONCE = 10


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

        self._poses = PosePublisher(self, self._rig, self._settings)
        self._diagnostics = Diagnostics(self)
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
            raise InputError(f"Its sensor has the size {message.size}. Give a calibration for that size.")
        self._rig.name_sensor(plain_frame(message.frame_id), is_calibrations=False)
        estimates = self._track.push(events, self._rig.up_camera())
        self._displays.keep(events)
        self._publish(estimates, self._track)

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
        behind_us = self._track.last_event_us - t_us
        offset_us = self._stream.clock.offset_us
        if abs(behind_us - offset_us) < OTHER_CLOCK_US < abs(behind_us):
            t_us += offset_us
        self._track.push_imu(t_us, *incoming.imu_readings(message), mount.T_imu_camera)

    def _on_odometry(self, message: Odometry) -> None:
        self._rig.odometry_frame = plain_frame(message.header.frame_id)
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
        self._attempt("events", self._bridge_silence if self._event_type else self._find_events)
        self._displays.show_map()
        self._diagnostics.report(self._track, self._rig.camera_frame)

    def _bridge_silence(self) -> None:
        if self._track:
            self._publish(self._track.wait(), self._track)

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

    def _publish(self, estimates: list[Estimate], track: LiveTrack) -> None:
        if estimates:
            self._poses.publish(estimates, track)
            self._displays.show_overlay(estimates[-1], track.localizer, self._rig.camera_frame)
            self._diagnostics.report(track, self._rig.camera_frame)

    def _use_camera(self, camera: Camera) -> None:
        localizer = Localizer(self._inputs.point_map, camera, self._inputs.method, self._settings.device)
        self._track = LiveTrack(localizer, self._start, self._settings.rate, self._now_us)

    def _listen(
        self, kind: type, topic: str, handle: Callable[[Any], None], qos: QoSProfile, raw: bool = False
    ) -> None:
        def receive(message: Any) -> None:
            self._attempt(topic, handle, message)
            # The executor takes 0.2 ms to hand over each message, so those that wait are taken here.
            for _ in range(_MOST_TAKEN_AT_ONCE):
                with subscription.handle:
                    taken = subscription.handle.take_message(kind, raw)
                if taken is None:
                    return
                self._attempt(topic, handle, taken[0])

        subscription = self.create_subscription(kind, topic, receive, qos, raw=raw)

    def _attempt(self, topic: str, handle: Callable[..., None], *message: Any) -> None:
        """A bad message is reported and left out; it must not stop the robot's localization."""
        try:
            handle(*message)
        except InputError as error:
            self._diagnostics.complain(topic, error)

    def _unconnected(self, frame: str, flag: str) -> InputError:
        return InputError(
            f"/tf_static does not join {frame!r} to {self._rig.camera_frame!r}. Publish that, or give {flag}."
        )

    def _now_us(self) -> int:
        return self.get_clock().now().nanoseconds // 1000
