"""Simulated events in a real map, with the shipped model or with no matches at all."""

from unittest.mock import patch

import numpy as np
import pytest

import celloc
from celloc.geometry.poses import change_between, invert, pose_distance
from celloc.methods.base import Method, NoPose
from celloc.methods.judge import Judge
from celloc.simulator.recording import DEFAULT_CAMERA, Recording, Scenario
from celloc.simulator.sensor import EventSensor, SensorModel
from celloc.tracking.keyframe import follow

CAMERA = DEFAULT_CAMERA.resized(400, 300)
KNOWN = (0.01, 0.1)


class Matchless(Method):
    judge = Judge(())

    def estimate(self, *_):
        raise NoPose("no match")


@pytest.fixture(scope="module")
def halting():
    """It brakes through its second second, stands for three windows, and sets off again."""
    return Recording(Scenario("room", 0, 3.2, CAMERA, speed=1.0, stop=(2.0, 2.3), scan_spacing=3.0))


@pytest.fixture(scope="module")
def colonnade():
    return Recording(Scenario("colonnade", 3, 1.2, CAMERA, speed=1.5, scan_spacing=2.0))


def played(recording, windows, method="fast", known=False):
    """`windows` are numbers of the recording's, or pairs of a number and the events to show in its place."""
    times = recording.query_times_us.tolist()
    guess = recording.truth.at(times[0]) if known else recording.guesses().poses[0]
    localizer = celloc.Localizer(recording.point_map, recording.camera, method)
    tracker = celloc.Tracker(localizer, guess, times[0], KNOWN if known else None, recover=False)
    estimates, true = [], []
    for step, window in enumerate(windows):
        number, events = window if isinstance(window, tuple) else (window, recording.events.window(times[window]))
        end_us = times[0] + 100_000 * step
        estimates += tracker.push(celloc.Events(events.t_us + end_us - events.end_us, events.x, events.y, events.on))
        estimates += tracker.advance(end_us)
        true.append(recording.truth.at(times[number]))
    metres, radians = pose_distance(np.array([each.T_map_camera for each in estimates]), np.array(true))
    return estimates, np.array([each.trusted for each in estimates]), metres, np.degrees(radians)


def standing(count):
    sensor = EventSensor(SensorModel(), CAMERA.width, CAMERA.height, np.random.default_rng(0))
    unchanged = 2 * [np.zeros((CAMERA.height, CAMERA.width), np.float32)]
    return [(21, sensor.watch(unchanged, 0, 100_000).in_order()) for _ in range(count)]


def test_odometry_alone_follows_the_camera_and_is_not_trusted(colonnade):
    estimates, trusted, metres, degrees = played(colonnade, range(12), Matchless(), known=True)
    assert metres.max() < 0.05 and degrees.max() < 1 and not trusted.any()
    before, after = colonnade.truth.at(estimates[0].t_us + np.array([-10_000, 10_000]))
    assert np.allclose(estimates[0].velocity, change_between(np.eye(4), invert(before) @ after) / 0.02, atol=0.2)


def test_a_live_step_that_is_overdue_aligns_only_once(halting):
    def alignments(step_us):
        """Of a camera that jumps about, on a clock by which each of them takes this long."""
        with patch("celloc.tracking.event_odometry.follow", wraps=follow) as following:
            localizer = celloc.Localizer(halting.point_map, CAMERA, Matchless())
            times = halting.query_times_us.tolist()
            start = halting.truth.at(times[0]), times[0], KNOWN
            now_us = times[0]

            def clock_us():
                return now_us + step_us * (following.call_count - before)

            tracker = celloc.Tracker(localizer, *start, live=True, recover=False, clock_us=clock_us)
            counts = []
            for step, number in enumerate((0, 1, 15, 4, 30)):
                events = halting.events.window(times[number])
                moved = celloc.Events(events.t_us + times[step] - events.end_us, events.x, events.y, events.on)
                for now_us in (times[step] - 50_000, times[step]):
                    before = following.call_count
                    tracker.push(moved.between(now_us - 50_000, now_us))
                    tracker.advance(now_us)
                    counts.append(following.call_count - before)
            tracker.close()
        return max(counts)

    assert alignments(30_000) == 1 < alignments(0)


def test_a_rough_guess_among_pillars_that_are_all_alike_is_never_trusted(colonnade):
    _, trusted, _, _ = played(colonnade, range(12))
    assert not trusted.any()


def test_a_stop_is_trusted_throughout(halting):
    estimates, trusted, metres, _ = played(halting, [*range(21), *standing(40), *range(21, 32)])
    assert trusted[3:].all() and metres[3:].max() < 0.05
    assert estimates[60].since_confirmed_s > 4


def test_a_camera_that_is_carried_off_is_not_trusted_at_the_old_place(halting):
    _, trusted, metres, _ = played(halting, [*range(21), *standing(5), *range(2, 8)])
    assert trusted[20:26].all() and not trusted[26]
    assert metres[trusted].max() < 0.15


def test_the_track_is_found_again_after_a_blackout(halting):
    dark = [(number, celloc.Events.concatenate([], 0)) for number in range(4, 11)]
    _, trusted, metres, _ = played(halting, [*range(4), *dark, *range(11, 17)])
    assert not trusted[7:11].any() and trusted[15:].all()
    assert metres[trusted].max() < 0.15


def test_lost_packets_make_no_wrong_pose(halting):
    windows = [halting.events.window(t_us) for t_us in halting.query_times_us[:10]]
    cut = [(number, each[each.t_us < each.end_us - 60_000 * (number % 3 == 2)]) for number, each in enumerate(windows)]
    _, trusted, metres, _ = played(halting, cut)
    assert trusted[-1] and metres[trusted].max() < 0.05


@pytest.mark.parametrize("last", [5, 6, 7])
def test_a_match_from_before_a_jump_does_not_vouch_for_what_follows(halting, last):
    _, trusted, metres, _ = played(halting, [*range(last), 16, 17])
    assert trusted[last - 1] and not trusted[last]
    assert metres[trusted].max() < 0.15


def test_a_jump_by_whole_tiles_of_a_floor_is_not_followed():
    plaza = Recording(Scenario("plaza", 61, 4, CAMERA, speed=10.0))
    _, trusted, metres, _ = played(plaza, [*range(8), *range(28, 33)])
    assert trusted[7] and metres[8] > 19 and not trusted[8:].any()
