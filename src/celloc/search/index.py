"""The panoramas of a map's places. Each is made when a search first needs it, and kept in the user's cache."""

import contextlib
import hashlib
import logging
import zipfile
from dataclasses import astuple
from pathlib import Path

import numpy as np
import platformdirs

from celloc.arrays import Array
from celloc.files import replacing
from celloc.progress import progress
from celloc.search.effort import Sliced, each_of
from celloc.search.ground import Block, Ground, Place
from celloc.search.panorama import LANDMARK, POINTS_IN_A_VIEW, Surveyor
from celloc.search.region import Region
from celloc.search.vocabulary import WORDS, learn_vocabulary

# Raise it whenever places or panoramas are made differently.
_FORMAT = 2
_SAMPLE_VIEWS = 48
_POINTS_IN_A_SAMPLE_VIEW = 160
# Fewer new panoramas than this are made again more quickly than a large index is written.
_WORTH_SAVING = 100

_log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return platformdirs.user_cache_path("celloc", appauthor=False) / "indexes"


class MapIndex:
    """What a panorama holds does not depend on whether it came from the cache, so no result does."""

    def __init__(self, surveyor: Surveyor, ground: Ground) -> None:
        self.surveyor = surveyor
        self._ground = ground
        self.vocabulary = np.zeros((0, 0), np.float32)
        """Empty before the first survey, and if nothing can be seen from any place."""
        self.path: Path | None = None
        """Its file in the cache, known from the first survey on."""
        self._panoramas: dict[Place, Array] = {}
        self._saved = 0

    def __getitem__(self, place: Place) -> Array:
        return self._panoramas[place]

    def survey(self, region: Region) -> Sliced[list[Place]]:
        """A region's places, each with its panorama made. Those made so far are kept if the work is given up."""
        if self.path is None:
            yield from self._open()
        if not len(self.vocabulary):
            return []
        places = yield from region.places(self._ground)
        missing = [place for place in places if place not in self._panoramas]
        if not missing:
            return places
        try:
            with progress(None, "Indexing the map", len(places), "place", len(places) - len(missing)) as bar:

                def add(place: Place) -> None:
                    self._panoramas[place] = self.surveyor.panorama(place, self.vocabulary)
                    bar.update()

                yield from each_of(add, missing)
        finally:
            if len(self._panoramas) - self._saved >= min(_WORTH_SAVING, len(places)):
                self._save()
        return places

    def _open(self) -> Sliced[None]:
        rng = np.random.default_rng(0)
        places = self._ground.sample(_SAMPLE_VIEWS, rng)
        views = list(zip(places, rng.choice(self.surveyor.headings, len(places)), strict=True))
        path = cache_folder() / f"{self._key(views)}.npz"
        # A missing or damaged file is made anew.
        with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            self._load(path)
        if not len(self.vocabulary):
            samples = yield from each_of(lambda view: self.surveyor.keypoints(*view, _POINTS_IN_A_SAMPLE_VIEW), views)
            if descriptors := [sample.descriptors for sample in samples if sample]:
                self.vocabulary = learn_vocabulary(np.concatenate(descriptors), rng)
        self.path = path

    def _key(self, views: list[tuple[Place, float]]) -> str:
        """It tells models apart by what they make of one view, which covers their weights and their inputs alike."""
        surveyor = self.surveyor
        point_map = surveyor.point_map
        probe = next(filter(None, (surveyor.keypoints(*view, POINTS_IN_A_VIEW) for view in views)), None)
        digest = hashlib.sha256(repr((_FORMAT, WORDS, POINTS_IN_A_VIEW, surveyor.view, surveyor.tilt)).encode())
        arrays = [surveyor.level, point_map.origins, point_map.starts, point_map.local, point_map.intensity]
        for array in [*arrays, probe and probe.descriptors]:
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]

    def _load(self, path: Path) -> None:
        with path.open("rb") as file, np.load(file) as stored:
            vocabulary = stored["vocabulary"]
            places = [Place(*row) for row in stored["places"].tolist()]
            panoramas = np.split(stored["landmarks"].astype(LANDMARK), stored["ends"][:-1])
            known: dict[Block, list[Place]] = {(i, j): [] for i, j in stored["blocks"].tolist()}
            for place in (Place(*row) for row in stored["ground"].tolist()):
                known[place.block].append(place)
        self._panoramas = dict(zip(places, panoramas, strict=True))
        self._saved = len(places)
        self._ground.known |= known
        self.vocabulary = vocabulary

    def _save(self) -> None:
        assert self.path is not None
        panoramas = list(self._panoramas.values())
        known = self._ground.known
        try:
            with replacing(self.path) as partial:
                np.savez(
                    partial,
                    vocabulary=self.vocabulary,
                    places=np.array([astuple(place) for place in self._panoramas]),
                    landmarks=np.concatenate(panoramas),
                    ends=np.cumsum([len(panorama) for panorama in panoramas]),
                    blocks=np.array(list(known)),
                    ground=np.array([astuple(place) for places in known.values() for place in places]),
                )
        except OSError as error:
            _log.warning("The map's index cannot be kept in %s (%s), so each run makes it again.", self.path, error)
        self._saved = len(panoramas)
