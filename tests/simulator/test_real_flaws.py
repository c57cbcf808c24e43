"""What the simulator has of real sensors and real maps."""

from dataclasses import replace

import numpy as np
import pytest

from celloc.simulator.intensity import IntensityModel
from celloc.simulator.layout import Route, ground
from celloc.simulator.lidar import Lidar
from celloc.simulator.raycast import Tracer
from celloc.simulator.sensor import EventSensor, SensorModel
from celloc.simulator.slam_maps import merged_sweeps
from celloc.simulator.solids import Builder

PERFECT = SensorModel(threshold=0.2, mismatch=0, noise_hz=0, hot_share=0, jitter_us=0)


def step_response(model, level):
    frames = [np.full((4, 4), level + (1 if index > 10 else 0), np.float32) for index in range(101)]
    return EventSensor(model, 4, 4, np.random.default_rng(0)).watch(frames, 0, 100_000)


def test_events_trail_an_edge_further_in_the_dark():
    slow = replace(PERFECT, lag_us=2000)
    prompt, bright, dark = step_response(PERFECT, 0), step_response(slow, -1), step_response(slow, -3)
    assert prompt.t_us.max() <= 11_000 < np.median(bright.t_us) < np.median(dark.t_us) - 5000
    assert len(dark) == pytest.approx(len(bright), rel=0.1)


def test_a_pixel_rests_after_it_fires():
    assert len(step_response(PERFECT, 0)) >= 4 * 16
    assert len(step_response(replace(PERFECT, refractory_us=2000), 0)) == 16


def test_paint_echoes_more_strongly_than_the_road():
    b = Builder(0)
    ground(b, b.material(albedo=-1))
    b.block((0, 50, 0), (200, 100, 0.004), b.material(albedo=1.5, echo=1))
    T_map_lidar = np.eye(4)
    T_map_lidar[2, 3] = 2
    lidar = Lidar(intensity=IntensityModel(infrared_spread=0.1))
    points = lidar.sweep(Tracer(b.solids()), T_map_lidar, np.random.default_rng(0))
    assert np.median(points[points[:, 1] > 0.1, 3]) > 2 * np.median(points[points[:, 1] < -0.1, 3])


def test_traffic_leaves_trails_in_some_maps_of_an_empty_road():
    b = Builder(0)
    ground(b, b.material())
    tracer = Tracer(b.solids())
    spans = []
    for seed in range(4):
        points = merged_sweeps(tracer, Route(1.7), np.random.default_rng(seed))
        spans.append(len(np.unique(points[points[:, 2] > 0.7, 0] // 1)))
    assert min(spans) == 0
    assert max(spans) > 35
