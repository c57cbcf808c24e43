import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from celloc import Trajectory
from celloc.cli.main import main
from celloc.formats.clouds.ply import write_ply
from celloc.formats.poses.tum import write_tum
from celloc.formats.read import read_points
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert, level_camera, transform
from celloc.maps import voxel_grid
from celloc.maps.voxel_grid import VoxelGrid

UTM = np.array([465_000.0, 5_249_000.0, 400.0])
WORLD = UTM + 0.025 + 0.5 * np.argwhere(np.ones((8, 8, 2))) + [8, 0, 0]
T_US = 1_700_000_000_000_000 + 100_000 * np.arange(12)
BODY = Trajectory(T_US, level_camera(UTM + np.outer(np.arange(12), [0.3, 0.1, 0]), 0.1 * np.arange(12)))


def write_scans(folder, names, poses):
    for name, T_map_lidar in zip(names, poses, strict=True):
        stray = [[np.nan, 0, 0], [0, 0, 0], [0.1, 0, 0], [900, 0, 0]]
        write_ply(folder / "scans" / f"{name}.ply", np.vstack([transform(invert(T_map_lidar), WORLD), stray]))
    write_tum(folder / "poses.tum", BODY)
    return ["map", "--scans", str(folder / "scans"), "--poses", str(folder / "poses.tum")]


@pytest.mark.parametrize(
    ("names", "times"),
    [
        ([f"scan_{index}" for index in range(12)], T_US),
        ([f"{t_us / 1e6:.6f}" for t_us in T_US[:-1] + 30_000], T_US[:-1] + 30_000),
        ([f"{t_us * 1000}" for t_us in T_US[:5] + 30_000], T_US[:5] + 30_000),
    ],
)
def test_scans_merge_into_the_world_they_saw(tmp_path, names, times):
    command = write_scans(tmp_path, names, BODY.at(times) @ T_BODY_FORWARD_CAMERA)
    np.savetxt(tmp_path / "mount.txt", T_BODY_FORWARD_CAMERA)
    assert main([*command, "--extrinsic", str(tmp_path / "mount.txt"), "--out", str(tmp_path / "map.ply")]) == 0
    points = np.concatenate(list(read_points(tmp_path / "map.ply")))
    assert len(points) == len(WORLD)
    assert KDTree(points).query(WORLD)[0].max() < 1e-3


def test_bad_input_is_refused_and_nothing_is_lost(tmp_path, capsys):
    command = write_scans(tmp_path, range(3), BODY.poses[:3])
    (tmp_path / "map.ply").write_text("earlier")
    assert main([*command, "--out", str(tmp_path / "map.ply")]) == 2
    assert "3 numbered scans, but 12 poses" in capsys.readouterr().err
    assert (tmp_path / "map.ply").read_text() == "earlier"
    assert main([*command, "--out", str(tmp_path / "scans/1.ply")]) == 2
    assert "one of the scans" in capsys.readouterr().err


@given(st.integers(0, 1000), st.integers(1, 8), st.sampled_from([3, 4]))
def test_a_voxel_holds_the_mean_of_its_points_however_they_arrive(seed, pieces, columns):
    points = np.random.default_rng(seed).uniform(-1, 1, (300, columns))
    grid = VoxelGrid(0.5, np.zeros(3))
    for piece in np.array_split(points, pieces):
        grid.add(piece)
        grid.points()
    cells = np.floor(points[:, :3] / 0.5)
    means = [points[(cells == cell).all(axis=1)].mean(axis=0) for cell in np.unique(cells, axis=0)]
    np.testing.assert_allclose(grid.points(), means, atol=1e-5)


def test_memory_does_not_grow_with_the_number_of_scans(monkeypatch):
    monkeypatch.setattr(voxel_grid, "_MIN_PENDING", 10_000)
    scan, grid = np.random.default_rng(0).uniform(0, 1, (5000, 3)), VoxelGrid(0.1, np.zeros(3))
    tracemalloc.start()
    for _ in range(200):
        grid.add(scan)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * scan.nbytes
