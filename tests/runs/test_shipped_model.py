"""Runs over files with the shipped model."""

from dataclasses import replace

import numpy as np
import pytest

import celloc
from celloc.formats.calibration.kalibr import write_camera
from celloc.formats.events.dsec import write_events
from celloc.formats.poses.tum import write_tum
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert, pose_distance
from celloc.methods.checkpoint import BEST, SHIPPED_MODEL


@pytest.fixture
def localize(recording_files, tmp_path):
    def run(change=lambda poses: poses, step=4, **flags):
        guesses = celloc.read_poses(recording_files / "init.tum")
        write_tum(tmp_path / "init.tum", celloc.Trajectory(guesses.t_us[1::step], change(guesses.poses[1::step])))
        files = {"map": "map.ply", "events": "events.h5", "camera": "camera.yaml"}
        flags = {flag: recording_files / name for flag, name in files.items()} | flags
        return celloc.localize_files(celloc.RunSettings(init=tmp_path / "init.tum", out=tmp_path / "run", **flags))

    return run


def test_the_true_poses_change_no_answer(localize, recording_files):
    without, scored = localize(), localize(truth=recording_files / "truth.tum")
    assert scored.score.queries == 3 and not scored.advice
    for first, second in zip(without.estimates, scored.estimates, strict=True):
        assert first.T_map_camera.tobytes() == second.T_map_camera.tobytes()


def test_a_bodys_poses_are_not_trusted_and_are_diagnosed(localize):
    outcome = localize(lambda poses: poses @ invert(T_BODY_FORWARD_CAMERA))
    assert not outcome.any_trusted
    assert "Give --extrinsic forward" in str(outcome)


def test_a_model_may_be_a_training_folder_with_settings(localize, tmp_path):
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned" / BEST).symlink_to(SHIPPED_MODEL)
    models = ["fast", tmp_path / "tuned", f"{tmp_path / 'tuned'}#solver.wide.points=150"]
    shipped, from_folder, changed = (localize(step=9, model=model).estimates[0].T_map_camera for model in models)
    assert np.array_equal(shipped, from_folder) and not np.array_equal(shipped, changed)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda camera: replace(camera, fx=1.03 * camera.fx, fy=1.03 * camera.fy), "% too long"),
        (lambda camera: camera.undistorted(), "distortion is missing"),
        (lambda camera: replace(camera, cx=camera.cx + 20), "principal point"),
    ],
    ids=["focal length", "distortion", "principal point"],
)
def test_a_wrong_calibration_is_refined_over_the_run(localize, recording, tmp_path, change, named):
    write_camera(tmp_path / "wrong.yaml", change(recording.camera))
    outcome = localize(step=2, camera=tmp_path / "wrong.yaml")
    assert named in str(outcome)
    poses = np.array([estimate.T_map_camera for estimate in outcome.estimates])
    metres, radians = pose_distance(poses, recording.truth.at(outcome.results.t_us))
    assert np.median(metres) < 0.12
    within = np.column_stack([metres, np.degrees(radians)]) < 3 * outcome.results.sigmas
    assert within[outcome.results.trusted].all()


def test_a_track_refines_a_wrong_calibration_too(recording, recording_files, tmp_path):
    write_camera(
        tmp_path / "long.yaml", replace(recording.camera, fx=1.05 * recording.camera.fx, fy=1.05 * recording.camera.fy)
    )
    files = {"map": "map.ply", "events": "events.h5", "init": "init.tum", "truth": "truth.tum"}
    flags = {flag: recording_files / name for flag, name in files.items()}
    outcome = celloc.track_files(celloc.TrackSettings(camera=tmp_path / "long.yaml", out=tmp_path / "run", **flags))
    assert "% too long" in str(outcome) and "sigma allows for it" not in str(outcome)
    assert np.median(outcome.results.errors[:, 0]) < 0.1
    assert (outcome.results.errors < 3 * outcome.results.sigmas)[outcome.results.trusted].all()


def test_mirrored_events_are_not_trusted_and_are_diagnosed(localize, recording, recording_files, tmp_path):
    last_x = recording.camera.width - 1
    packets = celloc.read_events(recording_files / "events.h5").packets()
    write_events(tmp_path / "mirrored.h5", (celloc.Events(p.t_us, last_x - p.x, p.y, p.on) for p in packets))
    outcome = localize(events=tmp_path / "mirrored.h5")
    assert not outcome.any_trusted
    assert "mirrored left to right" in str(outcome)
