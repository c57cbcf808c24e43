"""Neither a second command nor a full disk loses results, or leaves part of one."""

import csv
import json
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import yard

import celloc
from celloc.cli.main import main
from celloc.formats.containers.zstandard import zstd
from celloc.formats.poses.tum import write_tum
from celloc.runs.intrinsics import Refinement

T_US = yard.times(12)
COMMAND = "import sys; from celloc.cli.main import main; sys.exit(main(sys.argv[1:]))"


@contextmanager
def disk_full_after(size):
    """No file can grow past this many bytes. A write that crosses it is cut there, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        # Python would keep the cut bytecode of a module that is first imported here, and fail on it ever after.
        with patch("sys.dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.fixture
def localize(tmp_path, monkeypatch):
    flags = yard.write_inputs(tmp_path, T_US, yard.guesses(T_US), truth=T_US)
    monkeypatch.setattr("celloc.runs.inputs.load_model", lambda _: yard.Knowing())
    # Compiled code is cached on the disk as it is first used.
    celloc.localize_files(celloc.RunSettings(**flags | {"out": tmp_path / "whole"}))
    return ["localize", *(word for flag, path in flags.items() for word in (f"--{flag}", str(path)))]


def rows(folder):
    text = (folder / "frames.csv").read_text()
    assert text.endswith("\n")
    return list(csv.DictReader(text.splitlines()))


def test_a_folder_in_use_is_refused(tmp_path, localize, capsys):
    statuses = []
    outcome = yard.localize(tmp_path, T_US, yard.guesses(T_US), on_frame=lambda _: statuses.append(main(localize)))
    assert set(statuses) == {2} and "another command is writing here" in capsys.readouterr().err
    assert len(celloc.read_poses(outcome.folder / "poses.tum")) == len(rows(outcome.folder)) == 12
    assert main(localize) == 0


def test_a_killed_run_does_not_keep_its_folder(tmp_path, localize):
    script = (
        "import os, pathlib, sys; from celloc.files import locked\nwith locked(pathlib.Path(sys.argv[1])): os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "run"]).returncode == 9
    assert main(localize) == 0


def test_a_full_disk_leaves_whole_rows_and_says_where(tmp_path, localize, capsys):
    with disk_full_after(2500):
        assert main(localize) == 2
    kept, message = rows(tmp_path / "run"), capsys.readouterr().err
    assert 3 < len(kept) < 12 and all(None not in row.values() for row in kept)
    assert len(celloc.read_poses(tmp_path / "run/poses.tum")) == len(kept)
    assert "frames.csv: there is no room" in message and f"({len(kept)}) are in {tmp_path / 'run'}." in message
    assert json.loads((tmp_path / "run/run.json").read_text())["state"] == "failed"


@pytest.mark.parametrize(("room", "unwritten"), [(-50, "frames.csv"), (5000, "report.html")])
def test_a_disk_that_fills_at_the_end_keeps_every_row(room, unwritten, tmp_path, localize, capsys):
    with disk_full_after((tmp_path / "whole/frames.csv").stat().st_size + room):
        assert main(localize) == 2
    message = capsys.readouterr().err
    assert f"run/{unwritten}: there is no room" in message and f"are in {tmp_path / 'run'}." in message
    assert len(rows(tmp_path / "run")) == 12
    assert {path.name for path in (tmp_path / "run").iterdir()} == {"frames.csv", "poses.tum", "run.json"}


def test_a_full_disk_leaves_earlier_results_as_they_were(tmp_path, localize, capsys):
    assert main(localize) == 0
    earlier = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    for size in (100, 2500):
        with disk_full_after(size):
            assert main(localize) == 2
        assert all(path.read_bytes() == content for path, content in earlier.items())
    assert [path.name for path in (tmp_path / "run").glob("unfinished*")] == ["unfinished-1"]


@pytest.mark.parametrize("command", ["simulate", "map"])
def test_other_commands_name_the_full_disk_and_leave_no_part_of_a_file(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    for number in range(2):
        np.column_stack([yard.POINTS, yard.POINTS[:, 0]]).astype("f4").tofile(f"scans/{number:06d}.bin")
    write_tum("poses.tum", celloc.Trajectory(T_US[:2], np.array([np.eye(4)] * 2)))
    flags = {
        "simulate": ["--scene", "room", "--seconds", "0.2", "--out", "out"],
        "map": ["--scans", "scans", "--poses", "poses.tum", "--out", "out/map.ply"],
    }[command]
    limited = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)); {COMMAND}"
    done = subprocess.run([sys.executable, "-B", "-c", limited, command, *flags], capture_output=True, text=True)
    assert done.returncode == 2 and "there is no room" in done.stderr and "Traceback" not in done.stderr, done.stderr
    assert {path.name for path in Path("out").iterdir()} <= {"scenario.txt"}


def test_a_bag_that_cannot_be_unpacked_is_not_called_damaged(tmp_path):
    (tmp_path / "drive.mcap.zstd").write_bytes(zstd.compress(b"\x89MCAP0\r\n" + bytes(100_000)))
    with disk_full_after(10_000), pytest.raises(celloc.InputError, match="no room to unpack it.*TMPDIR"):
        celloc.read_events(tmp_path / "drive.mcap.zstd")


def test_poses_from_a_calibration_known_to_be_wrong_are_not_left_trusted(tmp_path, localize, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    def refine(localizer, *_):
        localizer.localize = interrupt
        return Refinement(localizer, "The focal length is wrong.")

    monkeypatch.setattr("celloc.runs.pipeline.refined_intrinsics", refine)
    assert main(localize) == 130
    assert {(row["status"], row["reason"]) for row in rows(tmp_path / "run")} == {
        ("uncertain", "the calibration is wrong")
    }
