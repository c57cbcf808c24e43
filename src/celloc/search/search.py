"""From a window of events and a region to ranked hypotheses: many poses are scored cheaply, and ever fewer well."""

import heapq
import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.geometry.poses import make_pose
from celloc.localizer import Localizer
from celloc.methods.base import NoPose
from celloc.methods.fast.encoders import COARSE
from celloc.methods.fast.query import Query
from celloc.methods.fast.views import pinhole_view, working_scale
from celloc.search.candidates import Candidate, distinct, polished
from celloc.search.effort import Sliced, each_of
from celloc.search.ground import Ground, Place
from celloc.search.index import MapIndex
from celloc.search.look_alikes import ViewShape
from celloc.search.panorama import DescriptorModel, Surveyor
from celloc.search.region import Region
from celloc.search.tilt import Tilt
from celloc.search.voting import FINE_STEPS, ROUGH_STEPS, Votes, WordTables

LEVEL = Tilt()
_PLACES_IN_A_BATCH = 16
# The candidates that are rendered: this many, times the square root of the number of places.
_RENDERED = 4
_MOST_RENDERED = 200
_LOOK_ALIKES = 10
_POINTS_FOR_A_SHAPE = 600
_FINALISTS = 6
# Of each candidate that is rendered, about this many neighbours are passed over.
_POSES_FOR_A_CANDIDATE = 3


@dataclass(frozen=True, eq=False)
class Ranking:
    """The answer of a search."""

    t_us: int
    candidates: list[Candidate]
    """Distinct poses, the best first."""
    places: int
    """How many were searched."""


class MapSearch:
    """Searches one map for one camera. `level` is the rotation from the map's axes to axes whose z is up."""

    def __init__(self, localizer: Localizer, level: Array) -> None:
        if not isinstance(localizer.method, DescriptorModel):
            raise InputError("Only a fast model can search a map for the camera. Use one, or give a whole first pose.")
        self._model = localizer.method
        self._localizer = localizer
        self._half_size = pinhole_view(localizer.camera, working_scale(localizer.camera, self._model.settings) / 2)
        self.level = level
        self._ground = Ground(localizer.point_map, level)
        self._indexes: dict[Tilt, MapIndex] = {}

    def index(self, tilt: Tilt = LEVEL) -> MapIndex:
        rounded = tilt.rounded()
        if rounded not in self._indexes:
            surveyor = Surveyor(self._localizer.point_map, self._localizer.camera, self._model, self.level, rounded)
            self._indexes[rounded] = MapIndex(surveyor, self._ground)
        return self._indexes[rounded]

    def prepare(self, region: Region, tilt: Tilt = LEVEL) -> Sliced[list[Place]]:
        """The part of a search that needs no events, and that the first search of a large region mostly consists of."""
        return self.index(tilt).survey(region)

    def search(self, window: Events, region: Region, tilt: Tilt = LEVEL, effort: int = 1) -> Sliced[Ranking]:
        """`effort` multiplies the number of candidates that get a rendering of their own."""
        places = yield from self.prepare(region, tilt)
        if not places:
            return Ranking(window.end_us, [], 0)
        query = self._query(window)
        rendered = min(round(effort * _RENDERED * math.sqrt(len(places))), _MOST_RENDERED)
        voted = yield from self._voted(query, places, tilt, rendered)
        candidates = distinct((yield from self._polished(query, voted)))
        for count in (2 * _FINALISTS, _FINALISTS):
            candidates = distinct((yield from self._polished(query, candidates[:count])))
        return Ranking(window.end_us, candidates, len(places))

    def look_alikes(self, window: Events, known: Candidate, region: Region) -> Sliced[list[Candidate]]:
        """The other poses from which the map looks most as it does from a known one, scored against the events.

        A search may find one of two rooms alike and miss the other. The map's own shape is far more certain to find it.
        """
        places = yield from replace(region, well_scanned=False).places(self._ground)
        query = self._query(window)
        try:
            rendered = query.render(self._half_size, known.T_map_camera)
        except NoPose:
            return []
        rng = np.random.default_rng(self._localizer.seed)
        rotation = self.level @ known.T_map_camera[:3, :3]
        eye = self.level @ known.T_map_camera[:3, 3]
        seen = rng.permutation(rendered.select(COARSE, _POINTS_FOR_A_SHAPE, rng).points) @ rotation.T
        floor = min(places, key=lambda place: math.dist(place.eye, eye))
        shape = ViewShape(self._localizer.point_map, self.level, region, seen, eye, eye[2] - floor.z, known.depth)
        found = yield from each_of(shape.best_at, places, _PLACES_IN_A_BATCH)
        best = heapq.nlargest(_LOOK_ALIKES * _POSES_FOR_A_CANDIDATE, chain(*found), key=lambda each: each.share)
        error_metres = max(shape.voxel, known.error_metres)
        candidates = [
            Candidate(self._pose(each.turn @ rotation, each.eye), each.share, error_metres, same_shape_share=each.share)
            for each in best
        ]
        others = known.others_among(distinct(candidates))
        for count in (_LOOK_ALIKES, _FINALISTS // 2):
            others = known.others_among(distinct((yield from self._polished(query, others[:count]))))
        return others

    def scored(self, window: Events, candidates: list[Candidate]) -> Sliced[list[Candidate]]:
        """The same candidates, each polished and scored as in the last stage of a search."""
        return self._polished(self._query(window), candidates)

    def _query(self, window: Events) -> Query:
        localizer = self._localizer
        return Query(self._model.encoders, self._model.settings, window, localizer.point_map, localizer.camera)

    def _polished(self, query: Query, candidates: list[Candidate]) -> Sliced[list[Candidate]]:
        if candidates:
            query.event_features(self._half_size)  # On all threads, before each would wait for them.
        return each_of(partial(polished, query, self._half_size, self._localizer.seed), candidates)

    def _voted(self, query: Query, places: list[Place], tilt: Tilt, count: int) -> Sliced[list[Candidate]]:
        """All places vote roughly, and the best of them again at finer steps."""
        index = self.index(tilt)
        view = index.surveyor.view
        tables = WordTables(index.vocabulary, query.event_features(view).levels[COARSE], view, tilt)
        rough = yield from each_of(
            lambda place: tables.vote(place, index[place], ROUGH_STEPS), places, _PLACES_IN_A_BATCH
        )
        promising = np.argsort([-each.scores.max() for each in rough], kind="stable")[:count]
        places = [places[n] for n in promising]
        votes = yield from each_of(lambda place: tables.vote(place, index[place], FINE_STEPS), places)
        scores = np.array([each.scores for each in votes])
        best = np.argsort(-scores, axis=None, kind="stable")[: count * _POSES_FOR_A_CANDIDATE]
        chosen = zip(*np.unravel_index(best, scores.shape), strict=True)
        return distinct([self._candidate(places[n], votes[n], sector, tilt) for n, sector in chosen])[:count]

    def _candidate(self, place: Place, votes: Votes, sector: int, tilt: Tilt) -> Candidate:
        rotation = replace(tilt, pitch=tilt.pitch + votes.pitches[sector]).rotation(votes.headings[sector])
        T_map_camera = self._pose(rotation, votes.positions[sector])
        return Candidate(T_map_camera, float(votes.scores[sector]), place.spacing / ROUGH_STEPS)

    def _pose(self, rotation: Array, position: Array) -> Array:
        """From level axes to the map's."""
        return make_pose(self.level.T @ rotation, self.level.T @ position)
