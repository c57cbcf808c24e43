"""A sample as one training example: a crop of the events, the map around it, and the true pose among wrong ones."""

import cv2
import numpy as np
import torch

from celloc.arrays import Array
from celloc.events.time_surface import time_surfaces
from celloc.geometry.camera import Camera
from celloc.geometry.poses import change_between, invert, moved, offset_pose, transform
from celloc.maps.occlusion import visible_points
from celloc.maps.render import FAR_METRES, Rendering, depth_points, render
from celloc.methods.base import NoPose, Sample
from celloc.methods.fast.depth_input import cell_points, depth_input
from celloc.methods.fast.motions import motion_metric, pixel_motions
from celloc.methods.fast.settings import FastSettings
from celloc.methods.fast.views import event_input, gap_pixels, needs_patches, working_scale
from celloc.methods.trainable import Batch

# Padding tells a network where in its image it is. Were the two crops aligned, it would learn to answer "stay put".
CROP_SHIFT_PIXELS = (30.0, 22.0)
_WRONG_PAIRS = 24
# For each level, the least and the most that a wrong pose moves the image, in pixels.
_WRONG_BY = ((2.0, 24.0), (0.5, 3.5))
_MIN_CELLS = 150
_MIN_EVENTS = 300
# A pose is only as precise as the matches of the finest view.
_FINEST_CHANCE = 0.7
_THINNING_CHANCE = 0.12
_NO_INTENSITY_CHANCE = 0.1
_COARSE_STRIDE = 16
_COUNTED_EVENTS = 10_000
# Of the logarithm of the depth: a flat surface counts a little, for its paint, and one deep step no more than another.
_BEND_LIMITS = (0.03, 0.3)


def training_example(sample: Sample, settings: FastSettings, rng: np.random.Generator) -> Batch:
    view = _random_crop(sample, settings, rng)
    # Most passes start near the answer.
    shrink = 1.0 if rng.random() < 0.4 else 0.5 * rng.random()
    T_map_guess = moved(sample.T_map_camera, shrink * change_between(sample.T_map_camera, sample.T_map_guess))
    T_camera_guess = invert(sample.T_map_camera) @ T_map_guess
    seen = _seen_points(sample, view)
    depth_view = _view_of_the_same(seen, view, invert(T_camera_guess), rng)

    gap = gap_pixels(seen, view, sample.point_map, sample.T_map_camera)
    with_patches = needs_patches(gap, sample.point_map, settings)
    rendering = visible_points(sample.point_map, depth_view, T_map_guess, with_patches=with_patches)
    if sample.is_cutout:
        rendering = _with_flaws(rendering, rng)
    sensor = sample.camera
    lead_us = 0 if sample.is_cutout else settings.lead_us
    surfaces = time_surfaces(sample.events, sensor.width, sensor.height, settings.events_per_pixel, lead_us)
    events = event_input(surfaces[::-1] if rng.random() < 0.5 else surfaces, sensor, view)
    if rng.random() < 0.5:
        rendering = rendering.flipped()
        events = cv2.flip(events, 1)
        view = _mirrored(view)
        depth_view = _mirrored(depth_view)
        T_camera_guess = T_camera_guess * np.outer([-1, 1, 1, 1], [-1, 1, 1, 1])
    image, inverse_depth = depth_input(rendering, depth_view.fx, settings.surfaces)

    points = transform(T_camera_guess, cell_points(depth_view, np.arange(len(inverse_depth)), inverse_depth + 1e-6))
    usable = (inverse_depth > 0) & (points[:, 2] > 0.2)
    points[~usable] = [0, 0, 1]
    pixels = view.project(points)
    usable &= ((pixels > -0.5) & (pixels < [view.width - 0.5, view.height - 0.5])).all(axis=1)
    if usable.sum() < _MIN_CELLS or np.count_nonzero(events[..., 0]) < _MIN_EVENTS:
        raise NoPose("too little of the map or of the events is in the crop")
    # Half precision is more than the images have, and halves what loaders send and a replay buffer holds.
    images = {"events": events, "depth": image}
    targets = {"points": points, "usable": usable, "projections": _projections(points[usable][::4], view, rng)}
    return {name: torch.from_numpy(array).half() for name, array in images.items()} | {
        name: torch.from_numpy(np.ascontiguousarray(array, np.float32)) for name, array in targets.items()
    }


def _with_flaws(rendering: Rendering, rng: np.random.Generator) -> Rendering:
    if rng.random() < _THINNING_CHANCE:
        rendering = _thinned(rendering, rng.uniform(0.25, 1), rng)
    return rendering._replace(intensity=None) if rng.random() < _NO_INTENSITY_CHANCE else rendering


