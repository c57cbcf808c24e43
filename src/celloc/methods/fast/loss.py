"""At each level: the cross entropy of each point's true landing place, and of the true pose among wrong ones."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from celloc.methods.fast.encoders import COARSE, STRIDES
from celloc.methods.fast.examples import CROP_SHIFT_PIXELS
from celloc.methods.fast.landing import gaussian_taps, log_normalizer, robust_score, sharpness
from celloc.methods.fast.network import DepthEncoder, EventEncoder
from celloc.methods.fast.refinement import LAST_SMOOTHING
from celloc.methods.trainable import Batch

_POINTS = (192, 352)
_FINE_WINDOW = 9
# At each level, a pose's log likelihood is this many times its points' mean score.
_NATS_PER_SCORE = (30, 60)
_WEIGHTS = {"coarse_point": 1.0, "coarse_pose": 0.6, "fine_point": 1.0, "fine_pose": 2.4}


class _Landings(NamedTuple):
    log_ratio: Tensor
    """(B, N): each point's log likelihood ratio at its true place."""
    scores: Tensor
    """(B, N, poses): its robust score at the place that each pose gives it."""


def matching_loss(event_encoder: EventEncoder, depth_encoder: DepthEncoder, batch: Batch) -> Batch:
    levels = event_encoder(batch["events"].float())
    cells, weights = depth_encoder(batch["depth"].float())
    losses = {}
    with torch.autocast(cells.device.type, enabled=False):
        for level, name in enumerate(("coarse", "fine")):
            features = levels[level].float()
            with torch.no_grad():
                sharp = sharpness(depth_encoder.describe(cells.float(), level), features)
                chosen = _choose(
                    weights[..., level] * sharp.square() * batch["usable"], batch["usable"], _POINTS[level]
                )
            points, usable, weight, cell = (
                values.float().take_along_dim(chosen.view(*chosen.shape, *[1] * (values.ndim - 2)), 1)
                for values in (batch["points"], batch["usable"], weights[..., level], cells)
            )
            places = (_project(batch["projections"][:, level], points) + 0.5) / STRIDES[level] - 0.5
            descriptors = depth_encoder.describe(cell, level)
            if level == COARSE:
                log_ratio, scores = _coarse_landings(descriptors, features, places, chosen)
            else:
                log_ratio, scores = _fine_landings(descriptors, features, places)
            # Only wrong poses leave the image, so leaving it must count neither for nor against them.
            inside = ((places > -0.5) & (places < places.new_tensor(features.shape[2:0:-1]) - 0.5)).all(-1)
            scores = torch.where(inside, scores, scores[..., :1])
            of_poses = (scores * (weight * usable)[..., None]).sum(1) * _NATS_PER_SCORE[level] / _POINTS[level]
            losses[f"{name}_point"] = -(log_ratio * usable).sum() / usable.sum()
            losses[f"{name}_pose"] = -of_poses.log_softmax(1)[:, 0].mean()
    return {"loss": torch.stack([_WEIGHTS[name] * value for name, value in losses.items()]).sum(), **losses}


def _choose(promise: Tensor, usable: Tensor, count: int) -> Tensor:
    """Draw cells without replacement, the promising ones more often, as inference will."""
    chance = (promise + 0.2 * promise.mean(1, keepdim=True)) * usable
    return (chance / torch.empty_like(chance).exponential_()).topk(min(count, chance.shape[1]), sorted=False).indices


def _project(matrices: Tensor, points: Tensor) -> Tensor:
    """(B, poses, 3, 4) and (B, N, 3) to (B, N, poses, 2)."""
    seen = (F.pad(points, (0, 1), value=1.0) @ matrices.flatten(1, 2).mT).unflatten(-1, (-1, 3))
    return seen[..., :2] / seen[..., 2:].clamp(min=0.1)


def _coarse_landings(descriptors: Tensor, features: Tensor, places: Tensor, chosen: Tensor) -> _Landings:
    """Against the whole image. The first of each point's places is the true one."""
    _, rows, columns, _ = features.shape
    logits = (descriptors @ features.flatten(1, 2).mT).unflatten(-1, (rows, columns))
    # The prior is the one that the crops were drawn from, so that a point's place in its image earns nothing.
    centres = torch.stack([chosen % columns, chosen // columns], -1)
    normalizer = log_normalizer(logits, centres, max(CROP_SHIFT_PIXELS) / STRIDES[COARSE])
    log_ratios = _interpolated(logits, places) - normalizer[..., None]
    return _Landings(log_ratios[..., 0], robust_score(log_ratios))


def _fine_landings(descriptors: Tensor, features: Tensor, places: Tensor) -> _Landings:
    """Against a window around the true place. Scores are smoothed as in `refine`, which would shift a lopsided peak."""
    batch, rows, columns, channels = features.shape
    truth = places[:, :, 0]
    middles = truth + 2 * torch.rand_like(truth) - 1
    corners = (middles - _FINE_WINDOW // 2).round().long().clamp(min=0)
    corners = corners.minimum(corners.new_tensor([columns, rows]) - _FINE_WINDOW)
    steps = torch.arange(_FINE_WINDOW, device=truth.device)
    first = (torch.arange(batch, device=truth.device)[:, None] * rows + corners[..., 1]) * columns + corners[..., 0]
    index = first[..., None] + (steps[:, None] * columns + steps).flatten()
    windows = features.reshape(-1, channels).index_select(0, index.flatten()).view(*index.shape, channels)
    logits = (descriptors[:, :, None] * windows).sum(-1).view(batch, -1, _FINE_WINDOW, _FINE_WINDOW)
    log_ratios = logits - log_normalizer(logits, middles - corners, _FINE_WINDOW / 3)[..., None, None]

    places = places - corners[:, :, None]
    across, down = gaussian_taps(places, LAST_SMOOTHING, _FINE_WINDOW).unbind(-2)
    scores = ((down @ robust_score(log_ratios)) * across).sum(-1)
    return _Landings(_interpolated(log_ratios, places[:, :, :1])[..., 0], scores)


def _interpolated(images: Tensor, places: Tensor) -> Tensor:
    """(B, N, rows, columns) at (B, N, poses, 2), as (B, N, poses)."""
    grid = places / (places.new_tensor(images.shape[:1:-1]) - 1) * 2 - 1
    found = F.grid_sample(images.flatten(0, 1)[:, None], grid.flatten(0, 1)[:, None], "bilinear", "border", True)
    return found.view(places.shape[:3])
