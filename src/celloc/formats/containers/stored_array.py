"""An array in a file."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from celloc.arrays import Array
from celloc.formats.parts import cut_short


@dataclass(frozen=True)
class StoredArray:
    """Sliced like a memory map, but mapped anew for each slice, so that what has been read does not stay in memory."""

    path: Path
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    order: Literal["C", "F"] = "C"

    def __post_init__(self) -> None:
        promised = math.prod(self.shape) * self.dtype.itemsize
        held = self.path.stat().st_size - self.offset
        if held < promised:
            raise cut_short(promised, held, "bytes of data")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, which: Any) -> Array:
        if not math.prod(self.shape):
            return np.empty(self.shape, self.dtype)[which]
        return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)[which])

    def transpose(self) -> Self:
        return replace(self, shape=self.shape[::-1], order="F" if self.order == "C" else "C")
