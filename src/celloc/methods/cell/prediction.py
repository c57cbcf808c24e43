"""What the network says about one query."""

from dataclasses import dataclass, field

from celloc.arrays import Array
from celloc.geometry.camera import Camera


@dataclass(frozen=True, eq=False)
class Prediction:
    """Images of the size of `view`. All but `events` are seen from the guess."""

    view: Camera
    T_map_guess: Array
    depth: Array
    """(H, W) metres, after completion; 0 where there is none."""
    events: Array
    """(2, H, W)"""
    flow: Array
    """(H, W, 2): x and y, from a depth pixel to its place in `events`."""
    edges: Array | None = None
    """(H, W) probabilities."""
    confidence: Array | None = None
    """(H, W), positive."""
    stage_ms: dict[str, float] = field(default_factory=dict)
    """The time spent on "inputs", and in the network's "encoders", "updates" and "head"."""
