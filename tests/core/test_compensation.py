import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from celloc import Camera, Events
from celloc.events.compensation import with_slower_turn
from celloc.geometry.poses import rotation_matrix

CAMERAS = [
    Camera(640, 480, 520, 520, 322, 236, "radtan", (-0.2, 0.04, 0, 0)),
    Camera(346, 260, 250, 250, 170, 130, "equidistant", (0.02, 0, 0, 0)),
]
END_US = 5_000_000


def trail(camera, pixel, angular_velocity):
    """The events of one distant point, which ends at this pixel."""
    ages_us = np.arange(1, 100_000, 500)[::-1]
    rays = rotation_matrix(ages_us[:, None] / 1e6 * angular_velocity) @ camera.rays(np.array(pixel, float))
    x, y = np.round(camera.project(rays)).T
    return Events(END_US - ages_us, x, y, np.ones(len(x)), END_US)


@settings(max_examples=20, deadline=None)
@given(st.sampled_from(CAMERAS), st.floats(0, 2 * np.pi), st.floats(1, 2), st.floats(-1, 1))
def test_a_long_trail_becomes_a_short_one_that_ends_at_the_same_place(camera, angle, rate, roll):
    turning = np.array([rate * np.cos(angle), rate * np.sin(angle), roll])
    end = camera.width // 2 + 30, camera.height // 2 - 20
    events = trail(camera, end, turning)
    slower = with_slower_turn(events, camera, turning)
    before, after = (np.column_stack([each.x, each.y]).astype(int) - end for each in (events, slower))

    assert np.array_equal(slower.t_us, events.t_us) and slower.end_us == END_US
    assert np.abs(after[-1]).max() <= 1
    assert np.linalg.norm(before[0]) > 20 and 4 < np.linalg.norm(after[0]) < 15
    assert before[0] @ after[0] > 0


def test_events_that_have_left_the_view_are_dropped():
    events = Events([END_US - 90_000] * 2, [5, 300], [240, 240], [1, 0], END_US)
    assert with_slower_turn(events, CAMERAS[0], np.array([0, 2.0, 0])).on.tolist() == [False]


@pytest.mark.parametrize("rate", [0, 0.2])
def test_a_slow_turn_is_left_as_it_is(rate):
    turning = np.array([0, rate, 0])
    events = trail(CAMERAS[0], (300, 200), turning)
    assert with_slower_turn(events, CAMERAS[0], turning) is events
