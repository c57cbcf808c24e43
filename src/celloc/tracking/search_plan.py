"""Where and when a finder searches: first where the camera should be, then ever more widely and more rarely."""

import math
from dataclasses import dataclass, replace

import numpy as np

from celloc.arrays import Array
from celloc.search.region import Region

UPRIGHT = np.array([0.0, -1.0, 0.0])
"""Up, in the axes of a level camera."""

_NEIGHBOURHOOD_METRES = 75.0
# Only in a map this many times as wide does a search of the neighbourhood save time.
_LARGE_MAP = 5
_ASSUMED_SPEED = 5.0
_FIRST_ROUND_US = 1_000_000
_FIRST_PAUSE_US = 300_000
_QUICK_ATTEMPTS = 4
_THOROUGH_EVERY = 3
_MOST_SLOWDOWN = 16


@dataclass(frozen=True, eq=False)
class SearchPlan:
    expected: Region
    """Where the camera should be at `start_us`."""
    start_us: int
    up_camera: Array
    map_metres: float
    """The map's width."""
    attempts_nearby: int = 1

    def region(self, attempt: int, t_us: int) -> Region:
        of_the_map = attempt - self._first_of_the_map
        is_thorough = of_the_map > 0 and of_the_map % _THOROUGH_EVERY == 0
        return replace(self._extent(attempt, t_us), well_scanned=not is_thorough)

    def _extent(self, attempt: int, t_us: int) -> Region:
        x = self.expected.x
        y = self.expected.y
        radius = self.expected.radius
        if attempt == 0 or radius == math.inf:
            return self.expected
        if attempt < self.attempts_nearby:
            moved = _ASSUMED_SPEED * min(t_us - self.start_us, 2 * _FIRST_ROUND_US) / 1e6
            return Region(x, y, radius + moved)
        neighbourhood = max(radius, _NEIGHBOURHOOD_METRES)
        if self.map_metres > _LARGE_MAP * neighbourhood and (attempt - self.attempts_nearby) % 2 == 0:
            return Region(x, y, neighbourhood)
        return Region()

    def effort(self, attempt: int) -> int:
        """More, where the same part of the map has been searched before."""
        return 1 if attempt in (0, self._first_of_the_map) else 2

    def round_us(self, attempt: int) -> int:
        """How long the hypotheses of a search are followed before the next."""
        return _FIRST_ROUND_US * self._slowdown(attempt)

    def pause_us(self, attempt: int) -> int:
        """From a search to the next, if none of its hypotheses is left."""
        return _FIRST_PAUSE_US * self._slowdown(attempt)

    @property
    def _first_of_the_map(self) -> int:
        """The first attempt that goes beyond where the camera should be."""
        return 0 if self.expected.radius == math.inf else self.attempts_nearby

    def _slowdown(self, attempt: int) -> int:
        doublings = max(attempt + 1 - _QUICK_ATTEMPTS, 0)
        return int(min(2**doublings, _MOST_SLOWDOWN))
