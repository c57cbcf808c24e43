"""Running models on queries, and measuring each answer."""

from collections.abc import Callable, Mapping

import numpy as np

from celloc.arrays import Array
from celloc.evaluation.queries import Queries
from celloc.geometry.poses import invert, make_pose, transform
from celloc.localizer import Estimate, Localizer
from celloc.methods.base import Method, Sample
from celloc.metrics import error_sizes, error_vectors
from celloc.progress import progress

MEASURES = ("metres", "degrees", "trusted", "epe_px", "kept_depth_m", "depth_share", "solve_ms")
FRAME_SCORE = np.dtype([("t_us", np.int64), *((name, np.float64) for name in MEASURES)])
"""An `Estimate` measured against the truth. Without a pose, its errors are infinite and its points' figures NaN."""
GUESS = "initial guess"

OnAnswer = Callable[[str, Sample, Estimate], None]


def score_models(
    models: Mapping[str, Method], queries: Queries, device: str, on_answer: OnAnswer | None = None
) -> dict[str, Array]:
    """Each model's records, and under `GUESS` those of the guesses themselves. Models never see the true pose."""
    protocol = queries.protocol
    if protocol.published:
        models = {label: model.as_published() for label, model in models.items()}
    models = {label: model.on_device(device) for label, model in models.items()}
    records = {label: np.zeros(len(queries), FRAME_SCORE) for label in (GUESS, *models)}
    for index, sample in enumerate(progress(queries, queries.frames.name, len(queries), "frame")):
        unmoved = Estimate(sample.events.end_us, "uncertain", T_map_camera=sample.T_map_guess)
        records[GUESS][index] = measure(sample, unmoved, published=False)
        for label, model in models.items():
            localizer = Localizer(sample.point_map, sample.camera, model, device, protocol.seed)
            estimate = localizer.localize(sample.events, sample.T_map_guess, protocol.init_error)
            records[label][index] = measure(sample, estimate, protocol.published)
            if on_answer:
                on_answer(label, sample, estimate)
    return records


def measure(sample: Sample, estimate: Estimate, published: bool) -> tuple[float, ...]:
    """The fields of one `FRAME_SCORE`."""
    T_map_guess = sample.T_map_guess
    T_map_true = sample.T_map_camera
    T_map_found = estimate.T_map_camera
    T_true_map = invert(T_map_true)
    if published and T_map_found is not None:
        T_map_found = T_map_guess @ _published_inverse(invert(T_map_found) @ T_map_guess)
        T_true_map = _published_inverse(invert(T_map_guess) @ T_map_true) @ invert(T_map_guess)
    metres, degrees = error_sizes(error_vectors([T_map_true], [T_map_found]))[0]
    epe = depth = depth_share = np.nan
    if (matches := estimate.matches) is not None and len(matches.pixels):
        depth = transform(invert(T_map_guess), matches.points_map)[:, 2].mean()
        depth_share = matches.depth_share
        points = transform(T_true_map, matches.points_map)
        ahead = points[:, 2] > 0
        if ahead.any() and not matches.reprojected:
            epe = np.linalg.norm(matches.view.project(points[ahead]) - matches.pixels[ahead], axis=1).mean()
    return estimate.t_us, metres, degrees, estimate.trusted, epe, depth, depth_share, estimate.solve_ms


def _published_inverse(pose: Array) -> Array:
    """The published code's mistake: it negates the translation, but does not rotate it."""
    return make_pose(pose[:3, :3].T, -pose[:3, 3])
