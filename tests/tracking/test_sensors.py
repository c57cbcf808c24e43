"""The IMU, odometry that is wrong, stops, and the poses between and after the steps."""

from dataclasses import replace

import numpy as np
import pytest
from oracle import (
    CAMERA,
    POINTS,
    Oracle,
    assert_trusted_and_right,
    at,
    between,
    drive,
    edges,
    errors,
    noise,
    rough,
    seconds_of,
)

import celloc
from celloc.geometry.poses import change_between, invert, moved, pose_distance
from celloc.simulator.imu import ImuModel, simulate_imu

MAP = celloc.PointMap(POINTS)
MOUNT = moved(np.eye(4), np.array([0.3, -0.1, 0.2, 1.0, -0.5, 2.0]))
TILT = moved(np.eye(4), np.array([0, 0, 0, 0.4, -0.3, 0]))


def lively(seconds):
    """Speeds up, slows down and pans, so that no steady velocity gets through a blackout."""
    seconds = np.asarray(seconds, float)
    pan = 0.4 * np.sin(2 * seconds)[..., None] * [0, 0, 0, 0, 0, 1]
    return moved(drive(seconds + 0.5 * np.sin(1.5 * seconds), speed=4), pan)


def halting(seconds, resumes=6):
    """Brakes from 1 m/s between one and two seconds, and sets off again as gently."""
    braking, starting = np.clip(seconds - 1, 0, 1), np.maximum(seconds - resumes, 0)
    return drive(np.minimum(seconds, 1) + braking - braking**2 / 2 + starting**2 / 2, speed=1)


def imu_of(truth, last, T_imu_camera=None, **model):
    t_us = np.arange(at(0), at(last) + 1, 10_000)
    path = celloc.Trajectory(t_us, truth((t_us - at(0)) / 1e6))
    return simulate_imu(path, np.random.default_rng(0), ImuModel(**model), T_imu_camera)


def tracker_of(truth, imu=None, odometry=None, **options):
    localizer = celloc.Localizer(MAP, CAMERA, Oracle(truth))
    tracker = celloc.Tracker(localizer, rough(truth(0.1)), at(0.1), recover=False, **options)
    if imu is not None:
        tracker.push_imu(imu.t_us, imu.gyro, imu.accel)
    for seconds in np.arange(0, 10, 0.05) if odometry else []:
        tracker.push_odometry(at(seconds), odometry(seconds))
    return tracker


def pushed(tracker, *packets):
    return [estimate for packet in packets for estimate in tracker.push(packet)]


def test_an_imu_that_is_turned_offset_and_late_carries_a_blackout_in_a_tilted_map():
    def truth(seconds):
        return TILT @ lively(seconds)

    packets = edges(0, 4), edges(5, 6)
    tracker = tracker_of(truth, imu_of(lively, 6, MOUNT, delay_s=0.008), T_imu_camera=MOUNT)
    estimates = pushed(tracker, *packets)
    dark = between(estimates, 4.1, 5)
    assert (errors(dark, truth) < [min(3 * each.sigma_m, 0.15) for each in dark]).all()
    assert_trusted_and_right(between(estimates, 0.3, 4.5) + between(estimates, 5.2), truth)
    assert not tracker.notes
    assert errors(between(pushed(tracker_of(truth), *packets), 5, 5), truth) > 1


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda imu: replace(imu, gyro=imu.gyro[:, [1, 2, 0]]), "extrinsic"),
        (lambda imu: replace(imu, gyro=np.degrees(imu.gyro)), "rad/s"),
        (lambda imu: replace(imu, accel=imu.accel / 9.81), "m/s²"),
    ],
    ids=["wrong axes", "degrees", "gravities"],
)
def test_a_wrong_imu_is_set_aside_and_named(fault, named):
    tracker = tracker_of(lively, fault(imu_of(lively, 4)))
    estimates = pushed(tracker, edges(0, 4))
    assert named in " ".join(tracker.notes)
    assert errors([each for each in estimates if each.trusted], lively).max() < 0.5
    assert_trusted_and_right(between(estimates, 3), lively)


@pytest.mark.parametrize(
    "odometry",
    [lambda seconds: drive(seconds) @ MOUNT, lambda seconds: drive(min(seconds, 1))],
    ids=["wrong axes", "frozen"],
)
def test_wrong_odometry_is_set_aside_and_named(odometry):
    tracker = tracker_of(drive, odometry=odometry)
    estimates = pushed(tracker, edges(0, 3))
    assert "odometry was set aside" in " ".join(tracker.notes)
    assert errors([each for each in estimates if each.trusted], drive).max() < 0.5
    assert_trusted_and_right(between(estimates, 2), drive)


