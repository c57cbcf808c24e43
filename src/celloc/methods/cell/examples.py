"""A training example: the network's inputs, augmented, and what it should answer."""

import cv2
import numpy as np
import torch

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.geometry.poses import change_between, invert, moved, offset_pose, transform
from celloc.maps.render import depth_points
from celloc.methods.base import NoPose, Sample
from celloc.methods.cell.completion import complete
from celloc.methods.cell.cosine_occlusion import without_occluded
from celloc.methods.cell.inputs import MIN_POINTS, Framing, depth_image, landing, pinhole_pixels
from celloc.methods.cell.settings import CellSettings
from celloc.methods.trainable import Batch

POSE_POINTS = 512
_MAX_ROLL = np.radians(5)
_MAX_FLOW = 400.0
_HIDDEN_RATIO = 1.1
_MIRROR = np.diag([-1.0, 1, 1, 1])


def training_example(sample: Sample, settings: CellSettings, rng: np.random.Generator) -> Batch:
    """Tensors of the crop's size H x W, and the correspondences of the pose loss.

    depth (1, H, W), events (2, H, W): the inputs.  flow (2, H, W), valid (H, W), edges (H, W): the targets.
    picked (512,): flat pixel indices.  points (512, 3): theirs, in the true camera.  intrinsics (4,).
    """
    training = settings.training
    framing = Framing(sample.camera, settings.inputs)
    events = framing.event_image(sample.events)
    T_map_camera = sample.T_map_camera
    T_map_guess = sample.T_map_guess
    if training.nearest_guess < 1:
        offset = change_between(T_map_camera, T_map_guess)
        T_map_guess = moved(T_map_camera, rng.uniform(training.nearest_guess, 1) * offset)
    if training.augment:
        roll = offset_pose(np.array([0, 0, 0, 0, 0, rng.uniform(-_MAX_ROLL, _MAX_ROLL)]))
        events = _rolled(events, framing.frame, roll)
        T_map_camera = T_map_camera @ roll
        T_map_guess = T_map_guess @ roll
        framing = framing.shifted(rng)

    view = framing.view
    T_camera_guess = invert(T_map_camera) @ T_map_guess
    depth = framing.input_depth(sample.point_map, T_map_guess)
    true_depth = complete(framing.sparse_depth(sample.point_map, T_map_camera), "full")
    pixels, points_guess = depth_points(depth, view)
    points = transform(T_camera_guess, points_guess)
    flow, valid = _flow_target(pixels, points, view, true_depth, framing.frame)
    images = {"depth": depth_image(depth, settings.inputs), "events": framing.crop(events)}
    images |= {"flow": flow, "valid": valid}
    if settings.network.edges:
        images["edges"] = _edge_target(true_depth * events.any(axis=0), framing.frame, invert(T_camera_guess), view)

    chosen = rng.choice(len(points), POSE_POINTS, replace=len(points) < POSE_POINTS)
    columns, rows = pixels[chosen].astype(np.int64).T
    points = points[chosen]
    intrinsics = view.intrinsics.astype(np.float32)
    if training.augment and rng.random() < 0.5:
        images = {name: image[..., ::-1].copy() for name, image in images.items()}
        images["flow"][0] *= -1
        columns = view.width - 1 - columns
        points = transform(_MIRROR, points)
        intrinsics[2] = view.width - 1 - view.cx
    arrays = images | {
        "picked": rows * view.width + columns,
        "points": points.astype(np.float32),
        "intrinsics": intrinsics,
    }
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _rolled(events: Array, frame: Camera, roll: Array) -> Array:
    """The event image of a camera that is turned about its optical axis."""
    to_source = (frame.matrix @ roll[:3, :3] @ np.linalg.inv(frame.matrix))[:2]
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return np.stack([cv2.warpAffine(image, to_source, (frame.width, frame.height), flags=flags) for image in events])


def _flow_target(pixels: Array, points: Array, view: Camera, true_depth: Array, frame: Camera) -> tuple[Array, Array]:
    """The flow of the pixels whose points, given in the true camera, that camera sees too."""
    inside, rows, columns = landing(points, frame)
    # Completion grew the near surfaces by two pixels; this takes that back.
    surface = cv2.dilate(true_depth, np.ones((5, 5), np.uint8))[rows, columns]
    seen = np.zeros(len(points), bool)
    seen[inside] = (surface == 0) | (points[:, 2][inside] < _HIDDEN_RATIO * surface)
    moves = pinhole_pixels(points, view) - pixels.T
    seen &= moves[0] ** 2 + moves[1] ** 2 < _MAX_FLOW**2
    if np.count_nonzero(seen) < MIN_POINTS:
        raise NoPose("the guess and the true pose see almost no part of the map in common")
    index = (pixels @ [1, view.width]).astype(np.int64)
    flow = np.zeros((2, view.height, view.width), np.float32)
    valid = np.zeros((view.height, view.width), bool)
    for image, values in zip((*flow, valid), (*(moves * seen), seen), strict=True):
        image.ravel()[index] = values
    return flow, valid


def _edge_target(active_depth: Array, frame: Camera, T_guess_camera: Array, view: Camera) -> Array:
    """Where the guess sees the surface points that fired an event."""
    points = transform(T_guess_camera, depth_points(active_depth, frame)[1])
    inside, rows, columns = landing(points, view)
    depth = np.full(view.height * view.width, np.inf, np.float32)
    np.minimum.at(depth, rows * view.width + columns, points[inside, 2].astype(np.float32))
    depth[np.isinf(depth)] = 0
    return without_occluded(depth.reshape(view.height, view.width), view) > 0
