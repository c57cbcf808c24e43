"""How a point's landing place is scored, in PyTorch for the loss. `cost_volume` does the same for inference."""

import torch
from torch import Tensor
from torch.nn import functional as F


def log_normalizer(logits: Tensor, centres: Tensor, spread: Tensor) -> Tensor:
    """Subtracted from (..., rows, columns) logits, it leaves log likelihood ratios against a Gaussian prior.

    The prior's (..., 2) centres, as x and y, and its (...) spreads are in cells.
    """

    def prior(axis: int) -> Tensor:
        cells = torch.arange(logits.shape[-1 - axis], device=logits.device)
        return (-0.5 * ((cells - centres[..., axis, None]) / spread[..., None]).square()).clamp(min=-20).softmax(-1)

    largest = logits.detach().amax((-2, -1))
    odds = (logits - largest[..., None, None]).exp_()
    return ((odds * prior(0)[..., None, :]).sum(-1) * prior(1)).sum(-1).log() + largest


def robust_score(log_ratio: Tensor) -> Tensor:
    """Bounded below, so that a point with no counterpart in the events cannot veto the right pose."""
    return F.softplus(log_ratio + 1)


def sharpness(descriptors: Tensor, features: Tensor) -> Tensor:
    """How much each of (..., N, channels) descriptors' logits change over two cells of (..., h, w, channels) features.

    A point on a bare wall fits anywhere, so whatever its weight, it says nothing.
    """
    here = features[..., :-2:3, :-2:3, :]
    steps = torch.cat([features[..., 2::3, :-2:3, :] - here, features[..., :-2:3, 2::3, :] - here], -2).flatten(-3, -2)
    return (descriptors @ (steps.mT @ steps / steps.shape[-2]) * descriptors).sum(-1).clamp(min=1e-12).sqrt()
