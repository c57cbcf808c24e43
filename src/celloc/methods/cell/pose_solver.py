"""Weighted, robust PnP for a batch of frames, in float64.

A pose here is a 4x4 transform of the points. A step is six numbers: a shift, then a turn about the camera's centre.
"""

from typing import Self

import torch
from torch import Tensor

from celloc.arrays import Array
from celloc.geometry.camera import Camera
from celloc.maps.render import NEAR_METRES

_HUBER_SHARE = 0.1
# As if the pose were known to a metre and a radian: planar and collinear points then still have a covariance.
_WEAK_INFORMATION = 1.0


class Correspondences:
    """(B, M, 3) points, the (B, M, 2) pixels where they were found, and (B, 4) intrinsics: fx, fy, cx, cy.

    The Huber threshold, in pixels, is by default a tenth of the spread of each frame's pixels.
    """

    def __init__(self, points: Tensor, pixels: Tensor, intrinsics: Tensor, huber: Tensor | None = None) -> None:
        self.points = points.double()
        self.pixels = pixels.double()
        self.focal, self.centre = intrinsics.double()[:, None].chunk(2, dim=-1)
        if huber is None:
            huber = (_HUBER_SHARE * self.pixels.var(dim=1).sum(dim=-1).sqrt()).clamp(min=1e-3)
        self.huber = huber.double()

    @classmethod
    def of_frame(cls, points: Array, pixels: Array, view: Camera, huber: float) -> Self:
        """A batch of one."""
        return cls(*(torch.as_tensor(values)[None] for values in (points, pixels, view.intrinsics, huber)))

    def identity(self) -> Tensor:
        return torch.eye(4).to(self.points).expand(len(self.points), 4, 4)

    def costs(self, poses: Tensor) -> Tensor:
        """r_i of the paper: (B, S, M) Huber costs under (B, S, 4, 4) poses."""
        x, y, z = (poses[..., :3, :3] @ self.points.mT[:, None] + poses[..., :3, 3:]).unbind(dim=2)
        z = z.clamp(min=NEAR_METRES)
        focal = self.focal[:, None]
        target = (self.pixels - self.centre)[:, None]
        miss_x, miss_y = focal[..., 0] * x / z - target[..., 0], focal[..., 1] * y / z - target[..., 1]
        distance = (miss_x * miss_x + miss_y * miss_y).sqrt()
        capped = torch.minimum(distance, self.huber[:, None, None])
        return capped * (distance - capped / 2)

    def linearized(self, pose: Tensor) -> tuple[Tensor, Tensor]:
        """(B, M, 2) residuals in pixels and their (B, M, 2, 6) derivatives by a step."""
        x, y, z = (self.points @ pose[:, :3, :3].mT + pose[:, None, :3, 3]).unbind(dim=-1)
        near = 1 / z.clamp(min=NEAR_METRES)
        u, v, zero = x * near, y * near, torch.zeros_like(x)
        along_u = torch.stack([near, zero, -u * near, -u * v, 1 + u * u, -v], dim=-1)
        along_v = torch.stack([zero, near, -v * near, -1 - v * v, u * v, u], dim=-1)
        residuals = torch.stack([u, v], dim=-1) * self.focal + self.centre - self.pixels
        return residuals, torch.stack([along_u, along_v], dim=2) * self.focal[..., None]

    def normal_equations(self, pose: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, 6, 6) information and the (B, 6) gradient of the weighted cost."""
        residuals, jacobians = self.linearized(pose)
        robust = weights * (self.huber[:, None] / residuals.norm(dim=-1)).clamp(max=1)
        weighted = (robust[..., None, None] * jacobians).flatten(1, 2).mT
        information = weighted @ jacobians.flatten(1, 2) + _WEAK_INFORMATION * torch.eye(6).to(pose)
        return information, (weighted @ residuals.flatten(1)[..., None])[..., 0]

    def total_cost(self, pose: Tensor, weights: Tensor) -> Tensor:
        return (weights * self.costs(pose[:, None])[:, 0]).sum(dim=-1)


def pixel_jacobians(points: Array, view: Camera) -> Array:
    """(N, 2, 6): how a step moves these points of the camera in the image."""
    matches = Correspondences.of_frame(points, view.project(points), view, 1.0)
    return matches.linearized(matches.identity())[1][0].numpy()


def mean_information(points: Array, view: Camera, weights: Array) -> Array:
    """6x6, by a step: what one of these points in the camera tells on average, if it is found to within a pixel."""
    matches = Correspondences.of_frame(points, view.project(points), view, 1.0)
    many = 1e6  # Beside this many points, the solver's weak prior only keeps the matrix invertible.
    shares = torch.from_numpy(many * weights / weights.sum())[None]
    return matches.normal_equations(matches.identity(), shares)[0][0].numpy() / many


def stepped(pose: Tensor, step: Tensor) -> Tensor:
    """Apply (..., 6) steps to (..., 4, 4) poses."""
    shift = step[..., :3]
    turn = step[..., 3:]
    axes = torch.eye(3).to(step).expand(*turn.shape, 3)
    cross = torch.linalg.cross(axes, turn[..., None, :].expand_as(axes))
    angle = (turn.square().sum(dim=-1) + 1e-30).sqrt()[..., None, None]
    rotation = axes + torch.sinc(angle / torch.pi) * cross + torch.sinc(angle / (2 * torch.pi)) ** 2 / 2 * cross @ cross
    top = torch.cat([rotation, shift[..., None]], dim=-1) @ pose
    return torch.cat([top, pose[..., 3:, :].expand_as(top[..., :1, :])], dim=-2)


def newton_step(information: Tensor, gradient: Tensor) -> Tensor:
    # The _ex form does not raise: a diverged network gives a loss of NaN, and the training loop skips that step.
    return -torch.linalg.solve_ex(information, gradient).result


@torch.no_grad()
def levenberg_marquardt(matches: Correspondences, weights: Tensor, pose: Tensor, steps: int = 5) -> Tensor:
    """The (B, 4, 4) poses of least weighted cost near `pose`."""
    cost = matches.total_cost(pose, weights)
    damping = torch.full_like(cost, 1e-4)
    for _ in range(steps):
        information, gradient = matches.normal_equations(pose, weights)
        damped = information + torch.diag_embed(damping[:, None] * information.diagonal(dim1=1, dim2=2))
        trial = stepped(pose, newton_step(damped, gradient))
        trial_cost = matches.total_cost(trial, weights)
        better = trial_cost < cost
        pose = torch.where(better[:, None, None], trial, pose)
        cost = torch.where(better, trial_cost, cost)
        damping = torch.where(better, damping / 10, damping * 30)
    return pose
