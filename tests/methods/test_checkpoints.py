"""Checkpoints, and the two runtimes of `fast`."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

import celloc
from celloc.cli.main import main
from celloc.geometry.poses import pose_distance
from celloc.methods.checkpoint import SHIPPED_MODEL, load_trainable, save_model
from celloc.methods.fast.export import weightless_graph
from celloc.methods.fast.method import Fast
from celloc.methods.fast.onnx_encoders import new_session
from celloc.methods.fast.settings import FastSettings
from celloc.methods.judge import REASONS
from celloc.methods.model_file import read_model_file

FORMAT_1 = Path(__file__).with_name("format_1.safetensors")
"""Saved by celloc 0.1: a network of width 4 with random weights, and the judge of that release's model."""


def outputs(model, like, size=(48, 80)):
    """Of both encoders, on random images with as many channels as the PyTorch model `like` takes."""
    rng, found = np.random.default_rng(0), []
    for module, encode in [(like.event_encoder, model.encoders.events), (like.depth_encoder, model.encoders.depth)]:
        stem = next(layer for layer in module.modules() if isinstance(layer, torch.nn.Conv2d))
        found += encode(rng.random((*size, stem.in_channels), np.float32))
    return found


def assert_close(found, expected, atol=1e-4):
    for each, wanted in zip(found, expected, strict=True):
        assert each.flags.c_contiguous
        np.testing.assert_allclose(each, wanted, atol=atol, strict=True)


def first_query(recording, model):
    guesses = recording.guesses()
    localizer = celloc.Localizer(recording.point_map, recording.camera, model)
    return localizer.localize(recording.events.window(guesses.t_us[0]), guesses.poses[0])


@pytest.mark.parametrize("size", [(48, 80), (112, 32)])
def test_a_saved_network_of_any_width_gives_the_same_outputs_on_onnx_runtime(tmp_path, size):
    torch.manual_seed(0)
    method = Fast(FastSettings(channels=(8, 24, 16, 40)))
    for tensor in method.state_dict().values():
        if tensor.ndim == 1:
            tensor.uniform_(0.5, 1.0)
    save_model(method, tmp_path / "model.safetensors")
    assert method.training
    loaded = celloc.load_model(tmp_path / "model.safetensors")
    assert not isinstance(loaded, torch.nn.Module)
    assert_close(outputs(loaded, method, size), outputs(method.eval(), method, size))


def test_the_shipped_model_stores_its_weights_once():
    weight_bytes = sum(tensor.nbytes for tensor in load_trainable().state_dict().values())
    assert SHIPPED_MODEL.stat().st_size < min(1.1 * weight_bytes, 10e6)


def test_a_checkpoint_of_the_first_format_opens_whole_and_converts(tmp_path):
    assert main(["import-model", str(FORMAT_1), "--out", str(tmp_path / "new.safetensors")]) == 0
    stored = safetensors.torch.load_file(FORMAT_1)
    for path in (FORMAT_1, tmp_path / "new.safetensors"):
        method = load_trainable(path)
        torch.testing.assert_close(method.state_dict(), stored, rtol=0, atol=0)
        assert [check.chance for check in method.judge.checks] == [None, None, 0.6, None, 0.9]
        assert {check.reason for check in method.judge.checks} <= set(REASONS)
        assert celloc.load_model(path).judge == method.judge
        assert_close(outputs(celloc.load_model(path), method), outputs(method, method))


def test_weights_loaded_after_a_first_query_take_effect(recording):
    shipped = load_trainable()
    method = Fast(shipped.settings).eval()
    method.judge = shipped.judge
    assert not first_query(recording, method).trusted
    method.load_state_dict(shipped.state_dict())
    assert np.array_equal(first_query(recording, method).T_map_camera, first_query(recording, shipped).T_map_camera)


