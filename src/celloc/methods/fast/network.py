"""Two small U-shaped encoders, whose dot products say where in the events a piece of the map lands."""

from torch import Tensor, nn
from torch.nn import functional as F

from celloc.events.time_surface import SURFACE_CHANNELS
from celloc.methods.fast.depth_input import depth_channels
from celloc.methods.fast.encoders import STRIDES
from celloc.methods.fast.settings import FastSettings


def _convolution(inputs: int, outputs: int, halve: bool = False, activate: bool = True) -> nn.Sequential:
    # An even kernel keeps a halved image centred on the pixels that it stands for.
    convolution = nn.Conv2d(inputs, outputs, 4 if halve else 3, 2 if halve else 1, 1, bias=False)
    layers = nn.Sequential(convolution, nn.BatchNorm2d(outputs))
    return layers.append(nn.ReLU(inplace=True)) if activate else layers


def _residual(channels: int) -> nn.Sequential:
    return nn.Sequential(_convolution(channels, channels), _convolution(channels, channels, activate=False))


def _doubled(image: Tensor) -> Tensor:
    return F.interpolate(image, scale_factor=2.0, mode="bilinear")


class _Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, blocks: int) -> None:
        super().__init__()
        self.halve = _convolution(inputs, outputs, halve=True)
        self.residual = _residual(outputs)
        self.further = nn.ModuleList(_residual(outputs) for _ in range(blocks - 1))
        # They start as the identity, so that a model can be deepened without losing what it knows.
        for block in self.further:
            nn.init.zeros_(block.get_parameter("1.1.weight"))

    def forward(self, image: Tensor) -> Tensor:
        image = self.halve(image)
        for block in (self.residual, *self.further):
            image = block(image).add_(image).relu_()
        return image


class _Trunk(nn.Module):
    def __init__(self, inputs: int, settings: FastSettings, outputs: int) -> None:
        super().__init__()
        at_2, at_4, at_8, at_16 = settings.channels
        self.stem = _convolution(inputs, at_2, halve=True)
        self.to_4 = _Stage(at_2, at_4, settings.blocks[0])
        self.to_8 = _Stage(at_4, at_8, settings.blocks[1])
        self.to_16 = _Stage(at_8, at_16, settings.blocks[2])
        self.from_16 = nn.Conv2d(at_16, at_8, 1)
        self.from_8 = nn.Sequential(_convolution(at_8, at_8), nn.Conv2d(at_8, at_4, 1))
        self.merge = _convolution(at_4, outputs)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The first features at stride 2, and the last at stride 4."""
        at_2 = self.stem(image)
        at_4 = self.to_4(at_2)
        at_8 = self.to_8(at_4)
        at_8 = _doubled(self.from_16(self.to_16(at_8))).add_(at_8)
        return at_2, self.merge(_doubled(self.from_8(at_8)).add_(at_4))


class EventEncoder(nn.Module):
    def __init__(self, settings: FastSettings) -> None:
        super().__init__()
        fine, coarse = settings.channels[:2]
        self.trunk = _Trunk(2 * SURFACE_CHANNELS, settings, coarse)
        self.coarse = nn.Conv2d(coarse, coarse, 1)
        self.context = nn.Conv2d(coarse, fine, 1)
        self.fine = nn.Conv2d(fine, fine, 3, padding=1)

    def forward(self, events: Tensor) -> tuple[Tensor, Tensor]:
        """(B, H, W, 6), with sides that 16 divides, to (B, H/4, W/4, 32) and (B, H/2, W/2, 16)."""
        at_2, at_4 = self.trunk(events.permute(0, 3, 1, 2))
        fine = self.fine(_doubled(self.context(at_4)).add_(at_2).relu_())
        return self.coarse(at_4).permute(0, 2, 3, 1), fine.permute(0, 2, 3, 1)


class DepthEncoder(nn.Module):
    def __init__(self, settings: FastSettings) -> None:
        super().__init__()
        fine, coarse = settings.channels[:2]
        self.trunk = _Trunk(depth_channels(settings.surfaces), settings, coarse + fine)
        self.weights = nn.Linear(coarse + fine, len(STRIDES))
        self.descriptors = nn.ModuleList(nn.Linear(coarse + fine, size) for size in (coarse, fine))

    def forward(self, depth: Tensor) -> tuple[Tensor, Tensor]:
        """(B, H, W, channels) to the features of each 4x4 cell, (B, cells, 48), and its weight at both levels."""
        cells = self.trunk(depth.permute(0, 3, 1, 2))[1].permute(0, 2, 3, 1).flatten(1, 2)
        return cells, F.softplus(self.weights(cells))

    def describe(self, cells: Tensor, level: int) -> Tensor:
        descriptors = self.descriptors[level](cells)
        return descriptors * descriptors.shape[-1] ** -0.5
