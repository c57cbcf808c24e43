"""The filter and its smoother against batch least squares, and its models' derivatives against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from celloc.geometry.camera import Camera
from celloc.geometry.poses import change_between, invert, moved, transform
from celloc.tracking.alignment import MOTION, UNKNOWNS, align
from celloc.tracking.history import Knot, Smoother
from celloc.tracking.inertial import IMU_ERRORS, Inertial
from celloc.tracking.kalman import Factor, KalmanFilter, Transition, corrected
from celloc.tracking.keyframe import FeatureMatches, Keyframe
from celloc.tracking.motion import (
    ACCELERATION,
    POSE,
    VELOCITY,
    MotionModel,
    earlier_pose,
    held_pose,
    relative_pose,
)
from celloc.tracking.settings import ImuNoise, ProcessNoise, TrustSettings
from celloc.tracking.streams import Streams
from celloc.tracking.surfaces import Surfaces
from celloc.tracking.trust import Standing

SEEDS = st.integers(0, 10_000)
STANDING = Standing(0.0, 10.0, None, "", True, 0, 0)


def random_pose(rng):
    return moved(np.eye(4), rng.normal(size=6))


def positive(rng, size):
    root = rng.normal(size=(size, size))
    return root @ root.T / size + 0.1 * np.eye(size)


def test_the_filter_and_the_smoother_equal_batch_least_squares():
    """Steps of twelve numbers, with absolute measurements that come a step late, and relative ones from a clone."""
    rng, steps, size = np.random.default_rng(0), 7, 12
    information, gradient = np.zeros((size * steps, size * steps)), np.zeros(size * steps)

    def note(measured, noise, **by_step):
        rows = np.zeros((len(measured), size * steps))
        for step, jacobian in by_step.items():
            rows[:, size * int(step[1:]) :][:, :size] = jacobian
        information[:] += rows.T @ np.linalg.solve(noise, rows)
        gradient[:] += rows.T @ np.linalg.solve(noise, measured)

    def measure(**jacobians):
        measured, noise = rng.normal(0, 1e-4, 3), positive(rng, 3)
        expected = sum(jacobian @ estimator[name] for name, jacobian in jacobians.items())
        estimator.update(Factor(measured - expected, jacobians, noise))
        return measured, noise

    estimator, smoother = KalmanFilter(), Smoother()
    estimator.add("now", np.zeros(size), np.eye(size))
    note(np.zeros(size), np.eye(size), s0=np.eye(size))
    for step in range(steps):
        if step:
            estimator.clone("before", "now")
            dynamics, noise = np.eye(size) + rng.normal(0, 0.2, (size, size)), positive(rng, size)
            estimator.predict({"now": Transition(dynamics @ estimator["now"], {"now": dynamics})}, noise)
            note(np.zeros(size), noise, **{f"s{step}": np.eye(size), f"s{step - 1}": -dynamics})
            late, first, second = rng.normal(size=(3, 3, size))
            note(*measure(before=late), **{f"s{step - 1}": late})
            note(*measure(before=first, now=second), **{f"s{step - 1}": first, f"s{step}": second})
            if step % 2:
                estimator.remove("before")
        now = estimator["now"]
        knot = Knot(step, moved(np.eye(4), now[:6]), now[6:], estimator.covariance("now"), STANDING)
        smoother.add(knot, *estimator.checkpoint("now"))

    covariance = np.linalg.inv(information)
    mean = (covariance @ gradient).reshape(steps, size)
    assert np.allclose(estimator["now"], mean[-1], rtol=1e-6, atol=0)
    for step, knot in enumerate(smoother.knots(TrustSettings())):
        place = slice(size * step, size * step + size)
        assert np.allclose(knot.covariance, covariance[place, place])
        assert np.allclose(knot.T_map_camera[:3, 3], mean[step, :3], rtol=1e-6, atol=0)
        assert np.allclose(knot.velocity, mean[step, 6:], rtol=1e-6, atol=0)


def filter_of(values):
    estimator = KalmanFilter()
    for name, value in values.items():
        estimator.add(name, value, np.eye(6 if value.ndim == 2 else len(value)))
    return estimator


def differences(function, values, name):
    """The derivative of a pose or a vector by one state's error."""
    columns, centre = [], function(filter_of(values))
    for error in 1e-4 * np.eye(6 if values[name].ndim == 2 else len(values[name])):
        changed = function(filter_of({**values, name: corrected(values[name], error)}))
        columns.append((change_between(centre, changed) if centre.ndim == 2 else changed - centre) / 1e-4)
    return np.transpose(columns)


def camera_states(rng):
    return {POSE: random_pose(rng), VELOCITY: rng.normal(0, [3, 3, 3, 0.3, 0.3, 0.3]), ACCELERATION: rng.normal(size=6)}


