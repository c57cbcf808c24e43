"""Edge refinement (Eq. 8): moving the pose so that the predicted edges lie on the events' edges."""

import math

import cv2
import numpy as np
from scipy.optimize import minimize

from celloc.arrays import Array, compiled
from celloc.geometry.poses import make_pose, transform
from celloc.maps.render import NEAR_METRES, depth_points
from celloc.methods.cell.pose_solver import mean_information
from celloc.methods.cell.prediction import Prediction
from celloc.methods.cell.settings import Refinement
from celloc.methods.cell.skeleton import skeleton

_MIN_POINTS = 30
_MAX_POINTS = 4000
_HUBER_PIXELS = 3.0
_OPTIONS = {"maxiter": 80, "ftol": 1e-6, "gtol": 1e-4}


def predicted_edges(prediction: Prediction) -> Array:
    """A thin mask, as seen from the guess; empty without the edge branch."""
    if prediction.edges is None:
        return np.zeros(prediction.depth.shape, bool)
    return skeleton(prediction.edges > 0.5)


def event_edges(prediction: Prediction) -> Array:
    return skeleton(prediction.events.max(axis=0) > 0)


def edge_distance(prediction: Prediction) -> Array:
    """DT of Eq. 8: pixels to the nearest event edge."""
    distance = cv2.distanceTransform((~event_edges(prediction)).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.minimum(distance, sum(distance.shape))


def refined(prediction: Prediction, T_camera_guess: Array, weighting: Refinement, anchor: float) -> Array:
    """The pose after refinement, or as it was where there are too few edges to refine with."""
    if weighting == "off" or prediction.edges is None:
        return T_camera_guess
    view = prediction.view
    pixels, points = depth_points(prediction.depth * predicted_edges(prediction), view)
    points = transform(T_camera_guess, points)
    usable = np.flatnonzero(points[:, 2] > NEAR_METRES)
    if len(usable) < _MIN_POINTS:
        return T_camera_guess
    usable = usable[:: math.ceil(len(usable) / _MAX_POINTS)]
    points = points[usable]
    (columns, rows) = pixels[usable].astype(np.int64).T

    weights = np.ones(len(points))
    if weighting != "uniform" and prediction.confidence is not None:
        weights *= prediction.confidence[rows, columns]
    if weighting == "both":
        weights *= prediction.edges[rows, columns]
    weights /= weights.sum()
    distance = edge_distance(prediction)
    intrinsics = view.intrinsics

    # The search runs in units of about a pixel of movement; in metres and radians it takes several times the steps.
    curvature = mean_information(points, view, weights) / 2 + 2 * anchor * np.eye(6)
    to_step = np.linalg.cholesky(np.linalg.inv(curvature))

    def energy(scaled: Array) -> tuple[float, Array]:
        step = to_step @ scaled
        gradient = np.zeros(6)
        rotation, turn_derivative = cv2.Rodrigues(step[3:])
        by_rotation = np.zeros((3, 3))
        cost = _chamfer(gradient, by_rotation, rotation, step, points, weights, distance, intrinsics)
        gradient[3:] = turn_derivative @ by_rotation.ravel()
        return cost + anchor * step @ step, to_step.T @ (gradient + 2 * anchor * step)

    step = to_step @ minimize(energy, np.zeros(6), jac=True, method="L-BFGS-B", options=_OPTIONS).x
    return make_pose(cv2.Rodrigues(step[3:])[0], step[:3]) @ T_camera_guess


@compiled
def _chamfer(
    by_shift: Array, by_rotation: Array, r: Array, shift: Array, points: Array, weights: Array, field: Array, k: Array
) -> float:
    """The weighted Huber cost of the field where the moved points land; its derivatives are added to `by_*`."""
    height, width = field.shape
    cost = 0.0
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        z = max(r[2, 0] * a + r[2, 1] * b + r[2, 2] * c + shift[2], NEAR_METRES / 2)
        x = (r[0, 0] * a + r[0, 1] * b + r[0, 2] * c + shift[0]) / z
        y = (r[1, 0] * a + r[1, 1] * b + r[1, 2] * c + shift[1]) / z
        free_u, free_v = k[0] * x + k[2], k[1] * y + k[3]
        u, v = min(max(free_u, 0.0), width - 1.0), min(max(free_v, 0.0), height - 1.0)
        column, row = max(min(int(u), width - 2), 0), max(min(int(v), height - 2), 0)
        upper_slope = field[row, column + 1] - field[row, column]
        lower_slope = field[row + 1, column + 1] - field[row + 1, column]
        upper = field[row, column] + (u - column) * upper_slope
        down = field[row + 1, column] + (u - column) * lower_slope - upper
        distance = upper + (v - row) * down
        capped = min(distance, _HUBER_PIXELS)
        cost += weights[i] * capped * (distance - capped / 2)

        pull = weights[i] * capped / z
        across = upper_slope + (v - row) * (lower_slope - upper_slope)
        # A point that is held at the border feels no pull across it.
        pull_x = pull * k[0] * across if u == free_u else 0.0
        pull_y = pull * k[1] * down if v == free_v else 0.0
        for axis, force in enumerate((pull_x, pull_y, -pull_x * x - pull_y * y)):
            by_shift[axis] += force
            for other in range(3):
                by_rotation[axis, other] += force * points[i, other]
    return cost
