"""The probabilistic pose loss (Eqs. 3 to 5), which teaches the weights of correspondences and nothing else."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from celloc.methods.cell.pose_solver import Correspondences, levenberg_marquardt, newton_step, stepped
from celloc.methods.cell.settings import GammaScales

_ROUNDS = 4
_FREEDOM = 3
_SMOOTH_METRES = 0.05
_MAX_REGRESSION = 5.0


class PoseTerms(NamedTuple):
    """One value for each frame."""

    probabilistic: Tensor
    """Eq. 5 over the number of correspondences. It can be negative, as L_pred is the log of a volume."""
    regression: Tensor
    error_metres: Tensor


def pose_loss(
    matches: Correspondences, logits: Tensor, gamma: float, gamma_scales: GammaScales, samples: int = 512
) -> PoseTerms:
    """The points are given in the true camera, so the true pose is the identity. `logits` is (B, M)."""
    count = logits.shape[1]
    weights = count * logits.double().softmax(dim=1)
    solved = levenberg_marquardt(matches, weights, matches.identity())
    target = matches.total_cost(matches.identity(), weights)
    partition = log_partition(matches, weights, solved, samples)
    loss = target + gamma * partition
    if gamma_scales == "sharpness":
        # L_pred is the log of the distribution's volume less the least cost. Scaled by gamma above 1, that second part
        # outweighs L_tgt and pays for weight on outliers; this leaves it at a factor of 1.
        loss = loss + (gamma - 1) * matches.total_cost(solved, weights)

    # At the optimum this step is zero, but its derivative tells how the weights move the pose.
    pose = stepped(solved, newton_step(*matches.normal_equations(solved, weights)))
    metres = pose[:, :3, 3].norm(dim=-1)
    shift = functional.smooth_l1_loss(metres, torch.zeros_like(metres), reduction="none", beta=_SMOOTH_METRES)
    turn = (3 - pose[:, :3, :3].diagonal(dim1=1, dim2=2).sum(dim=-1)) / 2  # 2 (1 - (q . q_true)^2)
    return PoseTerms(loss / count, shift.clamp(max=_MAX_REGRESSION) + turn, metres.detach())


def log_partition(matches: Correspondences, weights: Tensor, solved: Tensor, samples: int = 512) -> Tensor:
    """Eq. 4, over metres and radians, by adaptive multiple importance sampling around the solved pose."""
    costs, log_volumes = _draw(matches, weights.detach(), solved, samples // _ROUNDS)
    return (log_volumes - (costs @ weights[..., None])[..., 0]).logsumexp(dim=1)


@torch.no_grad()
def _draw(matches: Correspondences, weights: Tensor, solved: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The (B, S, M) costs of sampled poses, and the (B, S) log of the volume that each stands for."""
    laplace = torch.linalg.inv_ex(matches.normal_equations(solved, weights)[0]).inverse
    proposals = [_StudentT(torch.zeros_like(laplace[:, 0]), laplace)]
    drawn = []
    costs = []
    totals = []
    while True:
        drawn.append(proposals[-1].sample(count))
        costs.append(matches.costs(stepped(solved[:, None], drawn[-1])))
        totals.append((costs[-1] @ weights[..., None])[..., 0])
        steps = torch.cat(drawn, dim=1)
        mixture = torch.stack([proposal.log_density(steps) for proposal in proposals]).logsumexp(dim=0)
        log_volumes = _log_rotation_measure(steps[..., 3:]) - mixture - math.log(count)
        if len(proposals) == _ROUNDS:
            return torch.cat(costs, dim=1), log_volumes
        shares = (log_volumes - torch.cat(totals, dim=1)).softmax(dim=1)[..., None]
        mean = (shares * steps).sum(dim=1)
        centred = steps - mean[:, None]
        # The Laplace part keeps the covariance of full rank when a few samples hold all the weight.
        proposals.append(_StudentT(mean, 0.8 * (shares * centred).mT @ centred + 0.2 * laplace))


def _log_rotation_measure(turns: Tensor) -> Tensor:
    """The uniform measure on rotations, as a density over rotation vectors; beyond half a turn they repeat."""
    angle = turns.norm(dim=-1)
    return torch.where(angle < torch.pi, 2 * torch.sinc(angle / (2 * torch.pi)).log(), -torch.inf)


class _StudentT:
    """A batch of heavy-tailed distributions over steps; shift and turn are drawn together, as they trade off."""

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        self._mean = mean[:, None]
        self._root = torch.linalg.cholesky_ex(scale).L

    def sample(self, count: int) -> Tensor:
        normal = torch.randn(len(self._mean), count, 6 + _FREEDOM, dtype=self._mean.dtype, device=self._mean.device)
        spread = normal[..., 6:].square().mean(dim=-1, keepdim=True).rsqrt()
        return self._mean + spread * normal[..., :6] @ self._root.mT

    def log_density(self, steps: Tensor) -> Tensor:
        white = torch.linalg.solve_triangular(self._root, (steps - self._mean).mT, upper=False)
        power = (_FREEDOM + 6) / 2
        constant = math.lgamma(power) - math.lgamma(_FREEDOM / 2) - 3 * math.log(_FREEDOM * math.pi)
        log_scale = self._root.diagonal(dim1=1, dim2=2).log().sum(dim=-1, keepdim=True)
        return constant - log_scale - power * (white.square().sum(dim=1) / _FREEDOM).log1p()
