"""A solved pose's covariance, and the evidence for it.

Inliers say little here: any smooth flow, even none at all, is close to that of some pose. So the main evidence leaves
the network out, and asks whether the map's own outlines fall on events.
"""

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import rotated_covariance, transform
from celloc.maps.render import NEAR_METRES, depth_points
from celloc.methods.cell.pose_solver import mean_information
from celloc.methods.cell.prediction import Prediction
from celloc.methods.judge import Check, Judge

JUDGE = Judge(
    (
        Check({"inlier_share": 1}, 0.5, "under half of the correspondences agree on this pose"),
        Check({"alignment": 1}, 4.0, "the map's outlines do not clearly fall on the events at this pose"),
        Check({"weakest_alignment": 1}, 2.0, "the map's outlines fall on the events in only a part of the view"),
        Check({"sigma_m": -1}, -0.25, "the points in view leave the position loose"),
    )
)

# A network's errors are smooth over the image: thousands of correspondences are worth about this many independent ones.
_INDEPENDENT_POINTS = 8
_MIN_NOISE_RADIANS = np.radians(0.2)

_FOCAL_PIXELS = 200.0
_TOLERANCE_RADIANS = np.radians(0.5)
_SEARCH_RADIANS = np.radians(8)
_OUTLINE_RATIO = 1.2
_MIN_OUTLINE_POINTS = 40


def pose_covariance(points_camera: Array, errors: Array, view: Camera, rotation_map_camera: Array) -> Array:
    """6x6 in map axes, from the inliers and their reprojection errors in pixels."""
    variance = np.mean(errors**2) / 2 + (_MIN_NOISE_RADIANS * view.fx) ** 2
    information = _INDEPENDENT_POINTS * mean_information(points_camera, view, np.ones(len(errors))) / variance
    # A step moves the points, and the opposite change moves the camera: the two have one covariance.
    covariance = rotated_covariance(np.linalg.inv(information), rotation_map_camera)
    return (covariance + covariance.T) / 2


def outline_evidence(prediction: Prediction, T_camera_guess: Array) -> dict[str, float]:
    """By how many standard deviations the outlines meet more events at this pose than when they are shifted.

    "alignment" is for all of them; "weakest_alignment" is the least among the left, right, near and far halves.
    """
    shrink = min(1.0, _FOCAL_PIXELS / prediction.view.fx)
    view = prediction.view.resized(*(max(1, round(side * shrink)) for side in prediction.depth.shape[::-1]))
    points = transform(T_camera_guess, depth_points(_outline_depth(prediction.depth), prediction.view)[1])
    points = points[points[:, 2] > NEAR_METRES]
    pixels = np.rint(view.project(points)).astype(np.int64)
    inside = ((pixels >= 0) & (pixels < [view.width, view.height])).all(axis=1)
    if inside.sum() < _MIN_OUTLINE_POINTS:
        return {"alignment": 0.0, "weakest_alignment": 0.0}

    pixels, activity = pixels[inside], _activity(prediction.events, view)
    left, near = (values <= np.median(values) for values in (pixels[:, 0], points[inside, 2]))
    scores = [_shifted_scores(pixels[half], activity, view) for half in (left, ~left, near, ~near)]
    weakest = min(_prominence(half, view) for half in scores)
    return {"alignment": _prominence(scores[0] + scores[1], view), "weakest_alignment": weakest}


def _outline_depth(depth: Array) -> Array:
    """The depth on the near side of each jump in depth, and 0 elsewhere."""
    inverse = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
    closed = cv2.morphologyEx(inverse, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    jump = closed > _OUTLINE_RATIO * cv2.erode(closed, np.ones((3, 3), np.uint8))
    return np.divide(1, closed, out=np.zeros_like(depth), where=jump)


def _activity(events: Array, view: Camera) -> Array:
    """Positive on lines of recent events and negative beside them, so that a busy region scores nothing."""
    recent = cv2.resize(events.max(axis=0), (view.width, view.height), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(recent, (0, 0), 1.0) - cv2.GaussianBlur(recent, (0, 0), 3.0)


def _shifted_scores(pixels: Array, activity: Array, view: Camera) -> Array:
    """The activity under the pixels, for every shift within the search; no shift is the centre."""
    outline = np.zeros_like(activity)
    outline[pixels[:, 1], pixels[:, 0]] = 1
    reach = max(8, round(_SEARCH_RADIANS * view.fx))
    return cv2.matchTemplate(np.pad(activity, reach), outline, cv2.TM_CCORR)


def _prominence(scores: Array, view: Camera) -> float:
    offsets = np.arange(len(scores)) - len(scores) // 2
    close = np.hypot(offsets, offsets[:, None]) <= _TOLERANCE_RADIANS * view.fx
    spread = scores[~close].std()
    return float((scores[close].max() - scores[~close].mean()) / spread) if spread > 0 else 0.0
