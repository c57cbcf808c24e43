import pickle
from dataclasses import replace

import h5py
import numpy as np
import pytest
from dataset_layouts import (
    CAMERA,
    DSEC_OFFSET_US,
    T_LEFT_LIDAR,
    T_LEFT_RIGHT,
    drive,
    m3ed_times,
    write_dsec,
    write_m3ed,
    write_own,
)
from scipy.spatial import KDTree

from celloc import InputError, Trajectory
from celloc.datasets.find import find_scenes
from celloc.datasets.scene import require_files
from celloc.datasets.settings import DataSettings
from celloc.datasets.stream import RecordedStream
from celloc.formats.poses.tum import write_tum
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert, transform

NO_OFFSET = np.zeros(6)


def scenes_in(folder, **flags):
    return find_scenes(DataSettings(data=(folder,), **flags))


def misplacement(sample, T_world_camera):
    """Metres from the sample's map, placed by its true pose, to the simulated world."""
    points = transform(T_world_camera @ invert(sample.T_map_camera), sample.point_map.points()[::20])
    return np.median(KDTree(drive().points).query(points)[0])


def assert_events_end_at(sample, t_us, offset_us=0):
    expected = drive().events.window(t_us)
    assert len(expected) > 100
    np.testing.assert_array_equal(sample.events.t_us, expected.t_us + offset_us)
    np.testing.assert_array_equal(sample.events.x, expected.x)


def test_m3ed_sample_is_in_the_right_frames_and_a_swapped_convention_is_not(tmp_path):
    folder = write_m3ed(tmp_path, "car_somewhere")
    [scene] = scenes_in(folder)
    [frames] = scene.test.frames()
    sample, T_world_camera = frames.sample(-1, NO_OFFSET), drive().truth.at(1_400_000)
    assert sample.camera == CAMERA
    assert_events_end_at(sample, 1_400_000)
    assert misplacement(sample, T_world_camera) < 1e-3
    with h5py.File(folder / "car_somewhere_pose_gt.h5") as file:
        for swapped in (invert(file["Cn_T_C0"][-1]), invert(file["Ln_T_L0"][-1]), invert(sample.T_map_camera)):
            assert misplacement(replace(sample, T_map_camera=swapped), T_world_camera) > 0.1


def test_m3ed_scene_follows_the_published_split(tmp_path):
    for number, poses in ((1, 200), (2, 150), (3, 561)):
        write_m3ed(tmp_path, f"falcon_indoor_flight_{number}", poses)
    write_m3ed(tmp_path, "spot_indoor_building_loop", 1018)
    flight, building = scenes_in(tmp_path)
    assert flight.indoor and flight.recipe == "m3ed-indoor"
    np.testing.assert_array_equal(flight.test.frames()[0].truth.t_us, m3ed_times(561)[72:492])
    [early], [late] = building.train[0].frames(), building.test.frames()
    assert (len(early), len(late)) == (670, 287) and early.truth.t_us[-1] < late.truth.t_us[0]

    left, right = flight.train[0].frames()
    sample, t_us = right.sample(0, NO_OFFSET), right.truth.t_us[0]
    assert misplacement(sample, drive().truth.at(t_us) @ T_LEFT_RIGHT) < 1e-3
    assert sample.camera.fx == CAMERA.fx + 1
    np.testing.assert_array_equal(sample.events.on, ~left.sample(0, NO_OFFSET).events.on)

    whole, cut = (left.sample(0, NO_OFFSET, published) for published in (False, True))
    x, y, _ = transform(invert(whole.T_map_camera @ T_LEFT_LIDAR), whole.point_map.points()).T
    assert 0 < len(cut.point_map) == np.count_nonzero((x > -1) & (x < 10) & (np.abs(y) < 5)) < len(x)


def test_every_missing_download_is_named_and_a_test_needs_only_its_own(tmp_path):
    write_m3ed(tmp_path, "falcon_indoor_flight_3")
    [scene] = scenes_in(tmp_path)
    require_files([scene.test])
    with pytest.raises(InputError, match=r"(?s)flight_1/falcon_indoor_flight_1_data.h5.*flight_2_global.pcd"):
        require_files(scene.train)
    with pytest.raises(InputError, match="too few"):
        scene.test.frames()


@pytest.mark.parametrize("layout", ["bulk", "flat", "named"])
def test_dsec_sample_is_in_the_right_frames(tmp_path, layout):
    [scene] = scenes_in(write_dsec(tmp_path, "thun_00_a", layout), scene=("thun_00",))
    [frames] = scene.test.frames()
    assert len(frames) == 14 and frames.camera == CAMERA
    sample, T_world_camera = pickle.loads(pickle.dumps(frames)).sample(4, NO_OFFSET), drive().truth.at(500_000)
    assert_events_end_at(sample, 500_000, DSEC_OFFSET_US)
    unrectified = replace(sample, T_map_camera=invert(sample.T_map_camera))
    assert 3 * misplacement(sample, T_world_camera) < min(0.2, misplacement(unrectified, T_world_camera))


def test_dsec_split_and_its_faults(tmp_path):
    scenes = scenes_in(write_dsec(tmp_path, "thun_00_a"))
    assert sum(len(scene.train) for scene in scenes) == 28 and sum(bool(scene.test) for scene in scenes) == 13
    with pytest.raises(InputError, match="zurich_city_11_c_events_left.zip"):
        scenes[-1].test.frames()
    [single] = scenes_in(tmp_path / "train/thun_00_a")
    assert len(single.train[0].frames()[0]) + len(single.test.frames()[0]) == 14
    (tmp_path / "train/thun_00_a/disparity/event/000004.png").unlink()
    with pytest.raises(InputError, match="15 times for the 14 images"):
        single.test.frames()


def test_own_recording_with_a_body_s_poses_on_another_clock(tmp_path):
    truth = drive().truth
    write_own(tmp_path)
    write_tum(tmp_path / "truth.tum", Trajectory(truth.t_us + 50_000_000, truth.poses @ invert(T_BODY_FORWARD_CAMERA)))
    with pytest.raises(InputError, match="--time-offset"):
        scenes_in(tmp_path)[0].test.frames()
    [scene] = scenes_in(tmp_path, extrinsic="forward", time_offset=-50)
    [frames] = scene.tested_whole().test.frames()
    assert set(np.diff(frames.truth.t_us)) == {100_000}
    np.testing.assert_allclose(frames.truth.poses, truth.at(frames.truth.t_us), atol=1e-5)


def test_training_held_out_and_test_frames_do_not_overlap(tmp_path):
    [scene] = scenes_in(write_own(tmp_path))
    stream, rng = RecordedStream(scene.train[0].frames()), np.random.default_rng(0)
    trained = {stream(index, rng).events.end_us for index in range(60)}
    held_out = [sample.events.end_us for sample in stream.held_out(3)]
    assert len(trained) == len(stream) and len(held_out) == 3
    assert max(trained) < min(held_out) <= max(held_out) < scene.test.frames()[0].truth.t_us[0]


def test_a_folder_without_a_dataset_says_what_is_needed(tmp_path):
    with pytest.raises(InputError, match="no dataset here"):
        scenes_in(tmp_path)
    (tmp_path / "map.ply").touch()
    with pytest.raises(InputError, match="no file named events or truth"):
        scenes_in(tmp_path)
