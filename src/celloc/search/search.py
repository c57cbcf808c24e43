"""From a window of events and a region to ranked hypotheses: many poses are scored cheaply, and ever fewer well."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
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
from celloc.search.panorama import DescriptorModel, Surveyor
from celloc.search.region import Region
from celloc.search.tilt import Tilt
from celloc.search.voting import Votes, WordTables, likeness_tables, position_step

LEVEL = Tilt()
_PLACES_IN_A_BATCH = 16
# The candidates that are rendered: this many, times the cube root of the number of places.
_RENDERED = 10
_RENDERED_LOOK_ALIKES = 5
_FINALISTS = 6
# Of each candidate that is rendered, about this many neighbours are passed over.
_VOTES_FOR_A_CANDIDATE = 3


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
        places = yield from region.places(self._ground)
        index = self.index(tilt)
        yield from index.survey(places)
        return places if len(index.vocabulary) else []

    def search(self, window: Events, region: Region, tilt: Tilt = LEVEL, effort: int = 1) -> Sliced[Ranking]:
        """`effort` multiplies the number of candidates that get a rendering of their own."""
        places = yield from self.prepare(region, tilt)
        if not places:
            return Ranking(window.end_us, [], 0)
        query, index = self._query(window), self.index(tilt)
        view = index.surveyor.view
        tables = WordTables(index.vocabulary, query.event_features(view).levels[COARSE], view, tilt)
        voted = yield from self._voted(tables, index, places, tilt, effort * _RENDERED)
        candidates = yield from self._narrowed(query, view, voted, _FINALISTS)
        return Ranking(window.end_us, candidates, len(places))

    def look_alikes(self, window: Events, known: Candidate, region: Region, tilt: Tilt) -> Sliced[list[Candidate]]:
        """The other poses from which the map looks most as it does from a known one, scored against the events.

        A search may find one of two rooms alike and miss the other. This asks with the map's own descriptors in place
        of the events, which is far more certain to find it.
        """
        places = yield from self.prepare(region, tilt)
        query, index = self._query(window), self.index(tilt)
        view = index.surveyor.view
        try:
            seen = query.render(view, known.T_map_camera).map_features
        except NoPose:
            return []
        exact_tilt = Tilt.from_up(self.level[2] @ known.T_map_camera[:3, :3])
        tables = likeness_tables(index.vocabulary, seen, exact_tilt)
        voted = yield from self._voted(tables, index, places, exact_tilt, _RENDERED_LOOK_ALIKES)
        found = yield from self._narrowed(query, view, voted, _FINALISTS // 2)
        return [each for each in found if not known.stands_for(each.T_map_camera)]

    def scored(self, window: Events, candidates: list[Candidate]) -> Sliced[list[Candidate]]:
        """The same candidates, each polished and scored as in the last stage of a search."""
        return self._polished(self._query(window), self._half_size, candidates)

    def _query(self, window: Events) -> Query:
        localizer = self._localizer
        return Query(self._model.encoders, self._model.settings, window, localizer.point_map, localizer.camera)

    def _narrowed(self, query: Query, view: Camera, candidates: list[Candidate], count: int) -> Sliced[list[Candidate]]:
        """Polish all in the small view, the better ones in a larger view, and the best of those once more."""
        candidates = distinct((yield from self._polished(query, view, candidates)))
        for kept in (2 * count, count):
            candidates = distinct((yield from self._polished(query, self._half_size, candidates[:kept])))
        return candidates

    def _polished(self, query: Query, view: Camera, candidates: list[Candidate]) -> Sliced[list[Candidate]]:
        query.event_features(view)  # Once, before the threads ask for them.
        return each_of(partial(polished, query, view, self._localizer.seed), candidates)

    def _voted(
        self, tables: WordTables, index: MapIndex, places: list[Place], tilt: Tilt, effort: int
    ) -> Sliced[list[Candidate]]:
        batches = [places[first : first + _PLACES_IN_A_BATCH] for first in range(0, len(places), _PLACES_IN_A_BATCH)]
        voted = yield from each_of(lambda batch: [tables.vote(place, index[place]) for place in batch], batches)
        votes = [each for batch in voted for each in batch]
        scores = np.array([each.scores for each in votes])
        count = round(effort * len(places) ** (1 / 3))
        best = np.argsort(-scores, axis=None, kind="stable")[: count * _VOTES_FOR_A_CANDIDATE]
        chosen = zip(*np.unravel_index(best, scores.shape), strict=True)
        return distinct([self._candidate(places[n], votes[n], sector, tilt) for n, sector in chosen])[:count]

    def _candidate(self, place: Place, votes: Votes, sector: int, tilt: Tilt) -> Candidate:
        rotation = replace(tilt, pitch=tilt.pitch + votes.pitches[sector]).rotation(votes.headings[sector])
        T_map_camera = make_pose(self.level.T @ rotation, self.level.T @ votes.positions[sector])
        return Candidate(T_map_camera, float(votes.scores[sector]), position_step(place.spacing))
