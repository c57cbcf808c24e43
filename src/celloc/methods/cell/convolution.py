"""Convolutions that keep the image's size. Wide ones run by Winograd's algorithm when a CPU does inference.

That algorithm multiplies polynomials by their values at a few points: 8 products give 4 outputs of a 1x5 kernel, in
place of 20, and 36 give 4x4 outputs of a 3x3 kernel, in place of 144. The result is the same but for rounding.
PyTorch has no such kernel for the CPU: with its own, the full network takes 9.4 s of one core at 512x288, not 6.0 s.
"""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Convolution = Callable[..., Tensor]
"""Takes one or more (B, C, H, W) tensors, which are joined along C."""

# By kernel length. Pairs of opposite, nearly reciprocal points round least.
_POINTS = {1: (), 3: (0, 0.625, -0.625, 1.5, -1.5), 5: (0, 1, -1, 0.5, -0.5, 2, -2)}
# Narrower layers are bound by memory, and the transforms cost more than they save.
_MIN_CHANNELS = 64
_BAND_TILES_PER_OUTPUT = 2


class Conv(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, kernel: int | tuple[int, int] = 1, stride: int = 1) -> None:
        rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
        super().__init__(inputs, outputs, (rows, columns), stride, (rows // 2, columns // 2))

    def forward(self, input: Tensor) -> Tensor:
        if self.kernel_size == (1, 1):
            # With a stride of its own, oneDNN's bfloat16 backward pass corrupts the heap at some channel counts.
            return functional.conv2d(input[:, :, :: self.stride[0], :: self.stride[1]], self.weight, self.bias)
        # On a small image, making the weights ready would cost more than one use of them saves.
        if self.stride != (1, 1) or input[:, 0].numel() < 2 * self.out_channels:
            return super().forward(input)
        return self.prepared()(input)

    def prepared(self) -> Convolution:
        """This layer with its weights made ready, for a caller that applies it many times."""
        return convolution(self.weight, self.bias)


def convolution(weight: Tensor, bias: Tensor | None = None) -> Convolution:
    outputs, inputs, *kernel = weight.shape
    cpu_inference = weight.is_cpu and not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
    if cpu_inference and min(inputs, outputs) >= _MIN_CHANNELS and max(kernel) in (3, 5):
        return _Winograd(weight, bias)
    return partial(_direct, weight.contiguous(memory_format=torch.channels_last), bias)


def _direct(weight: Tensor, bias: Tensor | None, *parts: Tensor) -> Tensor:
    joined = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
    return functional.conv2d(joined, weight, bias, padding=(weight.shape[2] // 2, weight.shape[3] // 2))


class _Winograd:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.outputs, self.inputs, *self.kernel = weight.shape
        self.tile = [len(_POINTS[length]) + 2 - length for length in self.kernel]
        self.from_pixels, from_weights, self.to_pixels = (
            torch.from_numpy(np.kron(*pair)).to(weight) for pair in zip(*map(_transforms, self.kernel), strict=True)
        )
        taps = weight.reshape(self.outputs * self.inputs, -1).T
        self.weights = (from_weights @ taps).view(-1, self.outputs, self.inputs).mT
        self.bias = weight.new_zeros(self.outputs) if bias is None else bias

    def __call__(self, *parts: Tensor) -> Tensor:
        batch, _, height, width = parts[0].shape
        (tile_y, tile_x) = self.tile
        (kernel_y, kernel_x) = self.kernel
        rows, columns = math.ceil(height / tile_y), math.ceil(width / tile_x)
        padded = parts[0].new_zeros(batch, rows * tile_y + kernel_y - 1, columns * tile_x + kernel_x - 1, self.inputs)
        inside = padded[:, kernel_y // 2 :, kernel_x // 2 :][:, :height, :width]
        for target, part in zip(inside.split([part.shape[1] for part in parts], dim=3), parts, strict=True):
            target.copy_(part.permute(0, 2, 3, 1))

        patches = padded.unfold(1, tile_y + kernel_y - 1, tile_y).unfold(2, tile_x + kernel_x - 1, tile_x)
        image = padded.new_empty(batch, rows, tile_y, columns, tile_x, self.outputs)
        # Bands stay in the cache, yet hold enough tiles to pay for reading the weights.
        bands = max(1, batch * rows * columns // (_BAND_TILES_PER_OUTPUT * self.outputs))
        for source, target in zip(patches.chunk(bands, dim=1), image.chunk(bands, dim=1), strict=True):
            values = self.from_pixels @ source.permute(4, 5, 0, 1, 2, 3).reshape(len(self.weights), -1)
            products = values.view(len(self.weights), -1, self.inputs) @ self.weights
            tiles = (self.to_pixels @ products.flatten(1)).view(tile_y, tile_x, *source.shape[:3], -1)
            torch.add(tiles.permute(2, 3, 0, 4, 1, 5), self.bias, out=target)
        return image.view(batch, rows * tile_y, columns * tile_x, -1)[:, :height, :width].permute(0, 3, 1, 2)


@cache
def _transforms(length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along one axis: the matrices from pixels to values, from weights to values, and from products to pixels."""
    points = np.array(_POINTS[length], float)
    size = len(points) + 1

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(evaluation(size)).T, evaluation(length), evaluation(size + 1 - length).T
