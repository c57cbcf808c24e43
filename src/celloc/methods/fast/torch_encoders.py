"""The network as inference sees it, in PyTorch: for GPUs, for models in training, and as the source of the export."""

import numpy as np
import torch
from torch import Tensor, nn

from celloc.arrays import Array
from celloc.methods.fast.encoders import COARSE, FINE
from celloc.methods.fast.network import DepthEncoder, EventEncoder


class EventInference(nn.Module):
    """`Encoders.events`, on a batch."""

    def __init__(self, encoder: EventEncoder) -> None:
        super().__init__()
        self.event_encoder = encoder

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        return self.event_encoder(image)


class DepthInference(nn.Module):
    """`Encoders.depth`, on a batch."""

    def __init__(self, encoder: DepthEncoder) -> None:
        super().__init__()
        self.depth_encoder = encoder

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cells, weights = self.depth_encoder(image)
        return self.depth_encoder.describe(cells, COARSE), self.depth_encoder.describe(cells, FINE), weights


class TorchEncoders:
    """Runs the modules themselves, so it always sees their current weights. They must be in evaluation mode."""

    def __init__(self, event_encoder: EventEncoder, depth_encoder: DepthEncoder) -> None:
        self._events = EventInference(event_encoder)
        self._depth = DepthInference(depth_encoder)

    def events(self, image: Array) -> tuple[Array, Array]:
        coarse, fine = _run(self._events, image)
        return coarse, fine

    def depth(self, image: Array) -> tuple[Array, Array, Array]:
        coarse, fine, weights = _run(self._depth, image)
        return coarse, fine, weights


@torch.inference_mode()
def _run(module: nn.Module, image: Array) -> list[Array]:
    batch = torch.from_numpy(image)[None].to(next(module.parameters()).device)
    return [np.ascontiguousarray(output[0].cpu().numpy()) for output in module(batch)]
