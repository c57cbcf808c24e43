"""How inference reaches the network: arrays in and arrays out, whatever runs it."""

from typing import Protocol

from celloc.arrays import Array

# Everything comes at two levels: a coarse one that searches widely, and a fine one that finishes.
COARSE = 0
FINE = 1
STRIDES = (4, 2)
"""Pixels between the event features of each level."""
DEPTH_STRIDE = 4
"""The side of a cell of the rendering, in pixels. Each cell is one 3D point with its descriptors."""


class Encoders(Protocol):
    """Images are (height, width, channels), with sides that 16 divides. All arrays are float32 and C-contiguous.

    The two methods may be called at the same time, from two threads.
    """

    def events(self, image: Array) -> tuple[Array, Array]:
        """Coarse (height / 4, width / 4, C) and fine (height / 2, width / 2, F) features."""
        ...

    def depth(self, image: Array) -> tuple[Array, Array, Array]:
        """For each 4x4 cell, row by row: coarse (cells, C) and fine (cells, F) descriptors, and (cells, 2) weights.

        A descriptor's dot product with an event feature of its level is a logit, with no further scaling.
        """
        ...
