import threading
import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import CAMERA, POINTS, Oracle, at, drive, edges, noise, rough

import celloc
from celloc.tracking.track import Track

MAP = celloc.PointMap(POINTS)


def tracker_of(method, **options):
    return celloc.Tracker(celloc.Localizer(MAP, CAMERA, method), rough(drive(0.1)), at(0.1), **options)


def delayed(events, most_us):
    return events[np.argsort(events.t_us + np.random.default_rng(0).integers(0, most_us, len(events)))]


def answers(events, cuts=()):
    tracker, bounds = tracker_of(method := Oracle()), [0, *sorted(cuts), len(events)]
    estimates = [each for a, b in zip(bounds, bounds[1:], strict=False) for each in tracker.push(events[a:b])]
    return method.windows, [each.T_map_camera.tobytes() for each in estimates]


@settings(max_examples=12)
@given(st.lists(st.integers(0, 2400), max_size=60))
def test_how_a_stream_with_late_events_is_cut_changes_nothing(cuts):
    events = delayed(edges(0, 0.6), 30_000)
    assert answers(events, cuts) == answers(events)


def test_slightly_late_events_one_at_a_time_are_all_used():
    events = edges(0, 0.35)
    assert answers(delayed(events, 4000), range(len(events))) == answers(events)


def test_a_driver_may_fill_its_arrays_again():
    events, tracker = edges(0, 0.35), tracker_of(method := Oracle())
    packet = events[np.arange(100)]
    for start in range(0, len(events), 100):
        for name in ("t_us", "x", "y", "on"):
            getattr(packet, name)[:] = getattr(events, name)[start : start + 100]
        tracker.push(packet)
    assert method.windows == answers(events)[0]


@pytest.mark.parametrize(
    ("packet", "message"),
    [
        (edges(0, 0.1), "jumped back"),
        (celloc.Events.concatenate([edges(0.55, 0.9), edges(0, 0.1)]), "jumped back"),
        (edges(9000, 9000.1), "more than an hour"),
        (celloc.Events([at(0.6)], [64], [0], [1]), "64x48"),
    ],
)
def test_a_bad_packet_is_refused_and_changes_nothing(packet, message):
    tracker = tracker_of(method := Oracle())
    tracker.push(edges(0, 0.55))
    with pytest.raises(celloc.InputError, match=message):
        tracker.push(packet)
    tracker.push(edges(0.55, 1))
    assert method.windows == answers(edges(0, 1))[0]


def test_advance_makes_the_steps_up_to_its_time():
    tracker = tracker_of(Oracle())
    assert [each.t_us for each in tracker.push(edges(0, 0.2))] == [at(0.1)]
    assert [each.status for each in tracker.advance(at(0.4))] == ["ok", "coasting", "coasting"]
    assert tracker.advance(at(0.4)) == tracker.advance(at(0.1)) == []


def test_reset_takes_a_new_guess_on_a_new_clock():
    tracker = tracker_of(method := Oracle())
    tracker.push(edges(0, 1))
    tracker.push_odometry(at(1), np.eye(4))
    with pytest.raises(celloc.InputError, match="odometry jumped back"):
        tracker.push_odometry(at(0), np.eye(4))
    tracker.reset(rough(drive(0.1)), at(0.1))
    tracker.push_odometry(at(-5), np.eye(4))
    method.windows.clear()
    poses = [each.T_map_camera.tobytes() for each in tracker.push(edges(0, 1.2))]
    assert (method.windows, poses) == answers(edges(0, 1.2))


def test_memory_stays_flat():
    tracker, sizes = tracker_of(Oracle()), []
    tracemalloc.start()
    for second in range(18):
        for part in range(50):
            tracker.push_odometry(at(second + part / 50), np.eye(4))
        tracker.push(noise(second, second + 1))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[7] < 80_000


def replay(monkeypatch, step_s, speed=1.0):
    """Five seconds of packets that queue up while the tracker is busy, on a make-believe clock."""
    now, step = [0.0], Track.step
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def slow_step(track, *arguments):
        now[0] += step_s
        step(track, *arguments)

    monkeypatch.setattr(Track, "step", slow_step)
    tracker = tracker_of(Oracle(), live=True)
    estimates, delays = [], []
    for start in np.arange(250) * 0.02:
        now[0] = max(now[0], (start + 0.02) / speed)
        for estimate in tracker.push(edges(start, start + 0.02)):
            estimates.append(estimate)
            delays.append((now[0] - (estimate.t_us - at(0)) / 1e6, tracker.latency_ms / 1000))
    tracker.close()
    assert 48 <= len(estimates) + tracker.skipped_steps <= 50
    return estimates, np.array(delays)


def test_a_slow_machine_skips_steps_and_reports_its_latency(monkeypatch):
    estimates, delays = replay(monkeypatch, step_s=0.12)
    assert 10 < len(estimates) < 40
    assert delays[:, 0].max() < 0.4
    assert np.allclose(*delays.T, atol=0.005)


def test_a_fast_machine_skips_nothing(monkeypatch):
    assert len(replay(monkeypatch, step_s=0.02)[0]) == 49


def test_a_stream_that_runs_slow_is_still_answered(monkeypatch):
    estimates, _ = replay(monkeypatch, step_s=0.01, speed=0.8)
    assert len(estimates) > 25 and estimates[-1].t_us > at(4.4)


def test_live_poses_do_not_wait_for_a_match_which_counts_when_it_comes():
    answer = threading.Event()

    def truth(seconds):
        assert answer.wait(60)
        return drive(0)

    tracker = celloc.Tracker(
        celloc.Localizer(MAP, CAMERA, Oracle(truth)), rough(drive(0)), at(0.1), rate=100, live=True
    )
    waiting = tracker.push(edges(0, 0.16))
    assert len(waiting) == 6 and not any(each.trusted for each in waiting)
    answer.set()
    tracker.close()
    tracker.push(noise(0.16, 0.21))
    assert np.linalg.norm(tracker.pose_at(at(0.2)).T_map_camera[:3, 3] - drive(0)[:3, 3]) < 0.1


@pytest.mark.parametrize("options", [{"rate": 0}, {"rate": float("nan")}, {"init_error": (-1, 5)}])
def test_bad_settings_are_refused(options):
    with pytest.raises(celloc.InputError):
        tracker_of(Oracle(), **options)
