"""One network for EVLoc, LEAR and CELL: RAFT between depth and events, an edge branch and a confidence head."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from celloc.errors import InputError
from celloc.methods.cell.convolution import Conv
from celloc.methods.cell.correlation import Correlation
from celloc.methods.cell.encoders import Encoders
from celloc.methods.cell.settings import MIN_SIDE, STRIDE, Architecture
from celloc.methods.cell.updates import Updates

_SNAPSHOTS = 4


class Output(NamedTuple):
    flows: list[Tensor]
    """(B, 2, H, W): x and y in pixels, from the depth image to the event image."""
    edges: list[Tensor]
    """(B, H, W) probabilities; empty without the edge branch."""
    confidence_logits: Tensor | None
    """(B, H, W): z of Eq. 1."""
    similarity: Tensor
    """(B h w, 1, h, w): of each cell of the depth image to each of the event image, at an eighth of their size."""


class _Upsampler(nn.Module):
    """Each pixel's flow is a learned convex mix of the 3x3 coarse flows around it."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        wide = shape.channels(256)
        self.mix = nn.Sequential(Conv(shape.channels(128), wide, 3), nn.ReLU(inplace=True), Conv(wide, 9 * STRIDE**2))

    def forward(self, flow: Tensor, hidden: Tensor) -> Tensor:
        batch, _, height, width = flow.shape
        logits = self.mix(hidden).permute(0, 2, 3, 1).reshape(batch, -1, 9, STRIDE**2)
        around = functional.unfold(STRIDE * flow, 3, padding=1).mT.reshape(batch, -1, 2, 9)
        with torch.autocast(flow.device.type, enabled=False):
            fine = around @ (logits.float() / 4).softmax(dim=2)
        return functional.pixel_shuffle(fine.view(batch, height, width, -1).permute(0, 3, 1, 2), STRIDE)


class _EdgeDecoder(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.scores = nn.ModuleList(Conv(channels, 1) for channels in shape.edge_widths)
        self.mix = Conv(len(self.scores), 1)

    def forward(self, stages: list[Tensor], edge_hiddens: list[Tensor]) -> list[Tensor]:
        """One edge map for each state of the stage at 1/8; the other stages are scored once."""

        def score(stage: int, features: Tensor) -> Tensor:
            coarse = self.scores[stage](features).float() * self.mix.weight[0, stage]
            return functional.interpolate(coarse, stages[0].shape[2:], mode="bilinear")[:, 0]

        fixed = sum((score(stage, stages[stage]) for stage in (0, 1, 2, 4)), self.mix.get_parameter("bias"))
        _, constant = stages[3].chunk(2, dim=1)
        return [(fixed + score(3, torch.cat([hidden, constant], dim=1))).sigmoid() for hidden in edge_hiddens]


class Network(nn.Module):
    def __init__(self, shape: Architecture, make_head: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.encoders = Encoders(shape)
        self.updates = Updates(shape)
        self.upsampler = _Upsampler(shape)
        self.edge_decoder = _EdgeDecoder(shape) if shape.edges else None
        self.head = make_head((_SNAPSHOTS + 3) * shape.channels(128)) if shape.confidence else None

    def forward(
        self,
        depth: Tensor,
        events: Tensor,
        iterations: int,
        trained_iterations: int = 12,
        sequence: bool = False,
        lap: Callable[[str], None] = lambda stage: None,
    ) -> Output:
        """`depth` is (B, 1, H, W) and `events` (B, 2, H, W), both from 0 to 1.

        The output holds the last iteration's flow and edges, or with `sequence` those of every iteration. `lap` is
        called at the end of each stage.
        """
        size = depth.shape[2:]
        if min(size) < MIN_SIDE or any(side % STRIDE for side in size):
            raise InputError(f"The network takes sides that are multiples of 8, from 64; not {size[1]}x{size[0]}.")
        span = min(iterations, trained_iterations)
        snapshots = [max(1, round(span * (k + 1) / _SNAPSHOTS)) for k in range(_SNAPSHOTS)]
        decoded = range(1 if sequence else iterations, iterations + 1)

        features = self.encoders(depth, events)
        lap("encoders")
        correlation = Correlation(features)
        states = self.updates(features, correlation, iterations, {*snapshots, *decoded})
        flows = [self.upsampler(states[i].flow, states[i].hidden) for i in decoded]
        edges = []
        logits = None
        if self.edge_decoder is not None:
            edges = self.edge_decoder(features.edge_stages, [states[i].edge_hidden for i in decoded])
        lap("updates")
        if self.head is not None:
            read = [*(states[i].hidden for i in snapshots), features.context, states[iterations].motion]
            coarse = self.head(torch.cat(read, dim=1).detach()).float()
            logits = functional.interpolate(coarse, size, mode="bilinear", align_corners=True)[:, 0]
            lap("head")
        return Output(flows, edges, logits, correlation.volumes[0])
