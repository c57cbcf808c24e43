"""A few steps with real networks."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import celloc
from celloc.cli.main import main
from celloc.geometry.poses import pose_distance
from celloc.methods.cell.method import Cell
from celloc.methods.cell.settings import Recipe, preset
from celloc.simulator.imu import simulate_imu


@pytest.mark.parametrize("command", ["localize", "track"])
def test_the_shipped_model_improves_on_the_guesses_and_repeats_itself(command, recording_files, tmp_path):
    names = {"map": "map.ply", "events": "events.h5", "camera": "camera.yaml"}
    files = [f"--{flag}={recording_files / name}" for flag, name in names.items()]
    init = tmp_path / "init.tum"
    init.write_text("".join((recording_files / "init.tum").read_text().splitlines(keepends=True)[-4:]))
    for out in ("first", "second"):
        assert main([command, *files, f"--init={init}", f"--out={tmp_path / out}"]) == 0
    assert (tmp_path / "first/poses.tum").read_text() == (tmp_path / "second/poses.tum").read_text()
    found, truth = celloc.read_poses(tmp_path / "first/poses.tum"), celloc.read_poses(recording_files / "truth.tum")
    metres, _ = pose_distance(found.poses, truth.at(found.t_us))
    assert len(found) >= 3 and metres.max() < 0.15


def test_an_untrained_cell_network_tracks_and_is_not_trusted(recording):
    method = Cell(preset("cell", Recipe(crop=(128, 96)), width=0.125))
    start_us = int(recording.query_times_us[0])
    localizer = celloc.Localizer(recording.point_map, recording.camera, method)
    tracker = celloc.Tracker(localizer, recording.guesses().poses[0], start_us)
    estimates = tracker.push(recording.events.between(0, start_us + 150_000))
    assert [each.status for each in estimates] == ["coasting", "coasting"]
    assert not any("no motion" in each.reason for each in estimates)


def test_the_live_example_runs(recording_files, capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/live_replay.py"))
    example["main"](*(str(recording_files / name) for name in ("map.ply", "events.h5", "camera.yaml", "init.tum")))
    *steps, last = capsys.readouterr().out.splitlines()
    assert steps and all("latency" in step for step in steps)
    assert len(steps) + int(last.split()[0]) == 9


def track_last_half(recording_files, out, *flags):
    init = out.parent / "init.tum"
    init.write_text("".join((recording_files / "init.tum").read_text().splitlines(keepends=True)[-5:]))
    names = {"map": "map.ply", "events": "events.h5", "camera": "camera.yaml"}
    files = [f"--{flag}={recording_files / name}" for flag, name in names.items()]
    return main(["track", *files, f"--init={init}", f"--out={out}", *flags])


def test_poses_at_the_users_times_with_an_imu(recording, recording_files, tmp_path, capsys):
    imu = simulate_imu(recording.truth, np.random.default_rng(0))
    rows = np.column_stack([1000 * imu.t_us, imu.gyro, imu.accel])
    header = "timestamp [ns],w_RS_S_x,w_RS_S_y,w_RS_S_z,a_RS_S_x,a_RS_S_y,a_RS_S_z"
    np.savetxt(tmp_path / "imu.csv", rows, ["%d"] + 6 * ["%.6f"], ",", header=header)
    (tmp_path / "times.txt").write_text("Time\n1.9\n1.6125\n\n1.777\n1.2\n")
    flags = f"--imu={tmp_path / 'imu.csv'}", f"--times={tmp_path / 'times.txt'}"
    assert track_last_half(recording_files, tmp_path / "run", *flags) == 0
    found = celloc.read_poses(tmp_path / "run/poses.tum")
    assert found.t_us.tolist() == [1_612_500, 1_777_000, 1_900_000]
    assert pose_distance(found.poses, recording.truth.at(found.t_us))[0].max() < 0.05
    printed = capsys.readouterr().out
    assert "1 of the times" in printed and "set aside" not in printed


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--times", "50\n51\n", "outside"),
        ("--imu-extrinsic", "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", "without --imu"),
    ],
)
def test_times_and_mounts_that_cannot_be_used_are_refused(flag, text, message, recording_files, tmp_path, capsys):
    (tmp_path / "file.txt").write_text(text)
    assert track_last_half(recording_files, tmp_path / "run", f"{flag}={tmp_path / 'file.txt'}") == 2
    assert message in capsys.readouterr().err
