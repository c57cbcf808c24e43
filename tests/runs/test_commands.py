"""`localize` and `track` over files, with the oracle in place of a model."""

import csv
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yard
from oracle import CAMERA, POINTS, SIGMAS, Oracle, at, drive, edges, rough

import celloc
from celloc.cli.main import main
from celloc.formats.calibration.kalibr import write_camera
from celloc.formats.clouds.ply import write_ply
from celloc.formats.events.dsec import write_events
from celloc.formats.poses.tum import write_tum
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert, make_pose, moved, pose_distance
from celloc.report.results import Frame

TIMES = np.arange(1, 11) / 10
FILES = {"map": "map.ply", "events": "events.h5", "camera": "camera.yaml", "init": "init.tum", "model": "model"}


def write_poses(name, seconds, poses):
    write_tum(name, celloc.Trajectory(np.array([at(each) for each in seconds]), np.array(poses)))


@pytest.fixture(autouse=True)
def oracle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_ply("map.ply", POINTS)
    write_events("events.h5", [edges(0, 1)])
    write_camera("camera.yaml", CAMERA)
    write_poses("init.tum", TIMES, rough(drive(TIMES)))
    write_poses("truth.tum", TIMES, drive(TIMES))
    Path("model").touch()
    method = Oracle()
    monkeypatch.setattr("celloc.runs.inputs.load_model", lambda _: method)
    return method


def run(command, **flags):
    flags = FILES | {"out": "run"} | flags
    return main([command, *(word for name, value in flags.items() for word in (f"--{name}", *np.atleast_1d(value)))])


def rows(folder="run"):
    with Path(folder, "frames.csv").open() as file:
        return list(csv.DictReader(file))


def record(folder="run"):
    return json.loads(Path(folder, "run.json").read_text())


