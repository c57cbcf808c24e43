"""When a tracker searches the map: from a start that is no whole pose, and while its track is lost."""

import math
from functools import cached_property

import numpy as np

from celloc.arrays import Array
from celloc.limits import TRUST_SIGMAS
from celloc.localizer import Localizer
from celloc.methods.threads import background_worker
from celloc.search.panorama import DescriptorModel
from celloc.search.region import Region
from celloc.search.search import MapSearch
from celloc.search.upright import Up, find_up
from celloc.tracking.finder import SEARCHING, Finder
from celloc.tracking.hypotheses import Hypothesis
from celloc.tracking.search_plan import SearchPlan
from celloc.tracking.streams import Streams
from celloc.tracking.track import Track

# A track gets this long to find itself with its own wide matches.
_PATIENCE_US = 300_000
_NEARBY_METRES = (4.0, 8.0)
_ATTEMPTS_NEAR_A_POSITION = 3
# A live search gives way to the steps and the matches.
_NICENESS = 5
# About 400 MB. A live search that falls further behind sees a blackout, and starts again from newer events.
_MOST_EVENTS_KEPT = 30_000_000


class Recovery:
    """`up_camera` is the direction that is up in the camera's axes, as far as its mount tells."""

    def __init__(self, localizer: Localizer, streams: Streams, up_camera: Array, smoothing: bool, live: bool) -> None:
        self._localizer = localizer
        self._streams = streams
        self._up_camera = up_camera
        self._smoothing = smoothing
        self._worker = background_worker("celloc-search", cores_left=1, niceness=_NICENESS) if live else None
        self._finder: Finder | None = None
        self._lost_since_us: int | None = None
        self._T_map_trusted: Array | None = None
        self._finds: list[Array] = []
        self._has_searched = False

    def start(self, position: Array | None, radius: float, t_us: int) -> None:
        """Search near an (x, y) position, or everywhere."""
        if position is None:
            self._begin(Region(), t_us, self._up_camera)
        else:
            self._up.require_z()
            x, y = position.tolist()
            self._begin(Region(x, y, radius), t_us, self._up_camera, _ATTEMPTS_NEAR_A_POSITION)

    def stop(self) -> None:
        if self._finder:
            self._finder.close()
        self._finder = None
        self._lost_since_us = None

    def close(self) -> None:
        """When live: end the search's thread. Later searches are made by the caller."""
        self.stop()
        if self._worker:
            self._worker.shutdown()
            self._worker = None

    def step(self, t_us: int, track: Track | None) -> Hypothesis | None:
        """After the track's step, if there is a track. Gives the hypothesis that is to take its place."""
        if track and isinstance(self._localizer.method, DescriptorModel):
            self._watch(track, t_us)
        winner = self._finder.advance(t_us) if self._finder else None
        if winner:
            self.stop()
            self._finds.append(winner.found.T_map_camera[:3, 3])
        return winner

    @property
    def reason(self) -> str:
        """Why the search has no answer yet."""
        return self._finder.reason if self._finder else SEARCHING

    @property
    def ambiguity(self) -> str:
        """Names the places that fit alike, while there are several."""
        return self._finder.ambiguity if self._finder else ""

    @property
    def working_at_us(self) -> float:
        """The time for which a live search still needs the streams; infinite if it does not."""
        working_at_us = self._finder.working_at_us if self._finder and self._worker else None
        return math.inf if working_at_us is None or len(self._streams.events) > _MOST_EVENTS_KEPT else working_at_us

    @property
    def notes(self) -> list[str]:
        notes = []
        if self._has_searched and not self._up.is_z:
            notes.append(f"The map's z is not up: its {self._up} seems to be, and the search took it so.")
        if self._finds:
            x, y, z = self._finds[0]
            again = f", and {len(self._finds)} times in all" if len(self._finds) > 1 else ""
            notes.append(f"A search of the map found the camera at ({x:.1f}, {y:.1f}, {z:.1f}){again}.")
        if self.ambiguity:
            notes.append(f"In the search, {self.ambiguity}.")
        return notes

    @cached_property
    def _up(self) -> Up:
        return find_up(self._localizer.point_map)

    @cached_property
    def _search(self) -> MapSearch:
        return MapSearch(self._localizer, self._up.level)

    def _watch(self, track: Track, t_us: int) -> None:
        estimate = track.estimate(t_us)
        assert estimate.T_map_camera is not None and estimate.covariance is not None
        if estimate.trusted:
            self._T_map_trusted = estimate.T_map_camera
        # A track that the map still confirms is lost only along a free direction, where no search can help.
        if track.confirmed:
            self.stop()
        elif self._finder or estimate.status != "lost":
            self._lost_since_us = None
        elif self._lost_since_us is None:
            self._lost_since_us = t_us
        elif t_us - self._lost_since_us >= _PATIENCE_US:
            level = self._search.level
            x, y, _ = level @ estimate.T_map_camera[:3, 3]
            radius = TRUST_SIGMAS * np.sqrt(np.linalg.eigvalsh(estimate.covariance[:3, :3])[-1])
            up_camera = self._up_camera if self._T_map_trusted is None else level[2] @ self._T_map_trusted[:3, :3]
            self._begin(Region(x, y, float(np.clip(radius, *_NEARBY_METRES))), t_us, up_camera)

    def _begin(self, expected: Region, t_us: int, up_camera: Array, attempts_nearby: int = 1) -> None:
        search = self._search
        self.stop()
        self._has_searched = True
        map_metres = float(np.ptp(self._localizer.point_map.bounds, axis=0).max())
        plan = SearchPlan(expected, t_us, up_camera, map_metres, attempts_nearby)
        self._finder = Finder(self._localizer, search, self._streams, plan, self._smoothing, self._worker)
