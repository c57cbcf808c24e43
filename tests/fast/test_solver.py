"""The parts of the solver, on cost volumes and likelihoods whose answers are known."""

import numpy as np
import pytest
import torch

import celloc
from celloc.methods.fast.cost_volume import CostVolume, correlate, robust_scores
from celloc.methods.fast.keypoints import Keypoints
from celloc.methods.fast.landing import log_normalizer, robust_score
from celloc.methods.fast.motions import camera_points, image_jacobians
from celloc.methods.fast.refinement import differentiate, refine
from celloc.methods.fast.sampler import Gaussian, sample_posterior
from celloc.methods.fast.settings import Effort
from celloc.methods.intrinsics import NO_FAULT, IntrinsicsFit, corrected, pooled

GRID = celloc.Camera(160, 120, 130.0, 128.0, 80.5, 58.0)
MOTION = np.array([0.02, -0.03, 0.05, 0.002, -0.004, 0.003])
STILL = np.zeros(6)


def peaked_volume(camera=GRID):
    """Each point's window has one smooth peak, where this camera sees the point after `MOTION`."""
    rng = np.random.default_rng(0)
    points = GRID.rays(rng.uniform(0, [160, 120], (400, 2))) * rng.uniform(3, 12, (400, 1))
    corners = np.round(GRID.project(points)) - 8
    x, y = (camera.project(camera_points(points, MOTION)) - corners).T[:, :, None, None]
    values = np.exp(-((np.arange(17) - x) ** 2 + (np.arange(17)[:, None] - y) ** 2) / 8)
    return CostVolume(points, np.full(400, 1 / 400, np.float32), values.astype(np.float32), corners, GRID)


def test_the_derivatives_are_those_of_the_score():
    volume = peaked_volume()
    jacobians = image_jacobians(volume.points, GRID)

    def at(step):
        return differentiate(volume, GRID.project(volume.points) + jacobians @ step, jacobians, 0.75)

    steps = 1e-4 * np.eye(6)
    gradient = [(at(step).scores.sum() - at(-step).scores.sum()) / 2e-4 for step in steps]
    hessian = [(at(step).gradients.sum(axis=0) - at(-step).gradients.sum(axis=0)) / 2e-4 for step in steps]
    assert at(STILL).gradients.sum(axis=0) == pytest.approx(np.array(gradient), rel=1e-3, abs=1e-3)
    assert -at(STILL).curvature == pytest.approx(np.array(hessian), rel=1e-2, abs=0.5)
    halves = np.arange(400) % 2 == np.arange(2)[:, None]
    assert at(STILL).curvatures(halves).sum(axis=0) == pytest.approx(at(STILL).curvature)


def test_the_jacobians_are_those_of_the_projection():
    points = peaked_volume().points
    moves = GRID.project(camera_points(points, 1e-4 * MOTION)) - GRID.project(points)
    assert image_jacobians(points, GRID) @ MOTION == pytest.approx(1e4 * moves, abs=1e-4)


def test_the_refinement_finds_the_peak():
    assert refine(peaked_volume(), STILL).motion == pytest.approx(MOTION, abs=1e-3)


@pytest.mark.parametrize("error", [(0.02, 0, 0, 0, 0), (0, 0.01, -0.01, 0, 0), (0, 0, 0, -0.04, 0.02)])
def test_the_refinement_finds_wrong_intrinsics(error):
    volume = peaked_volume(corrected(GRID, np.array(error, float)))
    found = refine(volume, refine(volume, STILL).motion, free_intrinsics=True)
    assert found.intrinsics_error == pytest.approx(np.array(error), abs=3e-3)


def test_scores_are_bilinear_look_ups_and_nothing_outside_the_windows():
    volume = peaked_volume()
    cells = GRID.project(camera_points(volume.points, MOTION / 2)) - volume.corners
    shares = np.maximum(0, 1 - abs(np.arange(17) - cells[:, :, None]))
    exact = np.einsum("ny,nyx,nx->", shares[:, 1], volume.values, shares[:, 0]) / 400
    assert volume.scores(np.array([MOTION / 2, [0, 0, 0, 0, 0.3, 0]])) == pytest.approx([exact, 0], abs=1e-3)


