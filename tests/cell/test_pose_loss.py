import math

import pytest
import torch

from celloc.methods.cell.pose_loss import log_partition, pose_loss
from celloc.methods.cell.pose_solver import Correspondences, levenberg_marquardt, stepped

INTRINSICS = torch.tensor([[500.0, 450.0, 0.0, 0.0]], dtype=torch.float64)


def cloud(count=64):
    depth = 2 + 8 * torch.rand(1, count, 1, dtype=torch.float64)
    return torch.cat([(torch.rand(1, count, 2) - 0.5) * depth, depth], dim=-1)


def seen(points, noise=1.0):
    pixels = points[..., :2] / points[..., 2:] * INTRINSICS[:, :2]
    return Correspondences(points, pixels + noise * torch.randn_like(pixels), INTRINSICS)


def test_the_solver_finds_the_pose_from_afar():
    matches = seen(cloud(), noise=0)
    start = stepped(matches.identity(), torch.tensor([[0.2, -0.1, 0.2, 0.04, -0.05, 0.03]], dtype=torch.float64))
    solved = levenberg_marquardt(matches, torch.ones(1, 64), start)
    torch.testing.assert_close(solved, matches.identity(), atol=1e-5, rtol=0)


def test_the_log_partition_agrees_with_its_laplace_approximation():
    matches, weights = seen(cloud()), 0.5 + torch.rand(1, 64, dtype=torch.float64)
    solved = levenberg_marquardt(matches, weights, matches.identity())

    def cost(step):
        return matches.total_cost(stepped(solved, step[None]), weights)[0]

    zero = torch.zeros(6, dtype=torch.float64)
    laplace = -cost(zero) + 3 * math.log(2 * math.pi) - torch.autograd.functional.hessian(cost, zero).logdet() / 2
    assert log_partition(matches, weights, solved).item() == pytest.approx(laplace.item(), abs=0.15)


@pytest.mark.parametrize("term", ["probabilistic", "regression"])
@pytest.mark.parametrize("gamma_scales", ["sharpness", "log_partition"])
def test_the_gradient_agrees_with_finite_differences(term, gamma_scales):
    matches, logits = seen(cloud(32)), torch.randn(1, 32, dtype=torch.float64) / 2

    def loss(at):
        torch.manual_seed(1)
        return getattr(pose_loss(matches, at, 1.5, gamma_scales, samples=8192), term)[0]

    (gradient,) = torch.autograd.grad(loss(logits.requires_grad_()), logits)
    for direction in (gradient / gradient.norm(), torch.randn_like(logits) / 32**0.5):
        difference = (loss(logits + 1e-4 * direction) - loss(logits - 1e-4 * direction)) / 2e-4
        assert abs(difference - (gradient * direction).sum()) < 0.05 * gradient.norm()


@pytest.mark.parametrize("spread", [(1, 1, 0), (1, 0, 0), (0, 0, 1), (0, 0, 0)], ids=["plane", "line", "ray", "point"])
@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_the_loss_stays_finite_on_degenerate_points(spread, noise):
    points = torch.tensor([0, 0, 5.0]) + torch.tensor(spread) * torch.randn(1, 64, 3, dtype=torch.float64)
    logits = torch.randn(1, 64, requires_grad=True)
    terms = pose_loss(seen(points, noise), logits, 1.5, "sharpness")
    total = terms.probabilistic + terms.regression
    assert total.isfinite().all() and torch.autograd.grad(total.sum(), logits)[0].isfinite().all()


def learned_outlier_weight(gamma_scales):
    """Relative to the other points', after training one logit that all the planted outliers share."""
    logit = torch.zeros((), requires_grad=True)
    optimizer = torch.optim.Adam([logit], 0.1)
    for _ in range(20):
        outlier = torch.rand(1, 128) < 0.2
        terms = pose_loss(seen(cloud(128), 1 + 15 * outlier[..., None]), logit * outlier, 1.5, gamma_scales)
        optimizer.zero_grad()
        (terms.probabilistic + 20 * terms.regression).sum().backward()
        optimizer.step()
    return logit.exp().item()


def test_training_lowers_the_weight_of_planted_outliers():
    assert learned_outlier_weight("sharpness") < 0.4


def test_equation_5_to_the_letter_raises_it():
    """This is why that form is not the default."""
    assert learned_outlier_weight("log_partition") > 2
