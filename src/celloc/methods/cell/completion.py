"""Filling the gaps of a rendered depth image."""

from typing import Literal

import cv2
import numpy as np

from celloc.arrays import Array

Completion = Literal["sparse", "partial", "full"]
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_DIAMOND = (np.add.outer(*[abs(np.arange(-2, 3))] * 2) <= 2).astype(np.uint8)
# Far beyond the bilateral filter's reach in depth, so that it never mixes empty pixels with filled ones.
_EMPTY_GAP_METRES = 20.0


def complete(depth: Array, kind: Completion, smooth_partial: bool = False) -> Array:
    """Spread float32 depths, in metres, into empty (0) pixels; where two meet, the nearer wins.

    "partial" is one step along the rows and columns. "full" also closes and fills larger gaps, and smooths.
    """
    if kind == "sparse":
        return depth
    beyond = np.float32(depth.max() + _EMPTY_GAP_METRES)
    nearness = cv2.dilate((beyond - depth) * (depth > 0), _CROSS if kind == "partial" else _DIAMOND)
    if kind == "full":
        nearness = cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
        nearness = np.where(nearness > 0, nearness, cv2.dilate(nearness, np.ones((7, 7), np.uint8)))
    if kind == "full" or smooth_partial:
        nearness = cv2.bilateralFilter(cv2.medianBlur(nearness, 5), 5, 1.5, 2.0)
    return (beyond - nearness) * (nearness > _EMPTY_GAP_METRES / 2)