def blas_threads():
    return next(each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"])


@pytest.mark.skipif(sys.platform == "darwin", reason="NumPy has no OpenBLAS there")
def test_overlapping_queries_agree_and_leave_the_thread_count_alone(recording, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    before, model, during = torch.get_num_threads(), celloc.load_model(), set()
    encode = model.encoders.depth
    monkeypatch.setattr(model.encoders, "depth", lambda image: during.add(blas_threads()) or encode(image))
    torch.set_num_threads(2)
    try:
        with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
            OpenBLASController.clear_controlling_thread()
            first, second = pool.map(first_query, [recording] * 2, [model] * 2)
            assert blas_threads() == 2
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert during == {1}
    assert first.trusted
    assert np.array_equal(first.T_map_camera, second.T_map_camera)


def test_a_model_can_be_sent_to_another_process():
    model, like = celloc.load_model(), load_trainable()
    assert_close(outputs(pickle.loads(pickle.dumps(model)), like), outputs(model, like))


def test_a_training_folder_and_changed_settings_name_a_model(tmp_path):
    save_model(load_trainable(FORMAT_1), tmp_path / "day" / "best.safetensors")
    for folder in (tmp_path, tmp_path / "day"):
        settings = celloc.load_model(f"{folder}#max_pixels=200000#solver.fine_points=99").settings
        assert (settings.channels, settings.max_pixels, settings.solver.fine_points) == ((4, 4, 4, 4), 200000, 99)
    with pytest.raises(celloc.InputError, match="would change the network itself"):
        celloc.load_model(f"{tmp_path}#channels=8,8,8,8")
    save_model(load_trainable(FORMAT_1), tmp_path / "night" / "best.safetensors")
    with pytest.raises(celloc.InputError, match="several models"):
        celloc.load_model(tmp_path)


def test_a_damaged_graph_is_refused(tmp_path):
    with safetensors.safe_open(SHIPPED_MODEL, "pt") as file:
        metadata = file.metadata()
    tensors = safetensors.torch.load_file(SHIPPED_MODEL)
    tensors["onnx/depth"] = tensors["onnx/depth"][:500].clone()
    safetensors.torch.save_file(tensors, tmp_path / "bad.safetensors", metadata)
    with pytest.raises(celloc.InputError, match="do not fit fast"):
        celloc.load_model(tmp_path / "bad.safetensors")


def is_int8(path):
    graphs = read_model_file(path).graphs.values()
    return all("QuantizeLinear" in {node.op_type for node in onnx.load_from_string(each).graph.node} for each in graphs)


def test_the_shipped_model_runs_in_int8_and_finds_the_pose_of_its_float_network(recording):
    assert is_int8(SHIPPED_MODEL)
    integer, exact = first_query(recording, "fast"), first_query(recording, load_trainable())
    assert integer.trusted
    assert 0 < pose_distance(integer.T_map_camera, exact.T_map_camera)[0] < exact.sigma_m


def test_int8_lasts_while_the_weights_do(tmp_path):
    method, path = load_trainable(), tmp_path / "model.safetensors"
    method.judge = replace(method.judge, sigma_scale=2.0)
    save_model(method, path)
    assert is_int8(path)
    with torch.no_grad():
        next(method.parameters()).mul_(10)
    save_model(method, path)
    assert_close(outputs(celloc.load_model(path), method), outputs(method, method), atol=1e-2)


@pytest.mark.parametrize(("outlier", "survives_rounding"), [(1, True), (1e4, False)])
def test_a_network_is_saved_in_int8_unless_rounding_spoils_it(outlier, survives_rounding):
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(4, 8, 1), torch.nn.BatchNorm2d(8), torch.nn.ReLU(), torch.nn.Conv2d(8, 8, 1)]
    network = ChannelsLast(*layers).eval()
    with torch.no_grad():
        # A channel that nothing reads, whose range leaves no steps for the others.
        layers[1].weight[0] = outlier
        layers[1].bias[0] = outlier
        layers[3].weight[:, 0] = 0
    images = list(np.random.default_rng(0).normal(size=(2, 16, 16, 4)).astype(np.float32))
    graph = weightless_graph(network, images)
    assert (b"QuantizeLinear" in graph) == survives_rounding
    session = new_session(graph, {name: tensor.numpy() for name, tensor in network.state_dict().items()})
    expected = network(torch.from_numpy(images[0][None])).detach()
    np.testing.assert_allclose(session.run(None, {"image": images[0][None]})[0], expected, atol=0.03)


class ChannelsLast(torch.nn.Sequential):
    def forward(self, image):
        return super().forward(image.permute(0, 3, 1, 2))


def test_a_method_written_for_the_first_manual_still_estimates(recording):
    from celloc.methods.judge import Check, Judge
    from celloc.methods.method import Matches, Method, Solution

    class Echo(Method):
        judge = Judge((Check({"inliers": 1.0}, minimum=50, reason="too few inliers"),))
        prepare = loss = optimizer = None

        def estimate(self, events, point_map, camera, prior, rng):
            matches = Matches(np.empty((0, 3)), np.empty((0, 2)), np.empty(0), camera, depth_share=0.0)
            return Solution(prior.T_map_camera, prior.covariance, {"inliers": 0}, matches)

    assert first_query(recording, Echo(settings=None)).reason == "too few inliers"
