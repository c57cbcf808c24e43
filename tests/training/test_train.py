import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import filelock
import numpy as np
import pytest
import safetensors.torch
import torch
from dataset_layouts import CAMERA, SMALL_CELL, all_events, drive, write_own
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_method import Toy

from celloc import Events
from celloc.cli.main import main
from celloc.formats.calibration.kalibr import write_camera
from celloc.formats.clouds.ply import write_ply
from celloc.formats.events.dsec import write_events
from celloc.geometry.poses import moved
from celloc.methods.checkpoint import load_trainable
from celloc.training import batches

TESTS = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return str(write_own(tmp_path_factory.mktemp("drive")))


def toy(data, out, *flags):
    sizes = ["--steps", "20", "--batch-size", "4", "--held-out", "4", "--validations", "4", "--precision", "float32"]
    return [
        "train",
        "--method",
        "toy_method:Toy",
        "--data",
        data,
        "--out",
        str(out),
        *sizes,
        "--trust-frames",
        "2",
        *flags,
    ]


def weights(path):
    return load_trainable(path, Toy).state_dict()


def logged(out, tag):
    return {event.step: event.value for event in EventAccumulator(str(out / "tensorboard")).Reload().Scalars(tag)}


def test_a_run_learns_logs_and_keeps_its_best_model(data, tmp_path, capsys):
    assert main(toy(data, tmp_path)) == 0
    losses = logged(tmp_path, "held_out/loss")
    assert list(losses) == [0, 5, 10, 15, 20] and min(losses.values()) < losses[0] / 3
    assert f"at step {min(losses, key=losses.get)}:" in capsys.readouterr().out
    assert cv2.imread(str(tmp_path / "alignment.png")).std() > 20


def test_the_best_model_is_not_the_last_when_training_makes_it_worse(data, tmp_path, monkeypatch, capsys):
    assert main(toy(data, tmp_path / "start")) == 0
    loss = Toy.loss
    monkeypatch.setattr(Toy, "loss", lambda self, *a: {"loss": loss(self, *a)["loss"] * (-1 if self.training else 1)})
    assert main(toy(data, tmp_path / "worse", "--from", str(tmp_path / "start/best.safetensors"))) == 0
    assert "no step beat it" in capsys.readouterr().out
    start = weights(tmp_path / "start/best.safetensors")
    torch.testing.assert_close(weights(tmp_path / "worse/best.safetensors"), start, rtol=0, atol=0)
    assert not torch.equal(weights(tmp_path / "worse/last.safetensors")["network.0.weight"], start["network.0.weight"])


def test_a_stopped_run_resumes_exactly_with_any_number_of_workers(data, tmp_path, monkeypatch, capsys):
    assert main(toy(data, tmp_path / "straight")) == 0
    loss = Toy.loss

    def interrupted(self, batch, step):
        if step == 13:
            raise KeyboardInterrupt
        return loss(self, batch, step)

    with monkeypatch.context() as patch:
        patch.setattr(Toy, "loss", interrupted)
        assert main(toy(data, tmp_path / "stopped")) == 130
    assert main(toy(data, tmp_path / "stopped", "--workers", "2")) == 0
    assert "from step 10 " in capsys.readouterr().out
    straight, stopped = (weights(tmp_path / name / "last.safetensors") for name in ("straight", "stopped"))
    torch.testing.assert_close(stopped, straight, rtol=0, atol=0)


def test_a_step_that_is_not_finite_is_skipped_and_counted(data, tmp_path):
    assert main(toy(data, tmp_path, "--set", "bad_step=7", "--precision", "bfloat16")) == 0
    assert logged(tmp_path, "train/skipped") == {5: 0, 10: 1, 15: 1, 20: 1}
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path / "last.safetensors").values())


def test_a_worker_s_complaint_reaches_the_user_without_a_traceback(data, tmp_path, capsys):
    assert main(toy(data, tmp_path, "--workers", "1", "--set", "fails_before_us=950000")) == 2
    message = capsys.readouterr().err
    assert "too early" in message and "Traceback" not in message


