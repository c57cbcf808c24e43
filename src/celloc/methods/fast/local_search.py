"""The search near the pose that the map was rendered from, with the coarse features of the full-sized image."""

from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.methods.base import Prior
from celloc.methods.fast.encoders import COARSE
from celloc.methods.fast.motions import motion_metric, pixel_motions
from celloc.methods.fast.query import RenderedView
from celloc.methods.fast.sampler import sample_posterior
from celloc.methods.fast.settings import SolverSettings

_SURROUNDING_POSES = 120
_SURROUNDING_PIXELS = 16


class LocalPeak(NamedTuple):
    motion: Array
    """The posterior's mean."""
    score: float
    surrounding_scores: Array
    """Of motions in a ring around it."""


def search_locally(
    rendered: RenderedView, pixels: float, prior: Prior, settings: SolverSettings, rng: np.random.Generator
) -> LocalPeak:
    """Within about this many pixels of image motion."""
    keypoints = rendered.select(COARSE, settings.coarse_points, rng)
    scores = rendered.cost_volume(keypoints, np.zeros(6), settings.coarse_reach_pixels).scores
    metric = motion_metric(keypoints.points, rendered.view)
    region = rendered.search_region(prior, metric, settings.prior_widening).within(pixels, metric)
    motions, _ = sample_posterior(lambda each: settings.nats_per_score * scores(each), region, settings.local, rng)
    motion = motions.mean(axis=0)

    steps = rng.standard_normal((_SURROUNDING_POSES, 6))
    steps *= _SURROUNDING_PIXELS / np.linalg.norm(steps, axis=1, keepdims=True)
    return LocalPeak(motion, float(scores(motion)), scores(motion + steps @ pixel_motions(metric)))
