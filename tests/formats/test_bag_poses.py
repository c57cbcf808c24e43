"""Poses from a bag's /tf and from paths."""

import numpy as np
import pytest
from formats.bag_writers import EPOCH_US, BagWriter
from formats.writers import T_LIDAR_CAMERA, make_events, make_trajectory

from celloc import InputError, Trajectory, read_extrinsic, read_poses
from celloc.formats.description import describe
from celloc.geometry.poses import level_camera

BASE = make_trajectory(start_us=EPOCH_US)
T_BASE_LIDAR = BASE.poses[3]
# A localizer corrects the odometry less often than that comes, and starts later.
DRIFT = Trajectory(BASE.t_us[1::5] + 50_000, level_camera(np.outer([1, 2, 3], [0.1, 0.2, 0]), np.array([0, 0.1, 0.2])))


def rig(storage="sqlite"):
    bag = BagWriter(storage).add_events(make_events(100), "mono")
    for parent, child, trajectory in (("odom", "/base_link", BASE), ("map", "odom", DRIFT)):
        for t_us, pose in zip(trajectory.t_us.tolist(), trajectory.poses, strict=True):
            bag.add_link(parent, child, pose, t_us)
    return bag.add_link("base_link", "lidar", T_BASE_LIDAR).add_link("lidar", "camera", T_LIDAR_CAMERA, EPOCH_US)


@pytest.mark.parametrize("storage", ["ros1", "sqlite", "mcap"])
def test_poses_along_a_chain(storage, tmp_path):
    path = rig(storage).write(tmp_path / "a.bag")
    t_us = BASE.t_us[2:]
    T_map_base = DRIFT.at(t_us) @ BASE.poses[2:]
    for name, expected in {
        "map:base_link": T_map_base,
        "map:camera": T_map_base @ T_BASE_LIDAR @ T_LIDAR_CAMERA,
        "base_link:map": np.linalg.inv(T_map_base),
    }.items():
        found = read_poses(f"{path}#{name}")
        assert np.array_equal(found.t_us, t_us) and np.allclose(found.poses, expected)
    assert describe(f"{path}#odom:base_link")["count"] == len(BASE)


def test_frames_that_are_left_open_or_do_not_fit_are_named(tmp_path):
    path = rig().add_link("world", "tree", np.eye(4)).write(tmp_path / "a")
    for name, cause in {
        "": "map:base_link, map:odom",
        "#map:nose": "no frame 'nose'.*base_link",
        "#map:tree": "does not connect map to tree",
        "#base_link:lidar": "fixed",
    }.items():
        with pytest.raises(InputError, match=cause):
            read_poses(f"{path}{name}")
    with pytest.raises(InputError, match="base_link moves against odom"):
        read_extrinsic(f"{path}#odom:camera")


def test_the_poses_pick_the_body_of_the_extrinsic(tmp_path):
    path = rig().add_poses(BASE).write(tmp_path / "a")
    assert np.allclose(read_poses(path).poses, BASE.poses)
    assert np.allclose(read_extrinsic(path, poses=path), T_LIDAR_CAMERA)
    assert np.allclose(read_extrinsic(path, poses=f"{path}#map:base_link"), T_BASE_LIDAR @ T_LIDAR_CAMERA)
    assert np.allclose(describe(f"{path}#lidar:camera")["T_body_camera"], T_LIDAR_CAMERA)


@pytest.mark.parametrize("length", [100, 4], ids=["the whole way", "the last stretch"])
def test_a_path_gives_each_pose_as_last_published(length, tmp_path):
    bag = BagWriter("ros1")
    for end in range(1, len(BASE) + 1):
        poses = BASE.poses[:end].copy()
        if end < len(BASE):
            poses[-1] = np.eye(4)
        bag.add_path(BASE.t_us[:end][-length:], poses[-length:])
    found = read_poses(bag.write(tmp_path / "a.bag"))
    assert np.array_equal(found.t_us, BASE.t_us) and np.allclose(found.poses, BASE.poses)


def test_a_planned_path_is_no_trajectory(tmp_path):
    with pytest.raises(InputError, match="planned path"):
        read_poses(BagWriter("ros1").add_path([EPOCH_US] * len(BASE), BASE.poses).write(tmp_path / "a.bag"))