def _thinned(rendering: Rendering, share: float, rng: np.random.Generator) -> Rendering:
    kept = rng.random(rendering.depth.shape, np.float32) < share
    return rendering._replace(depth=rendering.depth * kept, spacing=rendering.spacing * np.float32(share**-0.5))


def _random_crop(sample: Sample, settings: FastSettings, rng: np.random.Generator) -> Camera:
    camera = sample.camera
    width, height = settings.crop
    finest = 1.0 if sample.is_cutout else working_scale(camera, settings)
    smallest = max(width / camera.width, height / camera.height, finest / 2)
    is_finest = not sample.is_cutout and rng.random() < _FINEST_CHANCE
    scale = smallest * max(1.0, finest / smallest) ** (1 if is_finest else rng.random() ** 2)
    if rng.random() < 0.7:
        scale *= rng.uniform(1, 1.06)
    view = camera.undistorted().resized(round(camera.width * scale), round(camera.height * scale))
    room = np.array([view.width - width, view.height - height])
    corner = rng.integers(room + 1)
    if not sample.is_cutout:
        corner = np.clip(_telling_pixel(sample, view, rng) - rng.uniform(0.2, 0.8, 2) * settings.crop, 0, room)
    return view.cropped(int(corner[0]), int(corner[1]), width, height)


def _telling_pixel(sample: Sample, view: Camera, rng: np.random.Generator) -> Array:
    """A random one, most likely where events lie on outlines of the map. Much of a view is sky or bare ground."""
    coarse = view.resized(view.width // _COARSE_STRIDE, view.height // _COARSE_STRIDE)
    depth = render(sample.point_map, coarse, sample.T_map_camera).depth
    bends = np.abs(cv2.Laplacian(np.log(np.where(depth > 0, depth, FAR_METRES)), -1))
    some = sample.events[:: len(sample.events) // _COUNTED_EVENTS + 1]
    extent = [(0, sample.camera.height), (0, sample.camera.width)]
    counts, _, _ = np.histogram2d(some.y, some.x, depth.shape, extent)
    chances = (np.sqrt(counts) * (depth > 0) * np.clip(bends, *_BEND_LIMITS)).ravel() + 1e-9
    cell = np.unravel_index(rng.choice(len(chances), p=chances / chances.sum()), depth.shape)
    return (np.array(cell[::-1]) + 0.5) * _COARSE_STRIDE


def _seen_points(sample: Sample, view: Camera) -> Array:
    coarse = view.resized(view.width // _COARSE_STRIDE, view.height // _COARSE_STRIDE)
    points = depth_points(render(sample.point_map, coarse, sample.T_map_camera).depth, coarse)[1]
    if not len(points):
        raise NoPose("no map points are in the crop")
    return points


def _view_of_the_same(points: Array, view: Camera, T_guess_camera: Array, rng: np.random.Generator) -> Camera:
    """A crop from the guess that shows about these points, which `view` shows from the true pose."""
    shift = np.median(view.project(transform(T_guess_camera, points)) - view.project(points), axis=0)
    left, top = shift + rng.normal(0, CROP_SHIFT_PIXELS)
    return view.cropped(left, top, view.width, view.height)


def _mirrored(view: Camera) -> Camera:
    return view.cropped(2 * view.cx - (view.width - 1), 0, view.width, view.height)


def _projections(points: Array, view: Camera, rng: np.random.Generator) -> Array:
    """(levels, poses, 3, 4) camera matrices, the true one first. The others err most where the image tells least.

    They come in opposite pairs, so that only a bias of the network, and not their draw, pulls it to one side.
    """
    limits = np.diag([60.0] * 3 + [3000.0] * 3)
    whiten = pixel_motions(motion_metric(points, view) + limits)
    low, high = np.transpose(_WRONG_BY)[:, :, None, None]
    directions = rng.standard_normal((len(_WRONG_BY), _WRONG_PAIRS, 6))
    pixels = low * (high / low) ** rng.random((len(_WRONG_BY), _WRONG_PAIRS, 1))
    motions = pixels * directions / np.linalg.norm(directions, axis=-1, keepdims=True) @ whiten
    motions = np.concatenate([np.zeros_like(motions[:, :1]), motions, -motions], axis=1)
    return (view.matrix @ offset_pose(motions.reshape(-1, 6))[:, :3]).reshape(len(_WRONG_BY), -1, 3, 4)
