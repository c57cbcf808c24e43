"""The same points read back from every format."""

import numpy as np
import pytest
from formats.writers import MAP_WRITERS, make_points, pcd

from celloc import read_map
from celloc.formats.description import describe
from celloc.formats.read import read_points

POINTS = make_points(600)


@pytest.mark.parametrize("name", MAP_WRITERS)
def test_every_format_gives_the_same_points(name, tmp_path):
    MAP_WRITERS[name](tmp_path / name, POINTS)
    path = (tmp_path / name).rename(tmp_path / f"carte d'été {name.upper()}")
    assert np.abs(np.concatenate(list(read_points(path))) - POINTS).max() < 1e-6
    assert describe(path)["kind"] == "map"


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_an_organised_cloud_loses_its_holes(encoding, tmp_path):
    points = POINTS.copy()
    points[::3] = np.nan
    pcd(tmp_path / "a.pcd", points, encoding, height=20)
    assert describe(tmp_path / "a.pcd")["count"] == 400


@pytest.mark.parametrize("name", ["ours.ply", "survey.laz", "cloud.xyz", "points.npz"])
def test_a_map_in_utm_keeps_its_millimetres(name, tmp_path):
    points = POINTS + [465_000.0, 5_247_000.0, 400.0]
    MAP_WRITERS[name](tmp_path / name, points)
    found = read_map(tmp_path / name).points()
    assert np.abs(np.sort(found, axis=0) - np.sort(points, axis=0)).max() < 1e-5
