"""A keyframe's features, and finding them again in a later image."""

from dataclasses import dataclass

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.geometry.poses import invert, transform
from celloc.tracking.event_image import Optics
from celloc.tracking.surfaces import Surfaces

_CELLS = 500
_PATCH_PIXELS = 17
_LEAST_CORNER_SHARE = 0.02
_MIN_CORRELATION = 0.5
_FAR_BEHIND = 3.0
_FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)


@dataclass(frozen=True, eq=False)
class Keyframe:
    t_us: int
    image: Array
    pixels: Array
    """(N, 2)"""
    surfaces: Surfaces


@dataclass(frozen=True, eq=False)
class FeatureMatches:
    features: Array
    """(M,) indices into the keyframe's."""
    pixels: Array
    """(M, 2) in the later image."""
    correlation: Array
    resemblance: float
    """The mean correlation of their patches where they were expected. It is about 0 if this is another view."""


_NO_MATCHES = FeatureMatches(np.zeros(0, int), np.zeros((0, 2)), np.zeros(0), 0.0)


def corners(image: Array, optics: Optics) -> Array:
    """(N, 2) pixels: the strongest corner of each cell of a grid, so that they cover the image."""
    half = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    margin = np.ones((_PATCH_PIXELS // 2 + 2,) * 2, np.uint8)
    inner = cv2.erode(np.ascontiguousarray(optics.seen[::2, ::2]), margin, borderValue=0)
    strength = cv2.cornerMinEigenVal(half, 5) * inner
    side = max(4, round(np.sqrt(strength.size / _CELLS)))
    rows, columns = (length // side for length in strength.shape)
    cells: Array = strength[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)
    cells = cells.reshape(rows * columns, -1)
    best = cells.max(axis=1)
    strong = np.flatnonzero(best > _LEAST_CORNER_SHARE * np.percentile(best, 95))
    row, column = np.divmod(strong, columns)
    down, across = np.divmod(cells[strong].argmax(axis=1), side)
    return 2.0 * np.column_stack([column * side + across, row * side + down])


def warp_field(optics: Optics, inverse_depth: Array, T_from_to: Array) -> Array:
    """(rows, columns, 2): the pixels by which each node of the coarse grid moves between two cameras."""
    T_to_from = invert(T_from_to).astype(np.float32)
    rays = optics.grid_rays
    seen = rays @ T_to_from[:3, :3].T + inverse_depth[..., None] * T_to_from[:3, 3]
    focal = np.array([optics.view.fx, optics.view.fy], np.float32)
    return (seen[..., :2] / np.maximum(seen[..., 2:], 0.1) - rays[..., :2]) * focal


def follow(keyframe: Keyframe, image: Array, optics: Optics, T_keyframe_camera: Array, levels: int) -> FeatureMatches:
    """Lucas-Kanade on the image as the keyframe would have seen it, so that patches neither grow nor shear."""
    if not len(keyframe.pixels):
        return _NO_MATCHES
    height, width = image.shape
    flow = cv2.resize(warp_field(optics, keyframe.surfaces.grid, T_keyframe_camera), (width, height))
    warped = cv2.remap(image, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE)

    starts = keyframe.pixels.astype(np.float32)
    features = np.flatnonzero(_inside(starts + _sampled(flow, starts), width, height))
    if not len(features):
        return _NO_MATCHES
    starts = starts[features]
    ends, converged, _ = cv2.calcOpticalFlowPyrLK(
        keyframe.image, warped, starts, None, winSize=(_PATCH_PIXELS,) * 2, maxLevel=levels, criteria=_FLOW_STOP
    )
    pixels = ends + _sampled(flow, ends)
    correlation, unmoved = np.empty((2, len(features)))
    _correlate(correlation, keyframe.image, warped, starts, ends)
    _correlate(unmoved, keyframe.image, warped, starts, starts)
    resemblance = float(unmoved.mean())
    found = converged.ravel().astype(bool) & _inside(pixels, width, height) & (correlation > _MIN_CORRELATION)
    return FeatureMatches(features[found], pixels[found].astype(np.float64), correlation[found], resemblance)


def ghost_share(keyframe: Keyframe, matches: FeatureMatches, view: Camera, T_keyframe_camera: Array) -> float:
    """The share of the features that move as if they lay far behind something that the map puts right in front."""
    suspect = keyframe.surfaces.suspect[matches.features]
    rays = view.rays(keyframe.pixels[matches.features[suspect > 0]])
    misses = [
        view.project(transform(invert(T_keyframe_camera), rays / nearness[:, None])) - matches.pixels[suspect > 0]
        for nearness in (suspect[suspect > 0], suspect[suspect > 0] / _FAR_BEHIND)
    ]
    as_mapped, as_far_behind = np.linalg.norm(misses, axis=-1)
    return float(np.count_nonzero(as_far_behind < as_mapped) / len(suspect))


def _inside(pixels: Array, width: int, height: int) -> Array:
    margin = _PATCH_PIXELS // 2
    return np.asarray(((pixels >= margin) & (pixels < [width - margin, height - margin])).all(axis=1))


def _sampled(image: Array, pixels: Array) -> Array:
    return cv2.remap(image, pixels[None], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]


@compiled
def _correlate(correlation: Array, first: Array, second: Array, first_centres: Array, second_centres: Array) -> None:
    """The normalized correlation of each pair of patches, from every other pixel."""
    reach = _PATCH_PIXELS // 2
    (height, width) = first.shape
    for i in range(len(correlation)):
        ax = _clamped(first_centres[i, 0], reach, width)
        ay = _clamped(first_centres[i, 1], reach, height)
        bx = _clamped(second_centres[i, 0], reach, width)
        by = _clamped(second_centres[i, 1], reach, height)
        count = sum_a = sum_b = sum_aa = sum_bb = sum_ab = np.int64(0)
        for down in range(-reach, reach + 1, 2):
            for across in range(-reach, reach + 1, 2):
                a, b = np.int64(first[ay + down, ax + across]), np.int64(second[by + down, bx + across])
                count += 1
                sum_a += a
                sum_b += b
                sum_aa += a * a
                sum_bb += b * b
                sum_ab += a * b
        spread = (count * sum_aa - sum_a**2 + 1.0) * (count * sum_bb - sum_b**2 + 1.0)
        correlation[i] = (count * sum_ab - sum_a * sum_b) / np.sqrt(spread)


@compiled
def _clamped(centre: float, reach: int, side: int) -> int:
    return min(max(int(centre + 0.5), reach), side - reach - 1)