def contents(folder="run"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def assert_near(name, poses):
    metres, radians = pose_distance(celloc.read_poses(name).poses, poses)
    assert metres.max() < 0.1 and radians.max() < 0.01


@pytest.mark.parametrize("command", ["localize", "track"])
def test_a_run_writes_its_results(command, capsys):
    assert run(command, truth="truth.tum") == 0
    assert set(contents()) == {"poses.tum", "frames.csv", "run.json", "report.html"}
    assert_near("run/poses.tum", drive(TIMES))
    first = rows()[0]
    assert ",".join(first).startswith("time,status,reason,tx,ty,tz,qx,qy,qz,qw,sigma_m,sigma_deg,cov_00,cov_01")
    assert (first["time"], first["status"]) == ("1700000000.100000", "ok")
    tolerance = 0.5 if command == "track" else None  # A track's covariance is its estimator's, not one match's.
    assert float(first["cov_55"]) == pytest.approx(SIGMAS[5] ** 2, rel=tolerance)
    assert float(first["sigma_deg"]) == pytest.approx(0.1 * 3**0.5, rel=tolerance)
    saved = record()
    assert (saved["state"], saved["statuses"], saved["score"]["accurate"]) == ("finished", {"ok": 10}, 1)
    assert saved["settings"]["init_error"] == [0.5, 5] and len(saved["model_hash"]) == 64
    printed = capsys.readouterr()
    assert "10 of 10" in printed.out and "Results are in run" in printed.out and not printed.err


def test_a_file_and_a_stream_give_the_same_track(oracle):
    outcome = celloc.track_files(celloc.TrackSettings(**FILES, out="run", rate=25, causal=True))
    guess = celloc.read_poses("init.tum").poses[0]
    tracker = celloc.Tracker(celloc.Localizer(celloc.PointMap(POINTS), CAMERA, oracle), guess, at(0.1), rate=25)
    streamed = tracker.push(edges(0, 1)) + tracker.advance(at(1))
    assert np.array_equal(*([each.T_map_camera for each in track] for track in (outcome.estimates, streamed)))


def test_a_query_without_an_answer_gets_a_reason_and_no_pose():
    write_events("events.h5", [edges(0, 0.3), edges(0.5, 1)])
    seconds = np.array([-5, 0.2, 0.5, 0.8, 1.05])
    write_poses("init.tum", seconds, [drive(each - 0.5 * (each == 0.8)) for each in seconds])
    assert run("localize") == 0
    assert [row["status"] for row in rows()] == ["failed", "ok", "failed", "uncertain", "failed"]
    assert "outside" in rows()[4]["reason"] and "0 events" in rows()[2]["reason"]
    assert [bool(row["tx"] or row["cov_00"]) for row in rows()] == [False, True, False, True, False]
    assert celloc.read_poses("run/poses.tum").t_us.tolist() == [at(0.2)]


@pytest.mark.parametrize("command", ["localize", "track"])
def test_with_nothing_trusted_the_files_are_written_and_the_status_is_3(command, oracle):
    oracle.truth = lambda _: None
    assert run(command, truth="truth.tum") == 3
    assert len(rows()) == 10 and record()["score"]["median_m"] is None
    assert all(line.startswith("#") for line in Path("run/poses.tum").read_text().splitlines())


@pytest.mark.parametrize("command", ["localize", "track"])
def test_pose_files_may_be_a_bodys_on_another_clock(command):
    T_body_camera = moved(T_BODY_FORWARD_CAMERA, np.array([1, 0.2, 0.5, 0, 0.3, 0.4]))
    np.savetxt("rig.txt", T_body_camera)
    write_poses("init.tum", TIMES + 30, rough(drive(TIMES)) @ invert(T_body_camera))
    write_poses("truth.tum", TIMES + 30, bodies := drive(TIMES) @ invert(T_body_camera))
    odometry = {"odometry": "truth.tum"} if command == "track" else {}
    assert run(command, extrinsic="rig.txt", truth="truth.tum", **{"time-offset": "-30"}, **odometry) == 0
    assert_near("run/poses.tum", drive(TIMES))
    assert_near("run/body.tum", bodies)
    assert record()["score"]["accurate"] == 1


@pytest.mark.parametrize("typed", ["-0.2 0 1.5 90", "-0.2, 0, 1.5, 90", "-0.2,0,1.5,90"])
@pytest.mark.parametrize("mounted", [False, True])
def test_a_typed_start_is_a_level_body(typed, mounted, oracle):
    np.savetxt("rig.txt", make_pose(T_BODY_FORWARD_CAMERA[:3, :3], [2, 0, 0]))
    run("localize", init=typed, **({"extrinsic": "rig.txt"} if mounted else {}))
    looking_north = [[1, 0, 0, -0.2], [0, 0, 1, 2 * mounted], [0, -1, 0, 1.5], [0, 0, 0, 1]]
    assert np.allclose(oracle.priors[0].T_map_camera, looking_north)
    assert [row["time"] for row in rows()] == ["1700000000.100000"]


def test_a_track_may_start_long_before_the_first_event(capsys):
    write_poses("init.tum", [-20], [rough(drive(0))])
    assert run("track") == 0
    assert [row["status"] for row in rows()] == 201 * ["coasting"] + 10 * ["ok"]
    assert "20.0 s before the first event" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "flags", "words"),
    [
        ("localize", {"map": "gone.ply"}, "gone.ply"),
        ("localize", {"events": "map.ply"}, "map.ply: It holds a map"),
        ("localize", {"camera": "small.yaml"}, "small.yaml"),
        ("localize", {"init": "late.tum"}, "--time-offset -500"),
        ("localize", {"truth": "late.tum"}, "late.tum: its times"),
        ("localize", {"init": "1 2 3"}, "two, four or seven numbers"),
        ("localize", {"init": "1 2 3 nan"}, "two, four or seven numbers"),
        ("localize", {"init-error": ["0", "5"]}, "must be positive"),
        ("localize", {"time-offset": "inf"}, "finite"),
        ("localize", {"init": "run/poses.tum"}, "replace its own --init"),
        ("localize", {"out": "map.ply"}, "Give a folder"),
        ("localize", {"out": "map.ply/run"}, "Not a directory"),
        ("track", {"init": "late.tum"}, "late.tum: its times"),
        ("track", {"time-offset": "-30"}, "with --time-offset"),
        ("track", {"odometry": "late.tum"}, "late.tum: its times"),
        ("track", {"rate": "0"}, "rate"),
    ],
)
def test_bad_input_is_named_and_earlier_results_survive(command, flags, words, capsys):
    write_camera("small.yaml", replace(CAMERA, width=32))
    write_poses("late.tum", TIMES + 499.9, drive(TIMES))
    Path("run").mkdir()
    write_poses("run/poses.tum", TIMES, drive(TIMES))
    earlier = contents()
    assert run(command, **flags) == 2
    assert words in capsys.readouterr().err
    assert contents() == earlier and len(list(Path("run").iterdir())) == 1


