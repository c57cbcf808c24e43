from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torch.utils.data import default_collate

from celloc import InputError, Localizer, load_model
from celloc.geometry.poses import pose_distance
from celloc.methods.cell.convolution import convolution
from celloc.methods.cell.losses import edge_loss, flow_error_loss, matching_loss, objective
from celloc.methods.cell.method import Cell
from celloc.methods.cell.network import Output
from celloc.methods.cell.settings import Inference, Recipe, Training, preset
from celloc.methods.checkpoint import save_model


def small(name="cell", **training):
    training = Training(**{"iterations": 3, "augment": False, "warm_up_steps": 0} | training)
    settings = preset(name, Recipe(crop=(80, 64), ceiling=15), width=0.125)
    return Cell(replace(settings, training=training, inference=Inference(3, threshold=3, refinement="off")))


def batch_of(model, samples):
    return default_collate([model.prepare(sample, np.random.default_rng(0)) for sample in samples])


@pytest.mark.parametrize(("name", "count"), [("evloc", 6_308_704), ("lear", 27_766_239), ("cell", 27_996_128)])
def test_the_presets_have_the_published_sizes(name, count):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in Cell(preset(name)).parameters()) == count


@given(st.sampled_from([(3, 3), (1, 5), (5, 1)]), st.integers(1, 2), st.integers(1, 50), st.integers(1, 50))
def test_the_inference_convolution_equals_the_plain_one(kernel, batch, height, width):
    weight, bias, image = torch.randn(64, 70, *kernel) / 20, torch.randn(64), torch.randn(batch, 70, height, width)
    with torch.no_grad():
        fast = convolution(weight, bias)(*image.split(40, dim=1))
    torch.testing.assert_close(fast, functional.conv2d(image, weight, bias, padding="same"), atol=2e-4, rtol=0)


def test_examples_hold_no_float64_which_some_gpus_lack(samples):
    example = small(augment=True).prepare(samples[0], np.random.default_rng(0))
    assert torch.float64 not in {tensor.dtype for tensor in example.values()}


@pytest.mark.parametrize("size", [(64, 64), (72, 136)])
def test_the_smallest_and_odd_feature_maps_work(size):
    output = small().network(torch.rand(1, 1, *size), torch.rand(1, 2, *size), 2)
    for image in (*output.flows, *output.edges, output.confidence_logits):
        assert image.shape[-2:] == size and image.isfinite().all()


@pytest.mark.parametrize("size", [(56, 64), (100, 64), (8, 8)])
def test_other_sizes_are_refused(size):
    with pytest.raises(InputError, match="multiples of 8"):
        Recipe(crop=size)
    with pytest.raises(InputError, match="multiples of 8"):
        small().network(torch.rand(1, 1, *size), torch.rand(1, 2, *size), 2)


def test_a_misspelt_choice_is_refused():
    with pytest.raises(InputError, match="refinement is 'bth'. Use one of off, uniform"):
        Inference(refinement="bth")


def test_the_flow_loss_is_the_confidence_weighted_mean_over_the_sequence():
    batch = {"flow": torch.zeros(1, 2, 1, 3), "valid": torch.tensor([[[True, True, False]]])}
    flow, confidence = torch.tensor([[[[3.0, 0, 99]], [[4, 0, 99]]]]), torch.tensor([[[3.0, 1, 1]]])
    output, settings = (
        Output([2 * flow, flow], [], confidence.expm1().log(), torch.empty(0)),
        Training(supervision="flow_error"),
    )
    assert objective(output, batch, settings, 0)["flow"] == pytest.approx((0.8 * 2 + 1) * 5 * 3 / 4)
    plain = replace(settings, weight_flow_by_confidence=False)
    assert objective(output, batch, plain, 0)["flow"] == pytest.approx((0.8 * 2 + 1) * 5 / 2)


def test_the_edge_loss_is_a_weighted_two_class_cross_entropy():
    probability, is_edge = torch.rand(2, 9, 9), torch.rand(2, 9, 9) < 0.2
    other = 1 - is_edge.float().mean()
    weights = torch.stack([other, other / (1 - other)])
    expected = functional.cross_entropy(torch.stack([1 - probability, probability], dim=1), is_edge.long(), weights)
    assert edge_loss(probability, is_edge).item() == pytest.approx(expected.item(), rel=1e-5)
    assert all(edge_loss(probability, torch.full_like(is_edge, value)).isfinite() for value in (False, True))


def test_the_matching_loss_reads_the_similarity_where_the_flow_lands():
    flow, valid = torch.zeros(1, 2, 16, 24), torch.zeros(1, 16, 24, dtype=torch.bool)
    valid[0, :4, :8], flow[0, 0, :4, :8], flow[0, 1, :4, :8] = True, 16, 8
    similarity = torch.randn(6, 1, 2, 3)
    expected = functional.cross_entropy(similarity[0].flatten(), torch.tensor(5))
    assert matching_loss(similarity, flow, valid).item() == pytest.approx(expected.item(), rel=1e-4)


def test_the_flow_error_loss_is_least_at_eta_over_the_clamped_error():
    errors = torch.tensor([[[1.0, 5, 50]]])
    logits = (0.5 / (errors / 10).tanh()).expm1().log().requires_grad_()
    flow_error_loss(logits, errors, errors > 0, tau=10, eta=0.5).backward()
    assert logits.grad.abs().max() < 1e-6


@pytest.mark.parametrize("supervision", ["pose", "flow_error"])
def test_the_confidence_loss_moves_only_the_head_and_the_others_never_do(samples, supervision):
    model = small(supervision=supervision)
    terms, named = model.loss(batch_of(model, samples[:2]), 0), dict(model.named_parameters())

    def reached(loss):
        gradients = torch.autograd.grad(loss, list(named.values()), retain_graph=True, allow_unused=True)
        return {name for name, gradient in zip(named, gradients, strict=True) if gradient is not None}

    head = {name for name in named if name.startswith("network.head.")}
    assert head and reached(terms["confidence"]) == head
    assert reached(terms["flow"] + terms["edges"]) == set(named) - head


@pytest.mark.parametrize("name", ["evloc", "lear", "cell"])
def test_every_preset_trains_in_mixed_precision(samples, name):
    model = small(name, iterations=1)
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.loss(batch_of(model, samples[:1]), 0)["loss"]
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("recipe", [{}, {"optimizer": "muon", "matching_weight": 5.0}])
def test_a_small_network_overfits_and_its_checkpoint_localizes(samples, tmp_path, recipe):
    model, steps = small(learning_rate=3e-3, **recipe), 70
    batch, (optimizer, schedule), errors = batch_of(model, samples[:2]), model.optimizer(steps), []
    for step in range(steps):
        terms = model.loss(batch, step)
        optimizer.zero_grad()
        terms["loss"].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        errors.append(terms["epe"].item())
    assert errors[-1] < errors[0] / 5

    save_model(model, tmp_path / "small.safetensors")
    for sample in samples[:2]:
        localizer = Localizer(sample.point_map, sample.camera, load_model(tmp_path / "small.safetensors"))
        found = localizer.localize(sample.events, sample.T_map_guess).T_map_camera
        before, after = (np.array(pose_distance(sample.T_map_camera, pose)) for pose in (sample.T_map_guess, found))
        assert (after < before / 2).all()
