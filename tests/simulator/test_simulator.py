from dataclasses import replace

import numpy as np
import pytest

import celloc
from celloc.cli.main import main
from celloc.datasets.simulated import FreshScenes
from celloc.geometry.poses import level_camera, offset_pose, pose_distance
from celloc.simulator.film import Photograph
from celloc.simulator.raycast import MISS, Tracer
from celloc.simulator.recording import DEFAULT_CAMERA, Recording, Scenario
from celloc.simulator.scenes import SCENES, TRAINING_SCENES, VALIDATION_SCENES
from celloc.simulator.sensor import EventSensor, SensorModel
from celloc.simulator.shading import Lighting
from celloc.simulator.solids import BALL, BOX, CAMERA, CYLINDER, Builder

SMALL = DEFAULT_CAMERA.resized(96, 72)
PERFECT = SensorModel(threshold=0.2, mismatch=0, noise_hz=0, hot_share=0, jitter_us=0)


@pytest.mark.parametrize(("shape", "expected"), [(BOX, [4, 4, 4]), (CYLINDER, [4, 4.4, 4.4]), (BALL, [4, 4.4, MISS])])
def test_rays_meet_solids_where_they_are(shape, expected):
    builder = Builder(0)
    builder.solid((5, 0, 0), (1, 1, 1), builder.material(), shape)
    origins = np.array([[0, 0, 0], [0, 0.8, 0], [0, 0.8, 0.8]])
    assert np.allclose(Tracer(builder.solids()).cast(origins, np.array([1.0, 0, 0]), CAMERA)[0], expected, atol=1e-4)


def test_the_tree_finds_the_nearest_of_many_solids():
    builder = Builder(0)
    for _ in range(60):
        builder.solid(builder.near((0, 0, 0), 6), (0.8, 0.3, 0.5), builder.material(), BOX, builder.near((0, 0, 0), 3))
    solids, directions = builder.solids(), np.random.default_rng(0).normal(size=(300, 3))
    each = [Tracer(solids[i : i + 1]).cast(np.zeros(3), directions, CAMERA)[0] for i in range(len(solids))]
    assert np.array_equal(Tracer(solids).cast(np.zeros(3), directions, CAMERA)[0], np.min(each, axis=0))


def test_a_warped_frame_matches_one_cast_from_that_pose():
    builder, camera = Builder(3), DEFAULT_CAMERA.resized(240, 180)
    SCENES["room"](builder, 0)
    tracer, lighting = Tracer(builder.solids()), Lighting.random(np.random.default_rng(0), True)
    pose, motion = level_camera([0, 0, 1.5], 1.0), np.array([0.06, 0.02, -0.05, 0.01, 0.02, 0.01])
    photo = Photograph.take(tracer, lighting, camera, pose, 20)
    first, *_, last = photo.frames(lambda shares: offset_pose((1 - shares[:, None]) * motion))
    earlier = Photograph.take(tracer, lighting, camera, pose @ np.linalg.inv(offset_pose(motion)), 20)
    cast = earlier.log_brightness[20:-20, 20:-20]
    assert np.std(first - cast) < 0.3 * np.std(last - cast)


def test_a_slow_ramp_fires_once_for_each_threshold():
    ramp = [np.full((4, 4), level, np.float32) for level in np.linspace(0, 2, 101)]
    events = EventSensor(PERFECT, 4, 4, np.random.default_rng(0)).watch(ramp, 0, 100_000)
    assert events.on.all()
    assert set(np.bincount(4 * events.y + events.x)) <= {9, 10}


def test_a_still_camera_sees_only_noise():
    scenario = Scenario("room", seconds=0.2, camera=SMALL, stop=(0, 1), sensor=PERFECT)
    assert sum(map(len, Recording(scenario).packets())) == 0
    noisy = replace(scenario, sensor=replace(PERFECT, noise_hz=5))
    assert sum(map(len, Recording(noisy).packets())) == pytest.approx(96 * 72, rel=0.01)


@pytest.mark.parametrize("scene", SCENES)
def test_every_scene_repeats_exactly(scene):
    first, second = (next(Recording(Scenario(scene, 1, 0.1, SMALL)).packets()) for _ in range(2))
    assert len(first) > 100
    assert np.array_equal(first.t_us, second.t_us)


def test_training_never_sees_the_validation_scenes():
    assert not set(TRAINING_SCENES) & set(VALIDATION_SCENES)


def test_a_training_sample_does_not_depend_on_those_before_it():
    used = FreshScenes(0)
    used(3, np.random.default_rng(5))
    first, second = (stream(4, np.random.default_rng(5)) for stream in (used, FreshScenes(0)))
    assert np.array_equal(first.events.t_us, second.events.t_us)


def test_the_files_hold_the_recording(recording, recording_files):
    end_us = recording.query_times_us[3]
    assert np.array_equal(
        celloc.read_events(recording_files / "events.h5").window(end_us).x, recording.events.window(end_us).x
    )
    assert len(celloc.read_map(recording_files / "map.ply")) == len(recording.points)
    truth, guesses = (celloc.read_poses(recording_files / name).poses for name in ("truth.tum", "init.tum"))
    assert np.allclose(truth[3], recording.truth.at(end_us), atol=1e-5)
    assert 0.2 < np.median(pose_distance(truth, guesses)[0]) < 0.87


def test_simulate_leaves_a_real_recording_alone(tmp_path, capsys):
    (tmp_path / "events.h5").write_text("mine")
    assert main(["simulate", "--out", str(tmp_path), "--seconds", "0.1"]) == 2
    assert "not simulated" in capsys.readouterr().err
    assert (tmp_path / "events.h5").read_text() == "mine"
