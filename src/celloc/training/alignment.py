"""The picture that shows a wrong calibration before any time is spent on training."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from celloc.methods.base import Sample
from celloc.report.pictures import map_over_events, save_png

PANELS = 6
_COLUMNS = 3
_SIDE = 512
_GAP = 6


def save_alignment(path: Path, samples: Sequence[Sample]) -> None:
    """The map over the events, at the true poses."""
    panels = [map_over_events(s.events, s.point_map, s.camera, s.T_map_camera, _SIDE) for s in samples]
    height, width = np.max([panel.shape[:2] for panel in panels], axis=0) + _GAP
    sheet = np.full((math.ceil(len(panels) / _COLUMNS) * height, min(len(panels), _COLUMNS) * width, 3), 255, np.uint8)
    for index, panel in enumerate(panels):
        top, left = index // _COLUMNS * height, index % _COLUMNS * width
        sheet[top : top + panel.shape[0], left : left + panel.shape[1]] = panel
    save_png(path, sheet)
