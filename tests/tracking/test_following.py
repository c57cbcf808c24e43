import numpy as np
import pytest
from oracle import (
    CAMERA,
    POINTS,
    SIGMAS,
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
from celloc.geometry.poses import invert, level_camera, moved, pose_distance

MAP = celloc.PointMap(POINTS)


def track(method, *packets, odometry=(), start=0.1, **options):
    guess = rough(method.truth(start))
    tracker = celloc.Tracker(celloc.Localizer(MAP, CAMERA, method), guess, at(start), **options)
    for seconds, pose in odometry:
        tracker.push_odometry(at(seconds), pose)
    return [estimate for packet in packets for estimate in tracker.push(packet)]


def stopping(first, last):
    return lambda seconds: drive(seconds - np.clip(seconds - first, 0, last - first))


def drifting_odometry(truth, rate, last):
    """In a frame of its own, 3% too long, and turning by a third of a degree a second."""
    times, pose = np.arange(0, last + 1, 1 / rate), level_camera([500, -70, 3], 2.0)
    for before, after in zip(times, times[1:], strict=False):
        yield before, pose
        step = invert(truth(before)) @ truth(after)
        pose = pose @ moved(step, np.append(0.03 * step[:3, 3], [0, 0.006 / rate, 0]))


@pytest.mark.parametrize("rate", [10, 30])
def test_a_car_at_speed_is_followed_from_one_guess(rate):
    estimates = track(Oracle(), edges(0, 5.02), rate=rate)
    assert [each.t_us for each in estimates] == [at(0.1) + round(k * 1e6 / rate) for k in range(int(4.9 * rate) + 1)]
    assert estimates[0].trusted
    assert_trusted_and_right(between(estimates, 0.3), drive)


def test_most_matches_are_one_narrow_search_from_beside_the_prediction():
    estimates = track(method := Oracle(), edges(0, 5))
    narrow = [prior for prior in method.priors if prior.covariance[3, 3] < np.radians(2) ** 2]
    assert len(method.priors) <= len(estimates) and len(narrow) > 0.8 * len(method.priors)
    truths = np.array([drive(seconds_of(each)) for each in estimates])
    assert np.median([pose_distance(prior.T_map_camera, truths)[0].min() for prior in narrow]) > 0.1


def test_matches_are_told_how_the_camera_turns_once_that_is_known():
    method = Oracle(lambda seconds: level_camera([0, 0, 1.5], 0.8 * seconds))
    track(method, edges(0, 3))
    assert method.priors[0].angular_velocity is None
    # It turns to the left, and its y points down.
    assert method.priors[-1].angular_velocity == pytest.approx([0, -0.8, 0], abs=0.1)


def test_repeated_errors_do_not_shrink_the_sigma():
    estimates = track(Oracle(), edges(0, 6))
    sigmas = np.array([each.sigma_m for each in estimates])
    assert (sigmas > 0.9 * np.linalg.norm(SIGMAS[:3])).all() and (sigmas < 1.6 * np.linalg.norm(SIGMAS[:3])).all()
    assert (errors(estimates, drive) < 2 * sigmas).all()


def test_measurements_that_scatter_more_than_they_claim_are_smoothed_and_widen_the_sigma():
    method = Oracle()
    method.error = lambda t_us: 3 * SIGMAS * np.random.default_rng(t_us).normal(size=6)
    estimates = between(track(method, edges(0, 8)), 4)
    measured = [np.linalg.norm(method.error(each.t_us)[:3]) for each in estimates]
    assert np.median(errors(estimates, drive)) < np.median(measured)
    assert (errors(estimates, drive) < [3 * each.sigma_m for each in estimates]).all()


def test_an_outlier_is_gated():
    method = Oracle()
    method.error = lambda t_us: np.array([0, 0, 0.6 * (t_us == at(2)), 0, 0, 0])
    method.reaches = lambda prior, pose: True
    estimates = track(method, edges(0, 3))
    (outlier,) = between(estimates, 2, 2)
    assert outlier.status == "uncertain" and "contradicts" in outlier.reason
    assert errors([outlier], drive) < 0.1
    assert_trusted_and_right(between(estimates, 2.1), drive)


def test_a_false_lock_that_narrow_searches_confirm_is_broken():
    class Echoing(Oracle):
        def seen(self, seconds, prior):
            slip = 0.2 * np.clip(seconds - 2.5, 0, 2) * (prior.covariance[3, 3] < np.radians(2) ** 2 and not self.found)
            self.found |= seconds > 3 and not slip
            return moved(drive(seconds), np.array([0, 0, slip, 0, 0, 0]))

        found = False

    estimates = track(Echoing(), edges(0, 6))
    assert errors(between(estimates, 2.5, 4.5), drive).max() > 0.2
    assert_trusted_and_right(between(estimates, 5), drive)


def test_a_blackout_is_coasted_through():
    estimates = track(Oracle(), edges(0, 3), edges(4, 6))
    dark = between(estimates, 3.1, 4)
    assert dark[0].status == "coasting" and dark[-1].status == "lost" and not any(each.trusted for each in dark)
    assert (np.diff([each.sigma_m for each in dark]) > 0).all()
    assert (errors(dark, drive) < [2 * each.sigma_m for each in dark]).all()
    assert_trusted_and_right(between(estimates, 4.5), drive)


@pytest.mark.parametrize("silence", [[], [noise(3, 8)]], ids=["no events", "noise"])
def test_a_sudden_stop_is_recovered_from(silence):
    truth = stopping(3, 8)
    estimates = track(Oracle(truth), edges(0, 3), *silence, edges(8, 10))
    still = between(estimates, 3.1, 8)
    assert not any(each.trusted for each in still)
    assert (errors(still, truth) < [2 * each.sigma_m for each in still]).all()
    assert_trusted_and_right(between(estimates, 8.5), truth)


def test_a_wait_among_passers_by_is_recovered_from():
    def truth(seconds):
        return None if 2 < seconds < 7 else drive(min(seconds, 2) + max(seconds - 7, 0) ** 2 / 2, speed=1)

    estimates = track(Oracle(truth), edges(0, 9))
    assert {each.status for each in between(estimates, 3.2, 6.9)} == {"lost"}
    assert_trusted_and_right(between(estimates, 8), truth)


def test_a_robot_that_stands_for_its_first_minute_keeps_its_guess():
    truth = stopping(0, 60)
    estimates = track(method := Oracle(truth), noise(0, 60), edges(60, 61.5))
    for estimate in between(estimates, 0, 60):
        assert estimate.status == "coasting" and np.allclose(estimate.T_map_camera, rough(truth(0)))
    assert len(method.priors) < 30
    assert_trusted_and_right(between(estimates, 60.5), truth)


def test_after_a_jump_it_is_lost_and_trusts_no_stray_match():
    class Gullible(Oracle):
        def seen(self, seconds, prior):
            return prior.T_map_camera if seconds > 2.5 and round(10 * seconds) % 7 == 0 else self.truth(seconds)

    def truth(seconds):
        return moved(drive(seconds), np.array([0, 20 * (seconds > 2), 0, 0, 0, 0]))

    estimates = track(Gullible(truth), edges(0, 8))
    assert not any(each.trusted for each in between(estimates, 2.1))
    assert np.mean([each.status == "lost" for each in between(estimates, 3.2)]) > 0.8


@pytest.mark.parametrize("rate", [1, 7, 200])
def test_drifting_odometry_carries_it_through_a_long_blackout(rate):
    def truth(seconds):
        return drive(seconds + 2 * np.sin(seconds / 3), speed=3)

    packets = edges(0, 3), edges(9, 11)
    estimates = track(Oracle(truth), *packets, odometry=drifting_odometry(truth, rate, 11))
    dark = between(estimates, 3.1, 9)
    assert (errors(dark, truth) < [min(3 * each.sigma_m, 1.5) for each in dark]).all()
    assert_trusted_and_right(between(estimates, 0, 3) + between(estimates, 9.5), truth)
    assert errors(between(track(Oracle(truth), *packets), 9, 9), truth) > 5


def test_odometry_that_arrives_after_the_events_still_counts():
    truth = stopping(2, 5)
    tracker = celloc.Tracker(celloc.Localizer(MAP, CAMERA, Oracle(truth)), truth(0.1), at(0.1))
    tracker.push(edges(0, 2))
    for seconds in np.arange(1.9, 4, 0.1):
        tracker.push_odometry(at(seconds), truth(seconds))
        estimates = tracker.advance(at(seconds + 0.25))
    assert errors(estimates, truth) < 0.1 and estimates[0].sigma_m < 0.5


def test_a_jump_in_the_odometry_is_survived():
    odometry = [(t, moved(drive(t), np.array([30 * (t > 2), 0, 0, 0, 0, 0]))) for t in np.arange(0, 5, 0.05)]
    estimates = track(Oracle(), edges(0, 4), odometry=odometry)
    assert_trusted_and_right(between(estimates, 2.5), drive)
