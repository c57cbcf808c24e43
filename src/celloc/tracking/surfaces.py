"""The map's surfaces behind a keyframe's features: their depth, and how it would change if the keyframe's pose did."""

from dataclasses import dataclass

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.poses import skew
from celloc.maps.occlusion import visible_depth
from celloc.maps.point_map import PointMap
from celloc.tracking.event_image import GRID_STRIDE, Optics

_RENDER_STRIDE = 2
_PATCH_RADII = (4, 8, 14)
_MIN_PATCH_POINTS = 10
_LEAST_DEPTH_ERROR = 0.01
_FLAT_DEPTH_ERROR = 0.03
_MOST_DEPTH_ERROR = 0.2
# Maps keep things that have since gone. A near one would outweigh all the rest, and say that the camera hardly moves.
# So depths are not used that are this many times nearer than the farthest quarter.
_NEAREST = 6.0
_MIN_SURFACES = 10
# Normals are noisy, and would seem to observe a direction that no surface faces, such as along a corridor.
_LEAST_FACING_SHARE = 0.04
_UNKNOWN_SIGMA = 5.0
DEFAULT_DEPTH = 8.0


@dataclass(frozen=True, eq=False)
class Surfaces:
    T_map_camera: Array
    """Where they were rendered from."""
    grid: Array
    """A smooth inverse depth on the coarse grid, with no holes."""
    depth: float
    """The median depth of the features that have one."""
    inverse_depth: Array
    """(N,) at the features. Where the map has nothing it is a guess, with a sigma to match."""
    sigma: Array
    """(N,) of the inverse depth."""
    by_pose: Array
    """(N, 6): the derivative of its logarithm by the camera's shift and turn, in its own axes."""
    suspect: Array
    """(N,) the map's inverse depth where it was too near to use, and otherwise 0."""


