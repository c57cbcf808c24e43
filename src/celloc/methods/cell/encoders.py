"""From the two images to features at an eighth of their size."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from celloc.methods.cell.convolution import Conv
from celloc.methods.cell.settings import Architecture

Norm = Callable[[int], nn.Module]


class Features(NamedTuple):
    depth: Tensor
    events: Tensor
    """Before the event encoder's last layer, with a channel of ones: half the channels, and the same information."""
    event_layer: Tensor
    """That layer as a matrix, with its bias as the last column. Whatever reads `events` folds it into its weights."""
    context: Tensor
    edge_stages: list[Tensor]
    """The edge encoder's features at scales 1 to 1/16; empty without the edge branch."""


class _InstanceNorm(nn.Module):
    """InstanceNorm2d leaves the channels-last layout, and in that layout GroupNorm loses digits on a flat image."""

    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, image: Tensor) -> Tensor:
        centred = image - image.mean(dim=(2, 3), keepdim=True)
        return centred * (centred.square().mean(dim=(2, 3), keepdim=True) + 1e-5).rsqrt().to(image.dtype)


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, norm: Norm) -> None:
        super().__init__()
        self.first = nn.Sequential(Conv(inputs, outputs, 3, stride), norm(outputs), nn.ReLU(inplace=True))
        self.second = nn.Sequential(Conv(outputs, outputs, 3), norm(outputs), nn.ReLU(inplace=True))
        self.skip = nn.Identity() if stride == 1 else nn.Sequential(Conv(inputs, outputs, 1, stride), norm(outputs))

    def forward(self, image: Tensor) -> Tensor:
        return (self.skip(image) + self.second(self.first(image))).relu_()


class _Encoder(nn.Module):
    def __init__(self, inputs: int, shape: Architecture, norm: Norm) -> None:
        super().__init__()
        self.widths = half, quarter, eighth = [shape.channels(count) for count in (64, 96, 128)]
        self.stem = nn.Sequential(Conv(inputs, half, 7, 2), norm(half), nn.ReLU(inplace=True))
        self.stages = nn.Sequential(
            *(
                nn.Sequential(_Residual(before, after, stride, norm), _Residual(after, after, 1, norm))
                for before, after, stride in [(half, half, 1), (half, quarter, 2), (quarter, eighth, 2)]
            )
        )
        self.out = Conv(eighth, 2 * eighth)

    def forward(self, image: Tensor) -> Tensor:
        return self.out(self.trunk(image))

    def trunk(self, image: Tensor) -> Tensor:
        return self.stages(self.stem(2 * image - 1))


class _EdgeEncoder(nn.Module):
    """VGG-16, which trades features with the depth encoder at scales 1/2, 1/4 and 1/8."""

    def __init__(self, shape: Architecture, depth_widths: list[int]) -> None:
        super().__init__()
        self.stages = nn.ModuleList()
        inputs = 1
        for stage, (outputs, layers) in enumerate(zip(shape.edge_widths, (2, 2, 3, 3, 3), strict=True)):
            modules: list[nn.Module] = [nn.MaxPool2d(2)] if stage else []
            for _ in range(layers):
                modules += [Conv(inputs, outputs, 3), nn.ReLU(inplace=True)]
                inputs = outputs
            self.stages.append(nn.Sequential(*modules))
        pairs = list(zip(depth_widths, shape.edge_widths[1:4], strict=True))
        self.to_depth = nn.ModuleList(Conv(depth + edge, depth) for depth, edge in pairs)
        self.to_edges = nn.ModuleList(Conv(depth + edge, edge) for depth, edge in pairs)

    def forward(self, depth: Tensor, encoder: _Encoder) -> tuple[Tensor, list[Tensor]]:
        features = encoder.stem(2 * depth - 1)
        edges = [self.stages[0](depth)]
        for scale, stage in enumerate(encoder.stages):
            both = torch.cat([stage(features), self.stages[scale + 1](edges[-1])], dim=1)
            features = self.to_depth[scale](both)
            edges.append(self.to_edges[scale](both))
        return encoder.out(features), [*edges, self.stages[-1](edges[-1])]


class Encoders(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.depth = _Encoder(1, shape, _InstanceNorm)
        self.events = _Encoder(2, shape, _InstanceNorm)
        self.context = _Encoder(1, shape, nn.BatchNorm2d)
        self.edges = _EdgeEncoder(shape, self.depth.widths) if shape.edges else None
        for module in self.modules():
            if isinstance(module, Conv):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, depth: Tensor, events: Tensor) -> Features:
        depth, events = (image.to(memory_format=torch.channels_last) for image in (depth, events))
        features, edge_stages = (self.depth(depth), []) if self.edges is None else self.edges(depth, self.depth)
        trunk = self.events.trunk(events)
        last = self.events.out
        with_ones = torch.cat([trunk, torch.ones_like(trunk[:, :1])], dim=1)
        layer = torch.column_stack([last.weight.flatten(1), last.get_parameter("bias")])
        return Features(features, with_ones, layer, self.context(depth), edge_stages)
