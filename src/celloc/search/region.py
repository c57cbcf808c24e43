"""The part of a map that is searched."""

import math
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from celloc.arrays import Array
from celloc.search.effort import Sliced, each_of
from celloc.search.ground import BLOCK_METRES, Ground, Place

_FEW_PLACES = 400
_DENSE_QUANTILE = 0.9
_LEAST_DENSITY_SHARE = 0.6


@dataclass(frozen=True)
class Region:
    """Every floor within `radius` metres of a position in the levelled map. By default, the whole map."""

    x: float = 0.0
    y: float = 0.0
    radius: float = math.inf
    well_scanned: bool = False
    """If it has many places: only those near where the LiDAR passed, which is where a camera most likely is."""

    def reaches(self, centres: Array, side: float | Array = 0.0) -> Array:
        """Whether it has any part of the squares of this side around the (..., 2) centres."""
        gaps = np.maximum(np.abs(centres - [self.x, self.y]) - side / 2, 0)
        return np.linalg.norm(gaps, axis=-1) <= self.radius

    def places(self, ground: Ground) -> Sliced[list[Place]]:
        blocks = ground.blocks[self.reaches((ground.blocks + 0.5) * BLOCK_METRES, BLOCK_METRES)]
        found = yield from each_of(ground.places, [(i, j) for i, j in blocks.tolist()])
        places = list(chain(*found))
        centres = np.array([(place.x, place.y) for place in places]).reshape(-1, 2)
        sides = np.array([place.spacing for place in places])[:, None]
        places = list(compress(places, self.reaches(centres, sides)))
        if self.well_scanned and len(places) > _FEW_PLACES:
            least = _LEAST_DENSITY_SHARE * np.quantile([place.density for place in places], _DENSE_QUANTILE)
            return [place for place in places if place.density >= least]
        return places
