"""The map's outlines, its jumps in depth, and how well they lie along lines of events."""

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.geometry.resampling import resample
from celloc.maps.render import depth_points

REACH_PIXELS = 24
STEPS_PER_PIXEL = 2

_MAX_FOCAL_PIXELS = 200.0
_FADING_US = 25_000
# A pixel with this many times the usual activity counts half as much as the most active one can.
_SATURATION = 5.0
_LINE_PIXELS = 0.8
_LEAST_JUMP = 0.03
_SKY_METRES = 50.0
_NORMAL_PIXELS = 1.2
# An outline lies between its nearer pixel and the next.
_OUTWARD_PIXELS = 0.3
_STRONG_LINE_SIGMAS = 6.0
_BACKGROUND_PIXELS = 8.0


def outline_view(camera: Camera) -> Camera:
    """Coarse enough for a LiDAR's points to touch."""
    shrink = min(1.0, _MAX_FOCAL_PIXELS / camera.fx)
    return camera.resized(max(1, round(shrink * camera.width)), max(1, round(shrink * camera.height))).undistorted()


def line_image(events: Events, camera: Camera, view: Camera) -> Array:
    """(height, width, 3): the negated Hessian of the recent events, as xx, xy and yy. It peaks across a line."""
    recency = np.exp((events.t_us - events.end_us) / _FADING_US)
    pixels = events.y.astype(np.int64) * camera.width + events.x
    counts = np.bincount(pixels, recency, camera.width * camera.height).reshape(camera.height, camera.width)
    usual = counts.sum() / max(np.count_nonzero(counts), 1)
    activity = (counts / (counts + _SATURATION * usual + 1e-9)).astype(np.float32)
    smooth = cv2.GaussianBlur(resample(activity, camera, view), (0, 0), _LINE_PIXELS)
    return np.dstack([-cv2.Sobel(smooth, -1, *orders) for orders in ((2, 0), (1, 1), (0, 2))])


def outline_points(depth: Array, view: Camera) -> tuple[Array, Array, Array]:
    """The (N, 2) pixels, (N, 3) points in the camera and (N, 2) outward normals of the near side of each jump."""
    inverse = _without_gaps(np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0))
    around = np.ones((3, 3), np.uint8)
    # On a plane, however steep, the fall to one side equals the rise to the other.
    bend = 2 * inverse - cv2.erode(inverse, around) - cv2.dilate(inverse, around)
    on_outline = bend > _LEAST_JUMP * inverse
    pixels, points = depth_points(np.divide(1, inverse, out=np.zeros_like(depth), where=on_outline), view)

    nearness = cv2.GaussianBlur(np.log(np.maximum(inverse, 1 / _SKY_METRES)), (0, 0), 1)
    along_x, along_y = cv2.Sobel(nearness, -1, 1, 0), cv2.Sobel(nearness, -1, 0, 1)
    # The structure tensor gives a direction also on a thin pole, where the gradient itself cancels.
    products = (along_x * along_x, along_x * along_y, along_y * along_y)
    xx, xy, yy = (cv2.GaussianBlur(product, (0, 0), _NORMAL_PIXELS)[on_outline] for product in products)
    angle = np.arctan2(2 * xy, xx - yy) / 2
    normals = np.column_stack([np.cos(angle), np.sin(angle)])
    inward = normals[:, 0] * along_x[on_outline] + normals[:, 1] * along_y[on_outline] > 0
    normals[inward] *= -1
    return pixels + _OUTWARD_PIXELS * normals, points, normals


def line_profiles(lines: Array, pixels: Array, normals: Array) -> Array:
    """(N, steps): how strong a line runs with each outline, at each shift along its normal. A busy region gives 0."""
    shifts = np.linspace(-REACH_PIXELS, REACH_PIXELS, 2 * REACH_PIXELS * STEPS_PER_PIXEL + 1)
    places = (pixels[:, None] + shifts[:, None] * normals[:, None]).astype(np.float32)
    hessians = cv2.remap(lines, places[..., 0], places[..., 1], cv2.INTER_LINEAR)
    x, y = normals.T
    across = np.einsum("nsk,nk->ns", hessians, np.column_stack([x * x, 2 * x * y, y * y]).astype(np.float32))
    strength = np.tanh(np.maximum(across, 0) / (_STRONG_LINE_SIGMAS * across.std() + 1e-9))
    profiles = strength - blurred(strength, _BACKGROUND_PIXELS)
    # The ends stand for all that is out of reach.
    profiles[:, [0, -1]] = 0
    return profiles


def blurred(profiles: Array, pixels: float) -> Array:
    return cv2.GaussianBlur(profiles, (0, 1), pixels * STEPS_PER_PIXEL)


def _without_gaps(inverse: Array) -> Array:
    """Close the gaps between points: narrow ones everywhere, wider ones only where nothing is seen."""
    narrow, wide = (cv2.morphologyEx(inverse, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8)) for side in (3, 7))
    return np.where(narrow > 0, narrow, wide)
