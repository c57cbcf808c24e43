import numpy as np
import pytest

from celloc import Events, InputError
from celloc.events.source import EventsInMemory
from celloc.events.time_surface import time_surfaces


def test_a_window_holds_its_start_and_not_its_end():
    source = EventsInMemory(Events([200_000, 99_999, 100_000, 199_999], [0, 1, 2, 3], [0] * 4, [1] * 4))
    window = source.window(200_000)
    assert window.x.tolist() == [2, 3]
    assert window.end_us == 200_000


@pytest.mark.parametrize("on", [[0, 1], [-1, 1], [False, True]])
def test_polarity_may_be_written_in_any_usual_way(on):
    assert Events([0, 1], [0, 0], [0, 0], on).on.tolist() == [False, True]


@pytest.mark.parametrize("fields", [([0.5], [0], [0], [1]), ([0], [-1], [0], [1]), ([0, 1], [0], [0], [1])])
def test_seconds_negative_pixels_and_ragged_arrays_are_refused(fields):
    with pytest.raises(InputError):
        Events(*fields)


def test_a_time_surface_holds_the_latest_event_of_each_polarity():
    events = Events([75_000, 25_000, 50_000, -5], [3, 3, 1, 0], [2, 2, 0, 0], [1, 1, 0, 1], end_us=100_000)
    latest = time_surfaces(events, 4, 3)[..., 0]
    assert np.count_nonzero(latest) == 2
    assert np.allclose([latest[0, 2, 3], latest[1, 0, 1]], [0.75 * 255, 0.5 * 255], atol=0.51)


def test_a_time_surface_with_a_lead_is_that_of_an_earlier_window():
    events = Events([75_000, 99_000], [3, 1], [2, 0], [1, 0], end_us=100_000)
    surfaces = time_surfaces(events, 4, 3, lead_us=5_000)
    assert not surfaces[1].any()
    assert np.array_equal(surfaces, time_surfaces(events.between(0, 95_000), 4, 3))


def test_a_hot_pixel_saturates():
    hot = Events(np.arange(100_000), *np.zeros((3, 100_000), int))
    surfaces = time_surfaces(hot, 2, 2)
    assert surfaces[1, 0, 0].min() > 250 and np.count_nonzero(surfaces) == 3


def test_events_outside_the_sensor_are_refused():
    with pytest.raises(InputError, match="4x3 sensor"):
        time_surfaces(Events([0], [4], [0], [1]), 4, 3)


def test_of_a_dense_window_only_the_latest_events_are_used():
    column = np.arange(100)
    sweep = Events(np.repeat(1000 * column, 4), np.repeat(column, 4), np.zeros(400, int), np.ones(400), 100_000)
    assert np.count_nonzero(time_surfaces(sweep, 100, 1, events_per_pixel=5)[0, 0, :, 1]) == 100
    latest, counts, _ = time_surfaces(sweep, 100, 1, events_per_pixel=1)[0, 0].T
    assert np.flatnonzero(counts)[0] == pytest.approx(75, abs=1)
    assert latest[87] == pytest.approx(128, abs=10)
