"""How a point's landing place is scored, in PyTorch for the loss. `cost_volume` does the same for inference."""

import torch
from torch import Tensor
from torch.nn import functional as F


def gaussian_taps(centres: Tensor, spread: float, cells: int) -> Tensor:
    """(..., cells) weights that sum to 1, around each of (...) centres."""
    offsets = torch.arange(cells, device=centres.device) - centres[..., None]
    # On a CPU, softmax over so short an axis takes several times as long.
    bells = (offsets / spread).square_().mul_(-0.5).clamp_(min=-20).exp_()
    return bells.div_(bells.sum(-1, keepdim=True))


def log_normalizer(logits: Tensor, centres: Tensor, spread: float) -> Tensor:
    """Subtracted from (..., rows, columns) logits, it leaves log likelihood ratios against a Gaussian prior.

    The prior's (..., 2) centres, as x and y, and its spread are in cells.
    """
    across = gaussian_taps(centres[..., 0], spread, logits.shape[-1])
    down = gaussian_taps(centres[..., 1], spread, logits.shape[-2])
    largest = logits.detach().amax((-2, -1))
    odds = (logits - largest[..., None, None]).exp_()
    return ((odds * across[..., None, :]).sum(-1) * down).sum(-1).log() + largest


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
