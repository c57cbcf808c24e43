"""Muon for the convolutions and Adam for the rest. PyTorch's own Muon takes no convolutions and needs bfloat16."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _SQUARE_MOMENTUM = 0.93, 0.98
_WEIGHT_DECAY = 0.04


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(parameters, {"lr": learning_rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in (each for each in group["params"] if each.grad is not None):
                state, gradient = self.state[parameter], parameter.grad
                mean = state.setdefault("mean", torch.zeros_like(parameter)).lerp_(gradient, 1 - _MOMENTUM)
                if parameter.ndim > 1 and min(parameter.shape[:2]) >= 16:
                    update = _orthogonalized(gradient.lerp(mean, _MOMENTUM))
                    parameter.mul_(1 - group["lr"] * _WEIGHT_DECAY)
                else:
                    square = state.setdefault("square", gradient.square())
                    update = mean / square.lerp_(gradient.square(), 1 - _SQUARE_MOMENTUM).sqrt().add_(1e-8)
                parameter.sub_(update, alpha=group["lr"])


def _orthogonalized(update: Tensor) -> Tensor:
    """Newton-Schulz steps bring all singular values near 1; the result has the size of a typical Adam update."""
    matrix = update.flatten(1)
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix.reshape(update.shape) * (0.2 * max(matrix.shape) ** 0.5)