def stop_at(oracle, last, error):
    def truth(seconds):
        if seconds > last:
            raise error
        return drive(seconds)

    oracle.truth = truth


@pytest.mark.parametrize("command", ["localize", "track"])
def test_ctrl_c_keeps_what_was_done(command, oracle, capsys):
    stop_at(oracle, 0.45, KeyboardInterrupt)
    assert run(command) == 130
    assert_near("run/poses.tum", drive(TIMES[:4]))
    assert record()["state"] == "interrupted" and "report.html" in contents()
    assert "rows made so far (4) are in run" in capsys.readouterr().err


def test_rows_are_on_the_disk_while_the_run_goes_on():
    seen = []
    celloc.track_files(
        celloc.TrackSettings(**FILES, out="run"), lambda _: seen.append((len(rows()), record()["state"]))
    )
    assert seen == [(count, "unfinished") for count in range(1, 11)]


def test_earlier_results_give_way_only_to_a_finished_run(oracle, capsys):
    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    run("localize", extrinsic="forward")
    earlier = contents()
    stop_at(oracle, 0.45, celloc.InputError("events.h5: damaged."))
    assert run("localize") == 2
    assert contents() == earlier and "body.tum" in earlier
    assert len(rows("run/unfinished-1")) == 4 and record("run/unfinished-1")["state"] == "failed"
    assert "an earlier run's" in capsys.readouterr().err

    oracle.truth = drive
    assert run("track") == 0
    assert record()["command"] == "track" and "body.tum" not in contents() and contents()["notes.txt"] == b"mine"
    assert [path.name for path in Path("run").glob("unfinished*")] == ["unfinished-1"]


def test_help_and_version_load_nothing_heavy():
    script = (
        "import sys; from celloc.cli.main import main\n"
        "for line in (['--help'], ['--version'], ['localize', '--help'], ['track', '--help']): assert main(line) == 0\n"
        "assert main(['lost']) == main(['track']) == 2\n"
        "assert not {'numpy', 'torch', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_revised_track_replaces_the_rows_that_were_written_as_it_went(tmp_path):
    t_us = yard.times(4)
    poses = yard.true_pose(t_us)
    causal = [Frame(celloc.Estimate(time, "coasting", "searching")) for time in t_us[1:]]
    track = {"velocity": np.arange(6.0), "probability": 0.75, "since_confirmed_s": 1.5}

    def smoothed(_):
        assert [row["status"] for row in rows()] == 3 * ["coasting"]
        found = moved(poses, np.array([0.1, 0, 0, 0, 0, np.radians(1)]))
        return [
            celloc.Estimate(time, "ok", "", pose, np.eye(6), **track) for time, pose in zip(t_us, found, strict=True)
        ]

    outcome = yard.scripted_track(tmp_path, causal, smoothed, truth=t_us[:3])
    assert celloc.read_poses("run/poses.tum").t_us.tolist() == [each.t_us for each in outcome.estimates] == list(t_us)
    first, *_, last = rows()
    assert list(first)[-12:-10] == ["solve_ms", "read_ms"]
    assert [float(cell) for cell in list(first.values())[-10:]] == pytest.approx(
        [*range(6), 0.75, 1.5, 0.1, 1], abs=1e-6
    )
    assert last["error_m"] == "" and record()["statuses"] == {"ok": 4}
