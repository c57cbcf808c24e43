import json

import numpy as np
import pytest
import yard

from celloc import Trajectory
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA as FORWARD
from celloc.geometry.poses import invert, level_camera, moved, pose_distance
from celloc.runs.calibration import fit_calibration

TRUE_EXTRINSIC = moved(FORWARD, np.array([0.2, -0.1, 0.15, 0.02, -0.04, 0.03]))


def straight(t_us):
    return level_camera((t_us - yard.START_US)[:, None] / 1e6 * [8.0, 0, 0], np.zeros(len(t_us)))


def circle(t_us):
    angle = (t_us - yard.START_US) / 2e6
    return level_camera(10 * np.column_stack([np.sin(angle), -np.cos(angle), 0 * angle]), angle)


def noisy(poses, metres, rng):
    return moved(poses, rng.normal(size=(len(poses), 6)) * metres * [1, 1, 1, 0.1, 0.1, 0.1])


def fit(path, delay_s, seed, guess_noise=0.02, count=200, outliers=0):
    rng, t_us = np.random.default_rng(seed), yard.times(count)
    bodies = noisy(path(t_us + round(1e6 * delay_s)) @ invert(TRUE_EXTRINSIC), guess_noise, rng)
    found = noisy(path(t_us), 0.03, rng)
    found[rng.choice(count, outliers), :3, 3] += 1.0
    return fit_calibration(Trajectory(t_us, found), Trajectory(t_us, bodies @ FORWARD), FORWARD, time_offset_s=5.0)


@pytest.mark.parametrize("delay_s", [0.0, 0.03, -0.12])
def test_the_extrinsic_and_the_whole_time_offset_are_found_among_outliers(delay_s):
    found = fit(yard.true_pose, delay_s, seed=0, outliers=10)
    metres, radians = pose_distance(found.T_body_camera, TRUE_EXTRINSIC)
    assert metres < 0.015 and np.degrees(radians) < 0.15
    assert found.time_offset_s == pytest.approx(5 + delay_s, abs=0.002)


@pytest.mark.parametrize("guess_noise", [0.02, 0.3])
def test_the_sigmas_are_about_the_size_of_the_errors(guess_noise):
    fits = [fit(yard.true_pose, 0.03, seed, guess_noise) for seed in range(15)]
    time_ratios = [(found.time_offset_s - 5.03) / found.time_sigma_s for found in fits]
    ratios = [pose_distance(found.T_body_camera, TRUE_EXTRINSIC)[0] / found.sigma_m for found in fits]
    assert 0.4 < np.sqrt(np.mean(np.square(time_ratios))) < 1.6
    assert 0.4 < np.sqrt(np.mean(np.square(ratios))) < 1.6


@pytest.mark.parametrize("path", [straight, circle])
@pytest.mark.parametrize("guess_noise", [0.0, 0.02, 0.3])
def test_steady_motion_does_not_determine_the_time_offset(path, guess_noise):
    for seed in range(4):
        found = fit(path, 0.03, seed, guess_noise)
        assert found.time_offset_s is None
        assert "does not determine" in str(found)


def test_too_few_poses_give_no_fit():
    assert fit(yard.true_pose, 0, seed=0, count=9) is None


def test_a_run_on_a_bodys_poses_reports_the_fit(tmp_path):
    t_us = yard.times(60)
    guesses = yard.true_pose(t_us + 20_000) @ invert(TRUE_EXTRINSIC) @ FORWARD
    outcome = yard.localize(tmp_path, t_us, guesses, yard.Knowing(noise=0.01), extrinsic=FORWARD)
    calibration = json.loads((outcome.folder / "run.json").read_text())["calibration"]
    assert calibration["time_offset_s"] == pytest.approx(0.02, abs=0.002)
    assert np.allclose(calibration["T_body_camera"], TRUE_EXTRINSIC, atol=0.01)
    assert "--time-offset 0.0" in str(outcome)


def test_an_error_that_all_poses_share_is_not_averaged_out():
    t_us = yard.times(400)
    guesses = Trajectory(t_us, yard.true_pose(t_us))
    found = Trajectory(t_us, noisy(guesses.poses, 0.03, np.random.default_rng(0)))
    plain, wary = (fit_calibration(found, guesses, FORWARD, shared_error=share) for share in (0, 0.4))
    assert wary.sigma_m == pytest.approx(0.4 * 0.03 * np.sqrt(3), rel=0.2)
    assert wary.time_sigma_s > 4 * plain.time_sigma_s
