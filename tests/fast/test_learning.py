from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

import celloc
from celloc.methods.base import Sample
from celloc.methods.checkpoint import SHIPPED_MODEL, load_trainable, save_model
from celloc.methods.fast.method import Fast
from celloc.methods.fast.settings import FastSettings
from celloc.methods.judge import Check, Judge

TINY = FastSettings(channels=(8, 16, 16, 16), crop=(128, 96), learning_rate=0.02)


def batch_of(method, recording, count):
    rng, guesses = np.random.default_rng(0), recording.guesses()
    samples = [
        Sample(recording.events.window(t_us), recording.point_map, recording.camera, recording.truth.at(t_us), guess)
        for t_us, guess in zip(guesses.t_us[:count], guesses.poses, strict=False)
    ]
    return default_collate([method.prepare(sample, rng) for sample in samples])


def test_a_tiny_network_learns_the_poses_of_its_batch(recording):
    torch.manual_seed(0)
    method = Fast(TINY).train()
    batch, (optimizer, schedule) = batch_of(method, recording, 2), method.optimizer(1000)
    history = []
    for step in range(50):
        history.append(method.loss(batch, step))
        optimizer.zero_grad()
        history[-1]["loss"].backward()
        optimizer.step()
        schedule.step()
    for name in ("loss", "coarse_pose", "fine_pose"):
        assert history[-1][name] < history[0][name] - 1


@torch.no_grad()
def test_the_shipped_model_fits_examples_only_with_their_own_events(recording):
    torch.manual_seed(0)
    method = load_trainable()
    batch = batch_of(method, recording, 6)
    assert method.loss(batch, 0)["coarse_point"] < -1
    # Were the map's border or a place in the image to give the answer away, this would still score.
    assert method.loss(batch | {"events": batch["events"].flip(2)}, 0)["coarse_point"] > 0


def test_a_checkpoint_keeps_its_settings_weights_and_judge(tmp_path):
    method = Fast(TINY)
    method.judge = Judge((*load_trainable().judge.checks, Check({"peak": 1.0}, float("inf"), "never trusted")), 1.5)
    save_model(method, tmp_path / "tiny.safetensors")
    loaded = load_trainable(tmp_path / "tiny.safetensors")
    assert (loaded.settings, loaded.judge) == (TINY, method.judge)
    assert all(map(torch.equal, loaded.state_dict().values(), method.state_dict().values()))


@pytest.mark.parametrize("length", [0, 100, -100])
def test_a_cut_checkpoint_is_refused(tmp_path, length):
    (tmp_path / "cut.safetensors").write_bytes(SHIPPED_MODEL.read_bytes()[:length])
    with pytest.raises(celloc.InputError, match=r"cut\.safetensors: not a celloc model"):
        load_trainable(tmp_path / "cut.safetensors")


@pytest.mark.parametrize("fixed", [False, True])
def test_fixed_statistics_stay_as_they_are_in_training(recording, fixed):
    method = Fast(replace(TINY, fixed_statistics=fixed)).train()
    before = [buffer.clone() for buffer in method.buffers()]
    method.loss(batch_of(method, recording, 2), 0)["loss"].backward()
    assert all(map(torch.equal, before, method.buffers())) == fixed
    assert all(parameter.grad is not None for parameter in method.parameters())
