import cv2
import numpy as np
import pytest
import yard

import celloc
from celloc.geometry.poses import level_camera, transform
from celloc.report import pictures
from celloc.report.top_view import TopView, axis_name


@pytest.mark.parametrize(
    "lens", [("pinhole", ()), ("radtan", (-0.3, 0.1, 0.001, 0.0)), ("equidistant", (-0.05, 0.01, 0.0, 0.0))]
)
def test_a_point_and_its_event_are_drawn_at_one_place(lens):
    camera = celloc.Camera(320, 240, 200.0, 210.0, 150.0, 125.0, *lens)
    pose, point = level_camera([4e5, 5e6, 30], 1.0), camera.rays(np.array([[250.0, 60.0]])) * 5
    event, none = celloc.Events([9], [250], [60], [1]), celloc.Events([], [], [], [])
    patch = point + 0.01 * np.mgrid[-3:4, -3:4, :1].reshape(3, -1).T  # A lone point would be dropped as a stray.
    drawn = pictures.map_over_events(none, celloc.PointMap(transform(pose, patch)), camera, pose)
    places = [np.argwhere(p < 250).mean(axis=0) for p in (drawn.min(axis=2), pictures.events_picture(event, camera))]
    assert np.allclose(*places, atol=1)


def test_labelled_panels_are_saved_under_any_name(tmp_path):
    panel = pictures.map_over_events(yard.window(yard.START_US), yard.MAP, yard.CAMERA, yard.true_pose(yard.START_US))
    pictures.save_png(tmp_path / "été.png", pictures.side_by_side({"Before": panel, "After": panel}))
    saved = cv2.imdecode(np.fromfile(tmp_path / "été.png", np.uint8), cv2.IMREAD_COLOR)
    assert np.array_equal(saved[-480:, -640:], panel)
    assert saved[:-480].min() < 100


@pytest.mark.parametrize(("T_map_yard", "up"), [(np.eye(4), "+z"), (np.linalg.inv(level_camera([0, 0, 0], 0)), "-y")])
def test_the_top_view_looks_down_and_is_not_mirrored(T_map_yard, up):
    pose = T_map_yard @ level_camera([24, 27, 1], 0.3)
    view = TopView(celloc.PointMap(transform(T_map_yard, yard.POINTS)), pose[None])
    here, right, ahead = view.place(transform(pose, np.array([[0, 0, 0], [1, 0, 0], [0, 0, 1.0]])))
    assert axis_name(view.up) == up
    assert np.linalg.det([ahead - here, right - here]) == pytest.approx(1)
    sheet = view.sheets(pose[None, :3, 3])[-1]
    places = view.place(transform(T_map_yard, np.array([[25, 24, 0], [25.4, 24, 0.0]])))
    wall, outside = ((places - sheet.box[:2]) / sheet.box[2:] * sheet.picture.shape[::-1]).astype(int)
    shades = [sheet.picture[y - 9 : y + 9, x - 9 : x + 9].min() for x, y in (wall, outside)]
    assert shades[0] < 200 < shades[1]


def test_positions_beside_above_and_below_the_map_are_told_apart():
    positions = np.array([[15, 20, 1.5], [125, 20, 1.5], [15, 20, 34], [15, 20, -2]])
    found = TopView(yard.MAP, level_camera(positions[:1], np.zeros(1))).misplacement(positions)
    assert np.allclose(found, [[0, 0], [100, 0], [0, 30], [0, -2]], atol=0.3)
