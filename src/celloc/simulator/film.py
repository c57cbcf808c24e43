"""Frames of a moving camera, made by warping one ray-cast picture by its depth: far cheaper than casting each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.simulator.raycast import Tracer
from celloc.simulator.shading import Lighting, photograph

_PIXELS_PER_FRAME = 2.0
_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1))
_MIN_FRAMES = 3
_MAX_FRAMES = 20


@dataclass(frozen=True, eq=False)
class Photograph:
    """A picture with a margin around the sensor's view."""

    camera: Camera
    margin: int
    log_brightness: Array
    inverse_depth: Array

    @classmethod
    def take(cls, tracer: Tracer, lighting: Lighting, camera: Camera, T_map_camera: Array, margin: int) -> "Photograph":
        rays, _ = _optics(camera, margin)
        return cls(camera, margin, *photograph(tracer, lighting, camera, rays, T_map_camera))

    def frames(self, T_earlier_photo: Callable[[Array], Array]) -> Iterator[Array]:
        """Log brightness at even steps of an interval that ends at the photo's pose.

        The argument gives the poses at shares of that interval, from 0 to 1. Faster motion gets more frames.
        """
        rays, pixels_per_ray = _optics(self.camera, self.margin)
        start = T_earlier_photo(np.zeros(1))[0]
        some = rays[::16, ::16] @ start[:3, :3].T + self.inverse_depth[::16, ::16, None] * start[:3, 3]
        travel = np.linalg.norm(some[..., :2] / np.maximum(some[..., 2:], 0.1) - rays[::16, ::16, :2], axis=-1)
        count = np.clip(np.percentile(travel, 75) * self.camera.fx / _PIXELS_PER_FRAME, _MIN_FRAMES, _MAX_FRAMES)

        flow = np.empty((2, self.inverse_depth.size), np.float32)
        sources = np.empty((self.camera.height, self.camera.width), np.int32)
        for pose in T_earlier_photo(np.linspace(0, 1, int(count) + 1)).astype(np.float32):
            frame = np.empty(sources.shape, np.float32)
            sources.fill(-1)
            _flow(flow, rays.reshape(-1, 3), pixels_per_ray, self.inverse_depth.ravel(), pose)
            _splat(sources, flow, self.inverse_depth, self.margin)
            _look_up(frame, sources, flow, self.log_brightness, self.inverse_depth, self.margin)
            yield frame


@lru_cache(maxsize=2)
def _optics(camera: Camera, margin: int) -> tuple[Array, Array]:
    """The photo's rays, and at each of them the 2x2 derivative of the pixel by the ray, as (4, pixels)."""
    wide = camera.cropped(-margin, -margin, camera.width + 2 * margin, camera.height + 2 * margin)
    rays = wide.rays(wide.pixel_grid()).astype(np.float32)
    (xv, xu) = np.gradient(rays[..., 0])
    (yv, yu) = np.gradient(rays[..., 1])
    return rays, (np.array([yv, -xv, -yu, xu]) / (xu * yv - xv * yu)).reshape(4, -1)


@compiled
def _flow(flow: Array, rays: Array, pixels_per_ray: Array, inverse_depth: Array, m: Array) -> None:
    for i in range(len(rays)):
        x = rays[i, 0]
        y = rays[i, 1]
        w = inverse_depth[i]
        z = max(m[2, 0] * x + m[2, 1] * y + m[2, 2] + m[2, 3] * w, np.float32(0.1))
        dx = (m[0, 0] * x + m[0, 1] * y + m[0, 2] + m[0, 3] * w) / z - x
        dy = (m[1, 0] * x + m[1, 1] * y + m[1, 2] + m[1, 3] * w) / z - y
        flow[0, i] = pixels_per_ray[0, i] * dx + pixels_per_ray[1, i] * dy
        flow[1, i] = pixels_per_ray[2, i] * dx + pixels_per_ray[3, i] * dy


@compiled
def _splat(sources: Array, flow: Array, inverse_depth: Array, margin: int) -> None:
    """For each sensor pixel, the nearest photo pixel that lands on it."""
    height, width = sources.shape
    nearness = inverse_depth.reshape(-1)
    for row in range(inverse_depth.shape[0]):
        for column in range(inverse_depth.shape[1]):
            i = row * inverse_depth.shape[1] + column
            u, v = column - margin + 0.5 + flow[0, i], row - margin + 0.5 + flow[1, i]
            if 0 <= u < width and 0 <= v < height:
                held = sources[int(v), int(u)]
                if held < 0 or nearness[i] > nearness[held]:
                    sources[int(v), int(u)] = i


@compiled
def _look_up(frame: Array, sources: Array, flow: Array, picture: Array, inverse_depth: Array, margin: int) -> None:
    height, width = sources.shape
    nearness = inverse_depth.reshape(-1)
    for v in range(height):
        for u in range(width):
            source = int(sources[v, u])
            hole = source < 0
            # What the photo does not show lies behind something: it moves with the farthest of its neighbours.
            for side in range(len(_SIDES) if hole else 0):
                step = 1
                found = -1
                while found < 0 and step < 128:
                    row, column = v + step * _SIDES[side][0], u + step * _SIDES[side][1]
                    found = sources[min(max(row, 0), height - 1), min(max(column, 0), width - 1)]
                    step *= 2
                if found >= 0 and (source < 0 or nearness[found] < nearness[source]):
                    source = found
            source = max(source, 0)
            x = min(max(u + margin - flow[0, source], 0.0), picture.shape[1] - 1.001)
            y = min(max(v + margin - flow[1, source], 0.0), picture.shape[0] - 1.001)
            row, column = int(y), int(x)
            if hole and inverse_depth[int(y + 0.5), int(x + 0.5)] > 1.15 * nearness[source]:
                frame[v, u] = picture[source // picture.shape[1], source % picture.shape[1]]
                continue
            x, y = x - column, y - row
            upper = picture[row, column] * (1 - x) + picture[row, column + 1] * x
            frame[v, u] = upper * (1 - y) + (picture[row + 1, column] * (1 - x) + picture[row + 1, column + 1] * x) * y