@pytest.mark.parametrize("radius", [2, 12], ids=["small windows", "one matrix product"])
def test_each_point_scores_best_on_its_own_feature(radius):
    rng, grid = np.random.default_rng(0), GRID.resized(40, 30)
    features = rng.standard_normal((30, 40, 32), np.float32)
    x, y = rng.integers(0, [40, 30], (50, 2)).T
    keypoints = Keypoints(0, 5 * grid.rays(np.column_stack([x, y])), np.ones(50), features[y, x])
    volume = correlate(keypoints, features, grid, np.array([0.1, 0, 0, 0, 0, 0]), radius)
    rows, columns = np.divmod(volume.values.reshape(50, -1).argmax(axis=1), volume.values.shape[2])
    assert np.array_equal(np.column_stack([columns, rows]) + volume.corners, np.column_stack([x, y]))


def test_inference_scores_a_place_as_training_does():
    rng = np.random.default_rng(0)
    logits, centres = 4 * rng.standard_normal((20, 9, 11), np.float32), rng.uniform(2, 7, (20, 2))
    normalizer = log_normalizer(torch.tensor(logits), torch.tensor(centres).float(), 3.0)
    trained = robust_score(torch.tensor(logits) - normalizer[:, None, None]).numpy()
    assert robust_scores(logits, centres, 3.0) == pytest.approx(trained, abs=1e-4)


def test_the_sampler_gives_a_gaussian_posteriors_moments():
    sigmas, peak = np.array([0.1, 0.3, 1, 2, 0.2, 0.5]), np.array([1, -1, 0.5, 2, 0, 1])
    prior = Gaussian(np.full(6, 0.3), np.diag([1.0, 2, 1, 0.5, 1, 3]))
    variances = 1 / (1 / np.diag(prior.covariance) + sigmas**-2)
    mean = variances * (prior.mean / np.diag(prior.covariance) + peak / sigmas**2)
    motions, log_posterior = sample_posterior(
        lambda each: -0.5 * (((each - peak) / sigmas) ** 2).sum(axis=-1),
        prior,
        Effort(4, 500, 16),
        np.random.default_rng(0),
    )
    assert (abs(motions.mean(axis=0) - mean) < 0.2 * np.sqrt(variances)).all()
    assert motions.var(axis=0) == pytest.approx(variances, rel=0.2)
    assert np.ptp(log_posterior - Gaussian(mean, np.diag(variances)).log_density(motions)) < 1e-6


def test_the_sampler_keeps_two_equal_modes():
    def two_peaks(motions):
        return -0.5 * ((abs(motions[..., 0]) - 1) ** 2 + (motions[..., 1:] ** 2).sum(axis=-1)) / 0.1**2

    motions, _ = sample_posterior(two_peaks, Gaussian(STILL, np.eye(6)), Effort(6, 256, 10), np.random.default_rng(0))
    assert 0.15 < np.mean(motions[:, 0] > 0) < 0.85
    assert np.median(abs(abs(motions[:, 0]) - 1)) < 0.15


@pytest.mark.parametrize("focal", [0, 0.03])
def test_a_few_wild_matches_do_not_sway_a_runs_intrinsics(focal):
    sigmas = np.array([0.01, 0.01, 0.02, 0.06, 0.1])
    errors = np.random.default_rng(0).normal([focal, 0, 0, 0, 0], sigmas, (40, 5))
    errors[:4] += 15 * sigmas
    best = pooled([IntrinsicsFit(error, np.diag(sigmas**2), np.zeros((6, 5))) for error in errors], 6).explanations()[0]
    assert (best.fault is NO_FAULT) == (focal == 0)
    assert best.error == pytest.approx([focal, 0, 0, 0, 0], abs=0.005)