@pytest.mark.parametrize("witness", ["noise", "imu", "odometry"])
def test_a_stop_stays_trusted_while_something_shows_it(witness):
    imu = imu_of(halting, 7) if witness == "imu" else None
    tracker = tracker_of(halting, imu, halting if witness == "odometry" else None)
    silence = [noise(2, 6)] if witness == "noise" else []
    estimates = pushed(tracker, edges(0, 2), *silence, edges(6, 7))
    assert_trusted_and_right(between(estimates, 0.3), halting)
    assert not any(each.velocity.any() for each in between(estimates, 2.3, 5.9))


@pytest.mark.parametrize("covered", [[], [noise(3, 6)[::4]]], ids=["no events", "less noise"])
def test_a_halted_camera_that_is_covered_is_not_trusted(covered):
    def truth(seconds):
        return moved(halting(seconds), np.array([0, 5 * (seconds > 4), 0, 0, 0, 0]))

    estimates = pushed(tracker_of(truth), edges(0, 2), noise(2, 3), *covered, edges(6, 7))
    assert_trusted_and_right(between(estimates, 2, 3), truth)
    assert not any(each.trusted for each in between(estimates, 3.8))


def test_an_imu_that_is_picked_up_ends_a_stop_that_the_noise_still_shows():
    def truth(seconds):
        return halting(seconds, resumes=3)

    estimates = pushed(tracker_of(truth, imu_of(truth, 5)), edges(0, 2), noise(2, 5))
    assert errors([each for each in estimates if each.trusted], truth).max() < 0.5
    assert np.linalg.norm(estimates[-1].velocity[:3]) > 1


def test_matches_that_only_echo_their_start_do_not_hold_the_track():
    class Echoing(Oracle):
        """After a second, it claims as much as ever along the road, but answers wherever it started."""

        def seen(self, seconds, prior):
            true = drive(seconds + 0.05 * max(seconds - 1, 0) ** 2)
            ahead = (prior.T_map_camera - true)[:3, 3] @ true[:3, 2] * (seconds > 1)
            return moved(true, np.append(ahead * true[:3, 2], np.zeros(3)))

    tracker = celloc.Tracker(celloc.Localizer(MAP, CAMERA, Echoing()), drive(0.1), at(0.1), recover=False)
    estimates = pushed(tracker, edges(0, 4))
    assert between(estimates, 1, 1)[0].trusted
    assert not any(each.trusted for each in between(estimates, 2))


def test_the_velocity_is_in_the_cameras_axes():
    estimates = between(pushed(tracker_of(lively), edges(0, 3)), 1)
    seconds = np.array([seconds_of(each) for each in estimates])
    true = change_between(np.eye(4), invert(lively(seconds)) @ lively(seconds + 1e-4)) / 1e-4
    misses = np.array([each.velocity for each in estimates]) - true
    assert np.abs(misses[:, :3]).max() < 0.5 and np.abs(misses[:, 3:]).max() < 0.1
    assert (np.abs(misses) < [4 * np.sqrt(np.diag(each.velocity_covariance)) for each in estimates]).all()


def test_pose_at_answers_for_the_last_second_and_for_now():
    tracker = tracker_of(lively)
    last = pushed(tracker, edges(0, 3.04))[-1]
    assert np.array_equal(tracker.pose_at(last.t_us).T_map_camera, last.T_map_camera)
    assert_trusted_and_right([tracker.pose_at(at(seconds)) for seconds in np.arange(2.04, 3.04, 0.005)], lively)
    assert tracker.pose_at(at(6)).status == "lost"
    with pytest.raises(celloc.InputError, match="remembers 1 s"):
        tracker.pose_at(at(1))


def test_smoothing_closes_a_blackout_from_both_ends():
    tracker = tracker_of(lively, smoothing=True, rate=40)
    causal = between(pushed(tracker, edges(0, 2), edges(2.4, 4)), 2, 2.4)
    smoothed = between(tracker.smoothed(), 2, 2.4)
    assert errors(smoothed, lively).max() < min(0.1, errors(causal, lively).max() / 2)
    assert (errors(smoothed, lively) < [3 * each.sigma_m for each in smoothed]).all()
    assert sum(each.trusted for each in smoothed) > sum(each.trusted for each in causal)


def test_the_rate_of_the_poses_does_not_change_the_track():
    slow, fast = (pushed(tracker_of(drive, rate=rate), edges(0, 1.02)) for rate in (5, 200))
    assert (
        pose_distance(*(np.array([each.T_map_camera for each in track]) for track in (slow, fast[::40])))[0].max() == 0
    )


@pytest.mark.parametrize(
    "sample",
    [
        (at(0), [0, 0], [0, 0, 9]),
        ([at(0), at(1)], [0, 0, 0], [0, 0, 9]),
        (at(0), [np.nan, 0, 0], [0, 0, 9]),
        (0.5, [0, 0, 0], [0, 0, 9]),
    ],
)
def test_bad_imu_samples_are_refused(sample):
    with pytest.raises(celloc.InputError):
        tracker_of(drive).push_imu(*sample)
