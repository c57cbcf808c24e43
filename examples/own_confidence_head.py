"""The paper's method with another confidence head. From this folder:

    celloc train --method own_confidence_head:DilatedCell --data my_drive/ --out dilated/
    celloc evaluate --method own_confidence_head:DilatedCell --data my_drive/ --model cell/ dilated/

Add `--from cell/best.safetensors` to start every layer but the head from a trained model.
"""

from torch import nn

from celloc.methods.cell.method import Cell


class DilatedCell(Cell):
    """Judges a correspondence by a wider neighbourhood."""

    def confidence_head(self, channels: int) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(channels, 32, 1),
            nn.GELU(),
            nn.Conv2d(32, 32, 3, padding=2, dilation=2),
            nn.GELU(),
            nn.Conv2d(32, 1, 3, padding=4, dilation=4),
        )
