import cv2
import numpy as np
import pytest
import yard
from hypothesis import given
from hypothesis import strategies as st

import celloc
from celloc.geometry.poses import level_camera, transform
from celloc.report import pictures
from celloc.report.sampling import EvenSample
from celloc.report.top_view import top_view


@pytest.mark.parametrize(
    "lens", [("pinhole", ()), ("radtan", (-0.3, 0.1, 0.001, 0.0)), ("equidistant", (-0.05, 0.01, 0.0, 0.0))]
)
def test_a_point_and_its_event_are_drawn_at_one_place(lens):
    camera = celloc.Camera(320, 240, 200.0, 210.0, 150.0, 125.0, *lens)
    pose, point = level_camera([4e5, 5e6, 30], 1.0), camera.rays(np.array([[250.0, 60.0]])) * 5
    event, none = celloc.Events([9], [250], [60], [1]), celloc.Events([], [], [], [])
    drawn = pictures.map_over_events(none, celloc.PointMap(transform(pose, point)), camera, pose)
    places = [np.argwhere(p.min(axis=2) < 250).mean(axis=0) for p in (drawn, pictures.events_picture(event, camera))]
    assert np.allclose(*places, atol=1)


def test_labelled_panels_are_saved_under_any_name(tmp_path):
    panel = pictures.events_picture(yard.window(yard.START_US), yard.CAMERA)
    pictures.save_png(tmp_path / "été.png", pictures.side_by_side({"Before": panel, "After": panel}))
    saved = cv2.imdecode(np.fromfile(tmp_path / "été.png", np.uint8), cv2.IMREAD_COLOR)
    assert np.array_equal(saved[-480:, -640:], panel)
    assert saved[:-480].min() < 100


@pytest.mark.parametrize(("T_map_yard", "up"), [(np.eye(4), "+z"), (np.linalg.inv(level_camera([0, 0, 0], 0)), "-y")])
def test_the_top_view_looks_down_and_is_not_mirrored(T_map_yard, up):
    pose = T_map_yard @ level_camera([24, 27, 1], 0.3)
    view = top_view(celloc.PointMap(transform(T_map_yard, yard.POINTS)), pose[None])
    here, right, ahead = view.place(transform(pose, np.array([[0, 0, 0], [1, 0, 0], [0, 0, 1.0]])))
    assert view.up == up
    assert np.linalg.det([ahead - here, right - here]) == pytest.approx(1)
    wall, outside = view.place(transform(T_map_yard, np.array([[25, 24, 0], [26, 24, 0.0]]))) / view.size + 0.5
    shade = [view.picture[round(900 * y) - 9 :, round(1200 * x) - 9 :][:18, :18].min() for x, y in (wall, outside)]
    assert shade[0] < 200 < shade[1]


@given(st.integers(1, 3000), st.integers(2, 30))
def test_a_sample_is_bounded_and_spread_over_the_stream(length, capacity):
    sample = EvenSample(capacity)
    for item in range(length):
        if sample.wants_next():
            sample.keep(item)
    assert min(length, capacity // 2) <= len(sample.items) <= capacity
    assert np.diff([0, *sample.items, length]).max() <= 4 * length / capacity + 1