def test_two_processes_train_as_one_does(data, tmp_path):
    plain = ["--set", "dropout=0", "normalized=false"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--no-python"]
    celloc = Path(sys.executable).with_name("celloc")
    command = [*torchrun, celloc, *toy(data, tmp_path / "two", *plain)]
    done = subprocess.run(command, cwd=TESTS, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("on 2 x cpu") == 1
    assert main(toy(data, tmp_path / "one", *plain)) == 0
    two, one = (weights(tmp_path / name / "last.safetensors") for name in ("two", "one"))
    torch.testing.assert_close(two, one, rtol=0, atol=1e-4)


def test_another_run_s_folder_is_left_alone(data, tmp_path, capsys):
    assert main(toy(data, tmp_path)) == 0
    before = (tmp_path / "best.safetensors").read_bytes()
    assert main(toy(data, tmp_path, "--set", "dropout=0.5")) == 2
    assert "dropout is 0.2, not 0.5" in capsys.readouterr().err
    with filelock.FileLock(tmp_path / ".lock"):
        assert main(toy(data, tmp_path)) == 2
    assert "another command" in capsys.readouterr().err
    (tmp_path / "state.safetensors").write_bytes(b"cut")
    assert main(toy(data, tmp_path)) == 2
    (tmp_path / "state.safetensors").unlink()
    assert main(toy(data, tmp_path)) == 2
    assert (tmp_path / "best.safetensors").read_bytes() == before


@pytest.mark.parametrize("changed", ["--time-offset", "--extrinsic", "calibration", "map", "events"])
def test_a_run_does_not_resume_on_data_that_was_corrected(tmp_path, capsys, changed):
    folder = write_own(tmp_path / "drive")
    command = toy(str(folder), tmp_path / "out", "--steps", "1", "--time-offset", "-0.001")
    assert main(command) == 0
    events = all_events()
    if changed == "calibration":
        write_camera(folder / "camera.yaml", replace(CAMERA, fx=CAMERA.fx + 1))
    if changed == "map":
        write_ply(folder / "map.ply", drive().points + [0.05, 0, 0])
    if changed == "events":
        write_events(folder / "events.h5", [Events(events.t_us, events.x, events.y, ~events.on)])
    flags = {"--time-offset": ["--time-offset", "-0.002"], "--extrinsic": ["--extrinsic", "forward"]}
    assert main([*command, *flags.get(changed, [])]) == 2
    assert re.search(f"checksum of .*{changed}", capsys.readouterr().err)


def test_loading_workers_get_a_model_of_their_own_on_the_cpu(data, tmp_path, monkeypatch):
    given, trained = [], []
    loader, loss = batches.DataLoader, Toy.loss
    monkeypatch.setattr(batches, "DataLoader", lambda steps, **flags: given.append(steps) or loader(steps, **flags))
    monkeypatch.setattr(Toy, "loss", lambda self, *a: trained.append(self) or loss(self, *a))
    assert main(toy(data, tmp_path, "--workers", "1", "--steps", "1")) == 0
    assert given[0].method is not trained[0] and given[0].method.device.type == "cpu"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "dropot=1"], "dropout, normalized"),
        (["--set", "dropout=much"], "not valid"),
        (["--method", "cel"], "not known"),
        (["--method", "toy_method:ToySettings"], "cannot be trained"),
        (["--steps", "0"], "--steps is 0"),
        (["--steps", "-1"], "--steps is -1"),
        (["--simulated-share", "1"], "--simulated-share is 1"),
    ],
)
def test_bad_flags_are_explained(data, tmp_path, capsys, flags, message):
    assert main(toy(data, tmp_path, *flags)) == 2
    assert message in capsys.readouterr().err


def test_the_best_model_is_chosen_by_its_poses_and_not_by_its_loss(data, tmp_path, monkeypatch, capsys):
    """The more this one learns, the further it moves its answer off."""
    estimate = Toy.estimate

    def misled(self, *query):
        solution = estimate(self, *query)
        steps_taken = int(self.network[1].num_batches_tracked)
        return replace(solution, T_map_camera=moved(solution.T_map_camera, np.r_[0, 0, abs(steps_taken - 5), 0, 0, 0]))

    monkeypatch.setattr(Toy, "estimate", misled)
    assert main(toy(data, tmp_path / "pose")) == 0
    assert "at step 5:" in capsys.readouterr().out
    losses = logged(tmp_path / "pose", "held_out/loss")
    assert min(losses, key=losses.get) > 5
    assert main(toy(data, tmp_path / "loss", "--choose-by", "loss")) == 0
    assert f"at step {min(losses, key=losses.get)}:" in capsys.readouterr().out


def test_a_run_that_the_first_release_began_resumes(data, tmp_path, capsys):
    assert main(toy(data, tmp_path / "start")) == 0
    command = toy(data, tmp_path / "old", "--from", str(tmp_path / "start"))
    assert main([*command, "--steps", "10"]) == 0
    path = tmp_path / "old/state.safetensors"
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    progress = json.loads(metadata["progress"])
    first = {name: progress[name] for name in ("step", "skipped", "best_step", "best_loss")} | {"format_version": 1}
    first["identity"] = {name: value for name, value in progress["identity"].items() if "checksum" not in name}
    safetensors.torch.save_file(safetensors.torch.load_file(path), path, metadata | {"progress": json.dumps(first)})

    assert main(command) == 0
    assert "from step 10 " in capsys.readouterr().out
    assert main([*command, "--time-offset", "0.001"]) == 2


def test_tuning_the_shipped_model_fits_its_trust_and_says_that_two_steps_gain_nothing(data, tmp_path, capsys):
    sizes = ["--steps", "2", "--batch-size", "2", "--held-out", "1", "--validations", "1", "--trust-frames", "2"]
    command = ["train", "--from", "fast", "--data", data, "--out", str(tmp_path), *sizes]
    assert main(command) == 0
    shipped, tuned = load_trainable(), load_trainable(tmp_path / "last.safetensors")
    largest = max((old - new).abs().max() for old, new in zip(shipped.parameters(), tuned.parameters(), strict=True))
    assert 0 < largest < 0.02
    judge = load_trainable(tmp_path).judge
    assert judge != shipped.judge
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("Before", "After", "no better than fast"))

    assert main(command) == 0
    assert printed.endswith(capsys.readouterr().out) and load_trainable(tmp_path).judge == judge


def test_the_example_s_head_trains_on_top_of_lear_and_is_evaluated_beside_it(data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(TESTS.parent / "examples")
    monkeypatch.setattr(sys, "path", list(sys.path))
    lear, own, method = str(tmp_path / "lear"), str(tmp_path / "own"), "own_confidence_head:DilatedCell"
    train = ["train", "--data", data, "--steps", "1", "--held-out", "1", "--trust-frames", "1"]
    assert main([*train, "--method", "lear", "--out", lear, "--set", *SMALL_CELL]) == 0
    assert main([*train, "--method", method, "--from", f"{lear}/last.safetensors", "--out", own]) == 0
    assert "6 of " in capsys.readouterr().out
    evaluate = ["evaluate", "--data", data, "--frames", "1", "--model", lear, own]
    assert main(evaluate) == 2
    assert main([*evaluate, "--method", method]) == 0