def surfaces_at(point_map: PointMap, optics: Optics, T_map_camera: Array, pixels: Array) -> Surfaces:
    """Fit a plane to the map's points around each of the (N, 2) pixels. A plane's inverse depth is linear in them."""
    view = optics.view.resized(optics.view.width // _RENDER_STRIDE, optics.view.height // _RENDER_STRIDE)
    depth_image = visible_depth(point_map, view, T_map_camera)
    inverse = np.divide(1, depth_image, out=np.zeros_like(depth_image), where=depth_image > 0)
    planes = np.zeros((len(pixels), 4))
    _fit_planes(planes, inverse, (pixels + 0.5) / _RENDER_STRIDE - 0.5)
    inverse_depth = planes[:, 0]
    slopes = planes[:, 1:3] * [view.fx, view.fy]
    sigma = planes[:, 3]

    mapped = (inverse_depth > 0) & (sigma < _MOST_DEPTH_ERROR * inverse_depth)
    depth = DEFAULT_DEPTH
    suspect = np.zeros(len(pixels))
    if mapped.sum() >= _MIN_SURFACES:
        too_near = inverse_depth > _NEAREST * np.percentile(inverse_depth[mapped], 25)
        suspect[too_near] = inverse_depth[too_near]
        mapped &= ~too_near
        depth = float(1 / np.median(inverse_depth[mapped]))
    flat = mapped & (sigma < _FLAT_DEPTH_ERROR * inverse_depth)
    by_pose = np.zeros((len(pixels), 6))
    by_pose[flat] = _by_pose(optics.view.rays(pixels[flat]), inverse_depth[flat], slopes[flat])
    sigma = np.where(mapped, np.hypot(sigma, _LEAST_DEPTH_ERROR * inverse_depth), _UNKNOWN_SIGMA / depth)
    inverse_depth = np.where(mapped, inverse_depth, 0.5 / depth)
    return Surfaces(
        T_map_camera,
        np.minimum(_filled_grid(inverse, depth), _NEAREST / depth),
        depth,
        inverse_depth,
        sigma,
        by_pose,
        suspect,
    )


def _by_pose(rays: Array, inverse_depth: Array, slopes: Array) -> Array:
    if len(rays) < _MIN_SURFACES:
        return np.zeros((len(rays), 6))
    planes = np.column_stack([slopes, inverse_depth - (slopes * rays[:, :2]).sum(axis=1)])  # Normal over distance.
    lengths = np.linalg.norm(planes, axis=1, keepdims=True)
    normals = planes / lengths
    points = rays / inverse_depth[:, None]
    # As in point-to-plane ICP, with turns about the points' centre, in units that move them as far as a shift does.
    centre = np.median(points, axis=0)
    reach = np.median(np.linalg.norm(points - centre, axis=1))
    facing = np.hstack([normals, np.cross(points - centre, normals) / reach])
    from_camera_motion = np.block([[np.eye(3), -skew(centre)], [np.zeros((3, 3)), reach * np.eye(3)]])
    bounded = facing / np.maximum(np.linalg.norm(facing[:, 3:], axis=1, keepdims=True), 1)
    shares, directions = np.linalg.eigh(bounded.T @ bounded / len(rays))
    observed = directions[:, shares > _LEAST_FACING_SHARE]
    return lengths * facing @ observed @ observed.T @ from_camera_motion


def _filled_grid(inverse: Array, depth: float) -> Array:
    stride = GRID_STRIDE // _RENDER_STRIDE
    sums, counts = (
        cv2.resize(image, None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_AREA)
        for image in (inverse, (inverse > 0).astype(np.float32))
    )
    # Near points outweigh far ones, which only fill the holes.
    blurs = ((1.0, 1.0), (4.0, 1e-2))
    total, weight = (
        sum(share * cv2.GaussianBlur(each, (0, 0), sigma) for sigma, share in blurs) for each in (sums, counts)
    )
    empty = 1e-5
    return np.asarray((total + empty * 0.5 / depth) / (weight + empty), np.float32)


@compiled
def _fit_planes(planes: Array, inverse: Array, pixels: Array) -> None:
    """Rows of: the inverse depth, its slopes for a pixel across and down, and its error. Zeros where points are few."""
    height, width = inverse.shape
    for i in range(len(pixels)):
        column, row = int(pixels[i, 0] + 0.5), int(pixels[i, 1] + 0.5)
        for radius in _PATCH_RADII:
            n = su = sv = sw = suu = suv = svv = suw = svw = sww = 0.0
            for y in range(max(row - radius, 0), min(row + radius + 1, height)):
                for x in range(max(column - radius, 0), min(column + radius + 1, width)):
                    w = float(inverse[y, x])
                    if w > 0:
                        u, v = x - pixels[i, 0], y - pixels[i, 1]
                        n += 1
                        su = su + u
                        sv = sv + v
                        sw = sw + w
                        suu = suu + u * u
                        suv = suv + u * v
                        svv = svv + v * v
                        suw = suw + u * w
                        svw = svw + v * w
                        sww = sww + w * w
            if n < _MIN_PATCH_POINTS:
                continue
            u = su / n
            v = sv / n
            w = sw / n
            uu = suu / n - u * u
            uv = suv / n - u * v
            vv = svv / n - v * v
            uw = suw / n - u * w
            vw = svw / n - v * w
            area = uu * vv - uv * uv
            # The points must lie around the feature: not in one line, and not all to one side.
            if area < 1 or vv * u * u - 2 * uv * u * v + uu * v * v > 2 * area:
                continue
            across = (vv * uw - uv * vw) / area
            down = (uu * vw - uv * uw) / area
            scatter = np.sqrt(max(sww / n - w * w - across * uw - down * vw, 0.0))
            # A z-buffer keeps each pixel's nearest point, which in a dense map lies toward the pixel's near edge.
            filled = n / (2 * radius + 1) ** 2
            bias = 0.4 * filled**2 * (abs(across) + abs(down))
            planes[i] = max(w - across * u - down * v - bias, 0.0), across, down, scatter
            break