@given(SEEDS)
def test_the_derivatives_of_the_motion_since_a_keyframe(seed):
    rng = np.random.default_rng(seed)
    values = camera_states(rng) | {"keyframe": random_pose(rng)}

    def motion(estimator):
        return relative_pose(held_pose(estimator, "keyframe"), earlier_pose(estimator, 0.02))

    for name, jacobian in motion(filter_of(values)).jacobians.items():
        assert np.allclose(jacobian, differences(lambda each: motion(each).value, values, name), atol=2e-3)


def assert_the_covariance_follows_the_states(predict, values, tolerance):
    """From unit covariances, the covariance of the next states with the last ones is the transition's derivative."""
    estimator = filter_of(values)
    for name in values:
        estimator.clone(f"last {name}", name)
    predict(estimator)
    for moved_name in (POSE, VELOCITY):

        def ahead(each, moved_name=moved_name):
            predict(each)
            return each[moved_name]

        for name in values:
            claimed = estimator.covariance(moved_name, f"last {name}")[:6, 6:]
            # The velocity's derivative by the IMU's tenth error, its time offset, would be all noise.
            modelled = np.s_[:, :9] if moved_name == VELOCITY else np.s_[:]
            assert np.allclose(claimed[modelled], differences(ahead, values, name)[modelled], atol=tolerance), name


@pytest.mark.parametrize("seed", range(3))
def test_the_derivatives_of_the_motion_model(seed):
    model = MotionModel(ProcessNoise())
    values = camera_states(np.random.default_rng(seed))
    assert_the_covariance_follows_the_states(lambda estimator: model.predict(estimator, 0.025), values, 3e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_derivatives_of_the_inertial_step(seed):
    rng, streams = np.random.default_rng(seed), Streams()
    t_us = np.arange(-50_000, 100_000, 5000)
    streams.imu.extend(t_us, rng.normal(0, [0.3, 0.3, 0.3, 5, 5, 5]) + np.outer(t_us / 1e6, [2, -1, 1, 0, 0, 0]))
    values = camera_states(rng) | {IMU_ERRORS: np.array([0.01, 0, 0, 0, 0.1, 0, 1, 2, -9.5, 0])}

    def predict(estimator):
        assert Inertial(estimator, streams, ImuNoise()).predict(0, 25_000, np.eye(6))

    assert_the_covariance_follows_the_states(predict, values, 8e-3)


def aligned(seed, depth_scale=1.0, outliers=0):
    """Features at many depths, seen again after a step of half a metre that was predicted a fifth too short."""
    rng, view = np.random.default_rng(seed), Camera(640, 480, 500.0, 500.0, 320.0, 240.0)
    pixels, depths = rng.uniform(0, [640, 480], (200, 2)), rng.uniform(4, 30, 200)
    T_keyframe_camera = moved(np.eye(4), np.array([0.05, -0.02, 0.5, 0.01, -0.02, 0.005]))
    seen = view.project(transform(invert(T_keyframe_camera), view.rays(pixels) * depths[:, None]))
    seen += rng.normal(0, 0.4, seen.shape)
    seen[:outliers] += rng.normal(0, 3, (outliers, 2)) + [12, 0]
    mapped = np.exp(rng.normal(0, 0.05, 200)) / (depth_scale * depths)
    surfaces = Surfaces(np.eye(4), None, 10.0, mapped, 0.05 * mapped, np.zeros((200, 6)), np.zeros(200))
    matches = FeatureMatches(np.arange(200), seen, np.ones(200), 1.0)
    predicted = moved(np.eye(4), np.array([0, 0, 0.4, 0, 0, 0]))
    prior = np.diag(np.repeat([0.3, 0.05, 1e-4], [3, 3, UNKNOWNS - 6]) ** 2)
    found = align(Keyframe(0, None, pixels, surfaces), matches, view, predicted, np.zeros(7), prior)
    return change_between(T_keyframe_camera, found.T_keyframe_camera), found


def test_alignment_is_unbiased_and_knows_its_error():
    errors, found = zip(*(aligned(seed) for seed in range(40)), strict=True)
    assert abs(np.mean(errors, axis=0)[2]) < 0.002
    nees = [
        error @ np.linalg.solve(each.covariance[MOTION, MOTION], error)
        for error, each in zip(errors, found, strict=True)
    ]
    assert 3 < np.mean(nees) < 12


def test_alignment_leaves_out_a_third_of_the_features_that_move_together():
    error, found = aligned(0, outliers=66)
    assert np.linalg.norm(error[:3]) < 0.02 and np.linalg.norm(error[3:]) < 1e-3
    assert found.inliers[:66].mean() < 0.15 and found.inliers[66:].mean() > 0.9


def test_the_length_of_a_step_comes_from_the_maps_depth():
    error, _ = aligned(0, depth_scale=1.2)
    assert error[2] == pytest.approx(0.1, abs=0.015)
