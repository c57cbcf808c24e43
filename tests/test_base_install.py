"""The commands, in a process that cannot import what only the extras install."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import celloc
from celloc.cli.main import BAD_INPUT, main
from celloc.formats.poses.tum import write_tum

FORMAT_1 = Path(__file__).parent / "methods" / "format_1.safetensors"
WITHOUT_EXTRAS = """
import sys
from importlib.machinery import PathFinder

class BaseOnly(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        if name not in ("torch", "onnx", "tensorboard", "matplotlib", "poselib", "kiss_icp", "rerun"):
            return super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = BaseOnly
from celloc.cli.main import main
sys.exit(main())
"""


def base(*arguments, **options):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture
def inputs(recording_files, tmp_path):
    guesses = celloc.read_poses(recording_files / "init.tum")
    write_tum(tmp_path / "init.tum", celloc.Trajectory(guesses.t_us[-4:-3], guesses.poses[-4:-3]))
    files = {"--map": "map.ply", "--events": "events.h5", "--camera": "camera.yaml"}
    flags = [word for flag, name in files.items() for word in (flag, recording_files / name)]
    return [*flags, "--init", tmp_path / "init.tum", "--out", tmp_path / "run"]


@pytest.mark.parametrize("command", ["localize", "track"])
def test_a_run_needs_no_extra(command, inputs, tmp_path):
    done = base(command, *inputs)
    assert done.returncode == 0, done.stderr
    assert len(celloc.read_poses(tmp_path / "run" / "poses.tum"))
    assert (tmp_path / "run" / "report.html").exists()


def test_inspect_needs_no_extra_even_for_an_old_model():
    done = base("inspect", FORMAT_1)
    assert "[4, 4, 4, 4]" in done.stdout, done.stderr


@pytest.mark.parametrize("command", ["train", "evaluate", "study", "import-model"])
def test_the_other_commands_name_the_extra(command):
    done = base(command, "--help")
    assert done.returncode == BAD_INPUT
    assert "pip install '.[train]'" in done.stderr


def test_a_gpu_needs_the_extra(inputs):
    done = base("localize", *inputs, "--device", "cuda")
    assert done.returncode == BAD_INPUT
    assert "pip install '.[train]'" in done.stderr


def test_an_old_model_runs_after_the_conversion_that_the_message_names(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old.safetensors").write_bytes(FORMAT_1.read_bytes())
    refused = base("localize", *inputs, "--model", "old.safetensors")
    assert refused.returncode == BAD_INPUT
    assert main(refused.stderr.split("`")[1].split()[1:]) == 0
    done = base("localize", *inputs, "--model", "converted.safetensors")
    assert len((tmp_path / "run" / "frames.csv").read_text().splitlines()) == 2, done.stderr


def test_onnx_runtime_is_told_to_send_no_telemetry_before_it_loads():
    """The import is stopped where it would begin, so nothing is sent even if this fails."""
    program = """
import os, sys, celloc
def stop(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(stop)
celloc.load_model()
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "1\n"
