"""The encoders, run by PyTorch."""

import torch

from celloc.arrays import Array
from celloc.methods.fast.encoders import COARSE, FINE
from celloc.methods.fast.network import DepthEncoder, EventEncoder, folded


class TorchEncoders:
    def __init__(self, event_encoder: EventEncoder, depth_encoder: DepthEncoder) -> None:
        self._event_encoder = folded(event_encoder)
        self._depth_encoder = folded(depth_encoder)
        self._device = depth_encoder.weights.weight.device

    @torch.inference_mode()
    def events(self, image: Array) -> tuple[Array, Array]:
        coarse, fine = self._event_encoder(torch.from_numpy(image)[None].to(self._device))
        return _array(coarse), _array(fine)

    @torch.inference_mode()
    def depth(self, image: Array) -> tuple[Array, Array, Array]:
        cells, weights = self._depth_encoder(torch.from_numpy(image)[None].to(self._device))
        describe = self._depth_encoder.describe
        return _array(describe(cells, COARSE)), _array(describe(cells, FINE)), _array(weights)


def _array(batch: torch.Tensor) -> Array:
    return batch[0].contiguous().cpu().numpy()
