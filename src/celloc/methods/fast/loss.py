"""At each level: the cross entropy of each point's true landing place, and of the true pose among wrong ones."""

import torch
from torch import Tensor
from torch.nn import functional as F

from celloc.methods.fast.encoders import COARSE, STRIDES
from celloc.methods.fast.examples import CROP_SHIFT_PIXELS
from celloc.methods.fast.landing import log_normalizer, robust_score, sharpness
from celloc.methods.fast.network import DepthEncoder, EventEncoder
from celloc.methods.trainable import Batch

_POINTS = (192, 352)
_FINE_WINDOW = 9
_POSE_WEIGHT = 0.6
_TOTAL_WEIGHT = 30


def matching_loss(event_encoder: EventEncoder, depth_encoder: DepthEncoder, batch: Batch) -> Batch:
    features = event_encoder(batch["events"].float())
    cells, weights = depth_encoder(batch["depth"].float())
    losses = {}
    with torch.autocast(cells.device.type, enabled=False):
        for level, name in enumerate(("coarse", "fine")):
            with torch.no_grad():
                sharp = sharpness(depth_encoder.describe(cells.float(), level), features[level].float())
                chosen = _choose(
                    weights[..., level] * sharp.square() * batch["usable"], batch["usable"], _POINTS[level]
                )
            points, usable, weight, cell = (
                values.float().take_along_dim(chosen.view(*chosen.shape, *[1] * (values.ndim - 2)), 1)
                for values in (batch["points"], batch["usable"], weights[..., level], cells)
            )
            places = (_project(batch["projections"][:, level], points) + 0.5) / STRIDES[level] - 0.5
            log_ratio = _log_ratios(depth_encoder.describe(cell, level), features[level].float(), chosen, places, level)
            scores = (robust_score(log_ratio) * (weight * usable)[..., None]).sum(1) * _TOTAL_WEIGHT / _POINTS[level]
            losses[f"{name}_point"] = -(log_ratio[..., 0] * usable).sum() / usable.sum()
            losses[f"{name}_pose"] = -scores.log_softmax(1)[:, 0].mean()
    terms = [value * (_POSE_WEIGHT if name.endswith("pose") else 1) for name, value in losses.items()]
    return {"loss": torch.stack(terms).sum(), **losses}


def _choose(promise: Tensor, usable: Tensor, count: int) -> Tensor:
    """Draw cells without replacement, the promising ones more often, as inference will."""
    chance = (promise + 0.2 * promise.mean(1, keepdim=True)) * usable
    return (chance / torch.empty_like(chance).exponential_()).topk(min(count, chance.shape[1]), sorted=False).indices


def _project(matrices: Tensor, points: Tensor) -> Tensor:
    """(B, poses, 3, 4) and (B, N, 3) to (B, N, poses, 2)."""
    seen = (F.pad(points, (0, 1), value=1.0) @ matrices.flatten(1, 2).mT).unflatten(-1, (-1, 3))
    return seen[..., :2] / seen[..., 2:].clamp(min=0.1)


def _log_ratios(descriptors: Tensor, features: Tensor, chosen: Tensor, places: Tensor, level: int) -> Tensor:
    """(B, N, poses): each point's log likelihood ratio at its places, the first of which is the true one."""
    batch, rows, columns, channels = features.shape
    truth = places[:, :, 0]
    inside = ((places > -0.5) & (places < places.new_tensor([columns, rows]) - 0.5)).all(-1)
    if level == COARSE:
        logits = (descriptors @ features.flatten(1, 2).mT).unflatten(-1, (rows, columns))
        # The prior is the one that the crops were drawn from, so that a point's place in its image earns nothing.
        spread = torch.full_like(truth[..., 0], max(CROP_SHIFT_PIXELS) / STRIDES[COARSE])
        centres = torch.stack([chosen % columns, chosen // columns], -1)
    else:
        spread = torch.full_like(truth[..., 0], _FINE_WINDOW / 3)
        middles = truth + 2 * torch.rand_like(truth) - 1
        corners = (middles - _FINE_WINDOW // 2).round().long().clamp(min=0)
        corners = corners.minimum(corners.new_tensor([columns, rows]) - _FINE_WINDOW)
        steps = torch.arange(_FINE_WINDOW, device=truth.device)
        first = (torch.arange(batch, device=truth.device)[:, None] * rows + corners[..., 1]) * columns + corners[..., 0]
        index = first[..., None] + (steps[:, None] * columns + steps).flatten()
        windows = features.reshape(-1, channels).index_select(0, index.flatten()).view(*index.shape, channels)
        logits = (descriptors[:, :, None] @ windows.mT).view(batch, -1, _FINE_WINDOW, _FINE_WINDOW)
        places = places - corners[:, :, None]
        centres = middles - corners
    grid = places / (places.new_tensor(logits.shape[:1:-1]) - 1) * 2 - 1
    found = F.grid_sample(logits.flatten(0, 1)[:, None], grid.flatten(0, 1)[:, None], "bilinear", "border", True)
    found = found.view(places.shape[:3])
    # Only wrong poses leave the image, so leaving it must count neither for nor against them.
    return torch.where(inside, found, found[..., :1]) - log_normalizer(logits, centres, spread)[..., None]
