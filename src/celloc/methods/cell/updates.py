"""The recurrent part, which refines the flow and the edge features in turn.

Each part has a `start`, which does the work that is the same in every iteration and returns the step.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from celloc.methods.cell.convolution import Conv, convolution
from celloc.methods.cell.correlation import LOOKUP_CHANNELS, Correlation
from celloc.methods.cell.encoders import Features
from celloc.methods.cell.settings import Architecture


class State(NamedTuple):
    """After one iteration, at an eighth of the image's size."""

    flow: Tensor
    hidden: Tensor
    motion: Tensor
    edge_hidden: Tensor | None


class _Gru(nn.Module):
    """A convolutional GRU along one axis. Its input is its state, a constant part and a changing part, all as wide."""

    def __init__(self, channels: int, kernel: tuple[int, int]) -> None:
        super().__init__()
        self.update, self.reset, self.proposal = (Conv(3 * channels, channels, kernel) for _ in range(3))

    def start(self, constant: Tensor, before: Tensor | None) -> Callable[[Tensor, Tensor], Tensor]:
        gates, gates_constant = _hoisted([self.update, self.reset], constant, before)
        proposal, proposal_constant = _hoisted([self.proposal], constant, before)

        def step(hidden: Tensor, changing: Tensor) -> Tensor:
            update, reset = gates(hidden, changing).add_(gates_constant).sigmoid_().chunk(2, dim=1)
            proposed = proposal(reset * hidden, changing).add_(proposal_constant).tanh_()
            return hidden + update * (proposed - hidden)

        return step


def _hoisted(layers: list[Conv], constant: Tensor, before: Tensor | None) -> tuple[Callable[..., Tensor], Tensor]:
    """Layers side by side, split into their action on the state and the changing part, and all the rest."""
    on_hidden, on_constant, on_changing = torch.cat([layer.weight for layer in layers]).chunk(3, dim=1)
    if before is not None:
        on_changing = torch.einsum("oiyx,ij->ojyx", on_changing, before)
    bias = torch.cat([layer.get_parameter("bias") for layer in layers])
    return convolution(torch.cat([on_hidden, on_changing], dim=1)), convolution(on_constant, bias)(constant)


class _SeparableGru(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.across = _Gru(channels, (1, 5))
        self.down = _Gru(channels, (5, 1))

    def start(self, constant: Tensor, before: Tensor | None = None) -> Callable[[Tensor, Tensor], Tensor]:
        """`before` is a matrix that the changing part has yet to go through."""
        across = self.across.start(constant, before)
        down = self.down.start(constant, before)
        return lambda hidden, changing: down(across(hidden, changing), changing)


class _MotionEncoder(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        wide, lookup, hidden, narrow = (shape.channels(count) for count in (256, 192, 128, 64))
        self.with_edges = Conv(LOOKUP_CHANNELS + shape.edge_widths[3], LOOKUP_CHANNELS) if shape.edges else None
        self.lookup_in = Conv(LOOKUP_CHANNELS, wide)
        self.lookup_out = Conv(wide, lookup, 3)
        self.flow_in = Conv(2, hidden, 7)
        self.flow_out = Conv(hidden, narrow, 3)
        self.both = Conv(lookup + narrow, hidden - 2, 3)

    def start(self, edge_constant: Tensor | None) -> Callable[[Tensor, Tensor, Tensor | None], Tensor]:
        lookup_in = self._start_lookup(edge_constant)
        lookup_out, flow_in, flow_out, both = (
            layer.prepared() for layer in (self.lookup_out, self.flow_in, self.flow_out, self.both)
        )

        def step(flow: Tensor, lookup: Tensor, edge_hidden: Tensor | None) -> Tensor:
            similarity = lookup_out(lookup_in(lookup, edge_hidden).relu_()).relu_()
            return torch.cat([both(similarity, flow_out(flow_in(flow).relu_()).relu_()).relu_(), flow], dim=1)

        return step

    def _start_lookup(self, edge_constant: Tensor | None) -> Callable[[Tensor, Tensor | None], Tensor]:
        if self.with_edges is None or edge_constant is None:
            return lambda lookup, _: self.lookup_in(lookup)
        # Nothing stands between these two 1x1 layers, so they are one.
        second = self.lookup_in.weight.flatten(1)
        weight = (second @ self.with_edges.weight.flatten(1))[..., None, None]
        bias = second @ self.with_edges.get_parameter("bias") + self.lookup_in.get_parameter("bias")
        split = -edge_constant.shape[1]
        changing = convolution(weight[:, :split])
        constant = convolution(weight[:, split:], bias)(edge_constant)
        return lambda lookup, edge_hidden: changing(lookup, edge_hidden).add_(constant)


class Updates(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        hidden = shape.channels(128)
        wide = shape.channels(256)
        self.motion = _MotionEncoder(shape)
        self.gru = _SeparableGru(hidden)
        self.flow_in = Conv(hidden, wide, 3)
        self.flow_out = Conv(wide, 2, 3)
        self.edge_gru = _SeparableGru(2 * hidden) if shape.edges else None

    def forward(
        self, features: Features, correlation: Correlation, iterations: int, kept: set[int]
    ) -> dict[int, State]:
        """The states after the iterations in `kept`, which count from 1."""
        hidden, context = features.context.chunk(2, dim=1)
        hidden = hidden.tanh()
        gru = self.gru.start(context.relu())
        flow_in = self.flow_in.prepared()
        edge_hidden = edge_constant = edge_gru = None
        if self.edge_gru is not None:
            edge_hidden, edge_constant = features.edge_stages[3].chunk(2, dim=1)
            edge_gru = self.edge_gru.start(edge_constant, features.event_layer)
        motion_encoder = self.motion.start(edge_constant)

        flow = torch.zeros_like(hidden[:, :2], dtype=torch.float32)
        states = {}
        for iteration in range(1, iterations + 1):
            flow = flow.detach()
            motion = motion_encoder(flow, correlation.lookup(flow), edge_hidden)
            hidden = gru(hidden, motion)
            flow = flow + self.flow_out(flow_in(hidden).relu_())
            if edge_gru is not None and edge_hidden is not None:
                edge_hidden = edge_gru(edge_hidden, correlation.warped_events(flow))
            if iteration in kept:
                states[iteration] = State(flow, hidden, motion, edge_hidden)
        return states
