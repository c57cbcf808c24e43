"""Where the camera sits on the robot, as /tf_static and the flags say."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from typing import Any, cast

import numpy as np

from celloc.arrays import Array
from celloc.formats.bags.frames import FrameTree
from celloc.geometry.imu import ImuMount
from celloc.geometry.poses import invert, skew
from celloc.localizer import Estimate
from celloc.tracking.search_plan import UPRIGHT

_UNNAMED_CAMERA = "camera_optical_frame"


class Rig:
    def __init__(self, map_frame: str, T_body_camera: Array | None = None, imu_mount: ImuMount | None = None) -> None:
        """What is given here wins over /tf_static."""
        self._map_frame = map_frame
        self._T_body_camera = T_body_camera
        self._imu_mount = imu_mount
        self._tree = FrameTree()
        self._sensor_frame = ""
        self._T_frame_camera: dict[str, Array | None] = {}
        self.camera_frame = _UNNAMED_CAMERA
        """It looks along z. REP 103 calls such a frame "optical", and it may hang below the one that messages name."""
        self.top_frame = _UNNAMED_CAMERA
        """The topmost one that the camera is fixed to."""
        self.odometry_frame = ""
        self.odometry_body: str | None = None
        """The frame whose poses the odometry gives."""

    def add_static(self, transforms: Iterable[Any]) -> None:
        self._tree.add(transforms)
        self._resolve()

    def name_sensor(self, frame: str, is_calibrations: bool) -> None:
        """REP 104 makes the calibration's frame the optical one, so it wins over that of the events."""
        if frame not in ("", self._sensor_frame) and (is_calibrations or not self._sensor_frame):
            self._sensor_frame = frame
            self._resolve()

    def body(self) -> tuple[str, Array]:
        """The frame whose pose is published, and `T_body_camera`.

        It is the odometry's, or else the topmost one, since tf allows a frame only one parent.
        """
        if self.odometry_body is not None and (T_body_camera := self.T_odometry_body_camera()) is not None:
            return self.odometry_body, T_body_camera
        return self.top_frame, cast(Array, self._camera_in(self.top_frame))

    def up_camera(self) -> Array:
        """Up in the camera's axes, on a level robot."""
        if self._T_body_camera is not None:
            return self._T_body_camera[2, :3]
        frame, T_body_camera = self.body()
        return np.array(UPRIGHT) if frame == self.camera_frame or "optical" in frame else T_body_camera[2, :3]

    def T_odometry_body_camera(self) -> Array | None:
        return self._camera_in(self.odometry_body or "") if self._T_body_camera is None else self._T_body_camera

    def imu_mount(self, imu_frame: str) -> ImuMount | None:
        if self._imu_mount is None and (T_imu_camera := self._camera_in(imu_frame)) is not None:
            return ImuMount(T_imu_camera)
        return self._imu_mount

    def _resolve(self) -> None:
        optical = self._tree.cameras(self._sensor_frame)
        self.camera_frame = optical[0] if len(optical) == 1 else self._sensor_frame or _UNNAMED_CAMERA
        on_the_robot = takewhile(lambda frame: frame != self._map_frame, self._tree.ancestors(self.camera_frame))
        self.top_frame = [self.camera_frame, *on_the_robot][-1]
        self._T_frame_camera.clear()

    def _camera_in(self, frame: str) -> Array | None:
        if frame == self.camera_frame:
            return np.eye(4)
        if frame not in self._T_frame_camera:
            is_fixed = frame in self._tree.fixed_to(self.camera_frame)
            self._T_frame_camera[frame] = self._tree.fixed_transform(frame, self.camera_frame) if is_fixed else None
        return self._T_frame_camera[frame]


def of_body(estimate: Estimate, T_body_camera: Array) -> Estimate:
    """The same estimate, with the body in the camera's place: its pose, its velocity in its axes, and covariances."""
    assert estimate.T_map_camera is not None and estimate.covariance is not None
    T_map_body = estimate.T_map_camera @ invert(T_body_camera)
    # A turn about the camera's centre also moves the body's.
    pose_jacobian = np.eye(6)
    pose_jacobian[:3, 3:] = -skew(T_map_body[:3, 3] - estimate.T_map_camera[:3, 3])
    rotation = T_body_camera[:3, :3]
    adjoint = np.block([[rotation, skew(T_body_camera[:3, 3]) @ rotation], [np.zeros((3, 3)), rotation]])
    velocity = estimate.velocity
    velocity_covariance = estimate.velocity_covariance
    return replace(
        estimate,
        T_map_camera=T_map_body,
        covariance=pose_jacobian @ estimate.covariance @ pose_jacobian.T,
        velocity=None if velocity is None else adjoint @ velocity,
        velocity_covariance=None if velocity_covariance is None else adjoint @ velocity_covariance @ adjoint.T,
    )
