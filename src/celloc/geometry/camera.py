"""Camera models. The camera looks along z, with x right and y down; pixel centres are whole numbers."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError

Lens = Literal["pinhole", "radtan", "equidistant"]
MAX_SIDE = 8192
_COEFFICIENT_COUNTS = {"pinhole": (0,), "radtan": (4, 5, 8), "equidistant": (4,)}
_NEWTON_STEPS = 12


@dataclass(frozen=True)
class Camera:
    """`distortion` is in OpenCV's order: k1 k2 p1 p2 [k3 [k4 k5 k6]] for radtan, and k1 to k4 for equidistant."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    lens: Lens = "pinhole"
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "distortion", tuple(map(float, self.distortion)))
        if self.lens not in _COEFFICIENT_COUNTS:
            raise InputError(f"Unknown lens model {self.lens!r}. Use pinhole, radtan or equidistant.")
        if len(self.distortion) not in _COEFFICIENT_COUNTS[self.lens]:
            counts = " or ".join(map(str, _COEFFICIENT_COUNTS[self.lens]))
            raise InputError(f"A {self.lens} lens takes {counts} distortion coefficients, not {len(self.distortion)}.")
        if not (0 < self.width <= MAX_SIDE and 0 < self.height <= MAX_SIDE):
            raise InputError(f"The sensor size {self.width}x{self.height} must be from 1 to {MAX_SIDE} pixels a side.")
        if not all(map(math.isfinite, (*self.intrinsics, *self.distortion))) or min(self.fx, self.fy) <= 0:
            raise InputError("A camera's parameters must be finite, and its focal lengths positive.")

    @property
    def intrinsics(self) -> Array:
        """fx, fy, cx, cy."""
        return np.array([self.fx, self.fy, self.cx, self.cy], np.float64)

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    def project(self, points_camera: Array) -> Array:
        """(..., 3) points in front of the camera to (..., 2) pixels."""
        plane = points_camera[..., :2] / points_camera[..., 2:]
        return self._distort(plane) * [self.fx, self.fy] + [self.cx, self.cy]

    def rays(self, pixels: Array) -> Array:
        """(..., 2) pixels to (..., 3) directions with z = 1."""
        rays = np.ones((*pixels.shape[:-1], 3))
        rays[..., 0] = (pixels[..., 0] - self.cx) / self.fx
        rays[..., 1] = (pixels[..., 1] - self.cy) / self.fy
        if self.lens != "pinhole":
            rays[..., :2] = self._undistort(rays[..., :2])
        return rays

    def pixel_grid(self, step: int = 1) -> Array:
        """Every pixel's (x, y), as (height, width, 2); or those of pixels this far apart."""
        return np.stack(np.meshgrid(np.arange(0.0, self.width, step), np.arange(0.0, self.height, step)), axis=-1)

    def undistorted(self) -> Self:
        """The pinhole camera of the same size and intrinsics."""
        return replace(self, lens="pinhole", distortion=())

    def resized(self, width: int, height: int) -> Self:
        """The same view on another number of pixels."""
        x, y = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy)

    def cropped(self, left: float, top: float, width: int, height: int) -> Self:
        """A part of the image; negative corners add a margin."""
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def _distort(self, plane: Array) -> Array:
        if self.lens == "pinhole":
            return plane
        if self.lens == "equidistant":
            radius = np.maximum(np.linalg.norm(plane, axis=-1, keepdims=True), 1e-12)
            return plane * self._fisheye_radius(np.arctan(radius)) / radius
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.distortion, 0, 0, 0, 0)[:8]
        x, y = plane[..., 0], plane[..., 1]
        r2 = x * x + y * y
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        bent_x = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        bent_y = y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
        return np.stack([bent_x, bent_y], axis=-1)

    def _fisheye_radius(self, angle: Array) -> Array:
        return angle * np.polyval([*self.distortion[::-1], 1], angle * angle)

    def _undistort(self, bent: Array) -> Array:
        """Newton's method. OpenCV's own leaves 0.07 px at k1 = -0.37 unless it is told to go on, which its versions 4
        and 5 need different calls for. It is then little faster for radtan: 0.13 s against 0.16 s for all of VGA.
        """
        plane = bent.copy()
        for _ in range(_NEWTON_STEPS):
            here = self._distort(plane)
            miss = bent - here
            if np.abs(miss).max(initial=0) < 1e-10:
                break
            along_x, along_y = ((self._distort(plane + step) - here) / 1e-7 for step in 1e-7 * np.eye(2))
            area = np.maximum(_cross(along_x, along_y), 1e-4)
            plane += np.stack([_cross(miss, along_y), _cross(along_x, miss)], axis=-1) / area[..., None]
        return plane


def _cross(first: Array, second: Array) -> Array:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
