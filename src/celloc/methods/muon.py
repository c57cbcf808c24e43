"""Muon for the convolutions and Adam for the rest. PyTorch's own Muon takes no convolutions and needs bfloat16."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.93
_SQUARE_MOMENTUM = 0.98
_WEIGHT_DECAY = 0.04
# Thinner matrices have too few directions to be worth making orthogonal.
_MIN_CHANNELS = 16
# The polynomial in the singular values, and the number of steps, of Jordan et al.'s Muon.
_LINEAR = 3.4445
_CUBIC = -4.775
_QUINTIC = 2.0315
_NEWTON_SCHULZ_STEPS = 5
_ADAM_UPDATE_RMS = 0.2


class Muon(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(parameters, {"lr": learning_rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            # Layers of one shape are stepped together: the time goes into the number of calls, not their size.
            by_shape: defaultdict[torch.Size, list[Tensor]] = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape[parameter.shape].append(parameter)
            for shape, parameters in by_shape.items():
                is_matrix = len(shape) > 1 and min(shape[:2]) >= _MIN_CHANNELS
                step = self._muon_step if is_matrix else self._adam_step
                step(parameters, [each.grad for each in parameters if each.grad is not None], group["lr"])

    def _muon_step(self, parameters: list[Tensor], gradients: list[Tensor], rate: float) -> None:
        means = self._updated_means(parameters, gradients)
        updates = _orthogonalized(torch.stack(gradients).lerp_(torch.stack(means), _MOMENTUM))
        torch._foreach_mul_(parameters, 1 - rate * _WEIGHT_DECAY)
        torch._foreach_sub_(parameters, updates.unbind(), alpha=rate)

    def _adam_step(self, parameters: list[Tensor], gradients: list[Tensor], rate: float) -> None:
        means = self._updated_means(parameters, gradients)
        latest = torch._foreach_mul(gradients, gradients)
        squares = [self.state[each].setdefault("square", first) for each, first in zip(parameters, latest, strict=True)]
        torch._foreach_lerp_(squares, latest, 1 - _SQUARE_MOMENTUM)
        torch._foreach_addcdiv_(parameters, means, torch._foreach_add(torch._foreach_sqrt(squares), 1e-8), -rate)

    def _updated_means(self, parameters: list[Tensor], gradients: list[Tensor]) -> list[Tensor]:
        for parameter in parameters:
            if "mean" not in self.state[parameter]:
                self.state[parameter]["mean"] = torch.zeros_like(parameter)
        means = [self.state[parameter]["mean"] for parameter in parameters]
        torch._foreach_lerp_(means, gradients, 1 - _MOMENTUM)
        return means


def _orthogonalized(updates: Tensor) -> Tensor:
    """Bring all singular values of each update in a stack near 1; the result has the size of an Adam update."""
    matrices = updates.flatten(2)
    tall = matrices.shape[1] > matrices.shape[2]
    if tall:
        matrices = matrices.mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=_LINEAR)
    scale = _ADAM_UPDATE_RMS * matrices.shape[2] ** 0.5
    return scale * (matrices.mT if tall else matrices).reshape(updates.shape)
