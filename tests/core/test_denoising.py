"""Maps whose surfaces noise has thickened."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from celloc import PointMap

UTM = np.array([500_000.0, 5_400_000.0, 300.0])


def floor(count, side, rng):
    """At z = 0, which is a border between tiles."""
    return rng.uniform([-side / 2, -side / 2, 0], [side / 2, side / 2, 0], (count, 3))


def pole(radius, count, rng):
    angles = rng.uniform(0, 2 * np.pi, count)
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles), rng.uniform(1, 4, count)])


@settings(max_examples=12, deadline=None)
@given(st.floats(0.015, 0.12), st.integers(0, 100), st.booleans())
def test_a_noisy_floor_is_measured_and_flattened_and_keeps_its_points(noise, seed, georeferenced):
    rng = np.random.default_rng(seed)
    origin = UTM * georeferenced
    points = floor(40_000, 100 * noise, rng) + rng.normal(0, noise, (40_000, 3))
    point_map = PointMap(points + origin, intensity=points[:, 0])
    flattened = point_map.points() - origin

    assert 0.6 * noise < point_map.noise_removed < noise
    assert len(flattened) == len(points)
    assert np.sqrt(np.mean(flattened[:, 2] ** 2)) < 0.6 * noise
    assert flattened[:, :2].std() == pytest.approx(points[:, :2].std(), rel=0.01)
    assert np.corrcoef(flattened[:, 0], point_map.intensity)[0, 1] > 0.99


def test_a_map_that_comes_in_many_chunks_is_flattened_throughout():
    rng = np.random.default_rng(0)
    points = floor(400_000, 30, rng) + rng.normal(0, 0.05, (400_000, 3))
    flattened = PointMap(iter(np.array_split(points, 7))).points()
    assert len(flattened) == len(points)
    assert max(part[:, 2].std() for part in np.array_split(flattened, 20)) < 0.035


@pytest.mark.parametrize("radius", [0.01, 0.03])
def test_a_sharp_pole_in_a_noisy_map_is_not_fattened(radius):
    rng = np.random.default_rng(0)
    noisy = floor(40_000, 8, rng) + rng.normal(0, 0.08, (40_000, 3))
    point_map = PointMap(np.vstack([noisy, pole(radius, 1000, rng)]))
    points = point_map.points()
    assert point_map.noise_removed
    assert np.hypot(*points[points[:, 2] > 0.9, :2].T).max() <= radius + 1e-4


@pytest.mark.parametrize("kind", ["sharp", "sharp under foliage", "sparse", "only foliage", "one point", "not wanted"])
def test_other_maps_keep_their_points_where_they_are(kind):
    rng = np.random.default_rng(0)
    ground = floor(20_000, 8, rng)
    foliage = rng.uniform([-4, -4, 1], [4, 4, 5], (60_000, 3))
    points = {
        "sharp": ground + rng.normal(0, 0.005, ground.shape),
        "sharp under foliage": np.vstack([ground, foliage]),
        "sparse": 4 * ground + rng.normal(0, 0.02, ground.shape),
        "only foliage": foliage,
        "one point": ground[:1],
        "not wanted": ground + rng.normal(0, 0.08, ground.shape),
    }[kind]
    point_map = PointMap(points, denoise=kind != "not wanted")
    assert point_map.noise_removed == 0
    assert np.sort(point_map.points(), axis=0) == pytest.approx(np.sort(points, axis=0), abs=1e-5)
