"""A solved pose's covariance, and the evidence for it.

Inliers say little here: any smooth flow, even none at all, is close to that of some pose. So the main evidence leaves
the network out, and asks whether the map's own outlines fall on events.
"""

from itertools import product

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import offset_pose, rotated_covariance, transform
from celloc.maps.render import depth_points
from celloc.methods.cell.inputs import landing
from celloc.methods.cell.pose_solver import mean_information
from celloc.methods.cell.prediction import Prediction
from celloc.methods.judge import Check, Judge

JUDGE = Judge(
    (
        Check({"inlier_share": 1}, 0.5, "under half of the correspondences agree on this pose"),
        Check({"alignment": 1}, 4.0, "the map's outlines do not clearly fall on the events at this pose"),
        Check({"lead": 1}, 1.0, "a pose half a metre or 3 degrees away fits the map's outlines about as well"),
        Check({"sigma_m": -1}, -0.25, "the points in view leave the position loose"),
    )
)

# A network's errors are smooth, and most of them pass for a change of pose and leave no residual. So thousands of
# correspondences are worth only this many independent ones.
_INDEPENDENT_POINTS = 2
_MIN_NOISE_RADIANS = np.radians(0.2)

_FOCAL_PIXELS = 200.0
_TOLERANCE_RADIANS = np.radians(0.5)
_CHANCE_RADIANS = np.radians(8)
_RIVAL_METRES, _RIVAL_RADIANS = 0.5, np.radians(3)
_OUTLINE_RATIO = 1.2
_MIN_OUTLINE_POINTS, _MAX_OUTLINE_POINTS = 40, 3000


def pose_covariance(points_camera: Array, errors: Array, view: Camera, rotation_map_camera: Array) -> Array:
    """6x6 in map axes, from the inliers and their reprojection errors in pixels."""
    variance = np.mean(errors**2) / 2 + (_MIN_NOISE_RADIANS * view.fx) ** 2
    information = _INDEPENDENT_POINTS * mean_information(points_camera, view, np.ones(len(errors))) / variance
    # A step moves the points, and the opposite change moves the camera: the two have one covariance.
    covariance = rotated_covariance(np.linalg.inv(information), rotation_map_camera)
    return (covariance + covariance.T) / 2


def outline_evidence(prediction: Prediction, T_camera_guess: Array) -> dict[str, float]:
    """How many more events the outlines meet at this pose, in standard deviations of what they meet by chance.

    "alignment" compares with chance. "lead" compares with the best rival: a pose that is far enough away to matter,
    and turned so that its view is as like this one as it can be.
    """
    shrink = min(1.0, _FOCAL_PIXELS / prediction.view.fx)
    view = prediction.view.resized(*(max(1, round(side * shrink)) for side in prediction.depth.shape[::-1]))
    points = transform(T_camera_guess, depth_points(_outline_depth(prediction.depth), prediction.view)[1])
    points = points[landing(points, view)[0]]
    if len(points) < _MIN_OUTLINE_POINTS:
        return {"alignment": 0.0, "lead": 0.0}
    points, activity = points[:: -(-len(points) // _MAX_OUTLINE_POINTS)], _activity(prediction.events, view)

    close = _shifts(_TOLERANCE_RADIANS * view.fx, 1)
    chance = _scores(points, activity, view, _shifts(max(12, _CHANCE_RADIANS * view.fx), 3))
    own = _scores(points, activity, view, close).max()
    rival = max(_scores(seen, activity, view, close).max() for seen in transform(_rivals(points, view), points))
    spread = chance.std() + 1e-9
    return {"alignment": float((own - chance.mean()) / spread), "lead": float((own - rival) / spread)}


def _rivals(points: Array, view: Camera) -> Array:
    """Transforms of the camera's points: shifts in 26 directions, each with the turn that hides it best; two rolls."""
    directions = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])
    shifts = _RIVAL_METRES * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    information = mean_information(points, view, np.ones(len(points)))
    turns = -np.linalg.solve(information[3:, 3:], information[3:, :3] @ shifts.T).T
    rolls = np.outer([-1, 1], [0, 0, 0, 0, 0, _RIVAL_RADIANS])
    return offset_pose(np.vstack([np.hstack([shifts, turns]), rolls]))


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


def _shifts(radius: float, spacing: int) -> Array:
    """(N, 2) whole pixels on a grid within a circle."""
    steps = range(-int(radius / spacing), int(radius / spacing) + 1)
    grid = spacing * np.array(list(product(steps, steps)))
    return grid[np.hypot(*grid.T) <= radius]


def _scores(points: Array, activity: Array, view: Camera, shifts: Array) -> Array:
    """The activity under the points, summed for each shift."""
    reach = shifts.max()
    padded, (_, rows, columns) = np.pad(activity, reach), landing(points, view)
    strides = [1, padded.shape[1]]
    return padded.ravel()[((shifts + reach) @ strides)[:, None] + rows * strides[1] + columns].sum(axis=1)
