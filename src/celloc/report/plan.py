"""What the page draws from above: the map, the poses, and the guesses that cannot be right."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.maps.point_map import PointMap
from celloc.report.album import jpeg_address
from celloc.report.results import Results
from celloc.report.selection import evenly
from celloc.report.top_view import TopView, axis_name, box_around

_MAX_SHEET_BYTES = 300_000
_MAX_GUESSES_CHECKED = 500
_MIN_OPENING_METRES = 4.0
_MARGIN_SHARE = 0.12


@dataclass(frozen=True)
class Misplaced:
    """Guesses that are wrong in one way."""

    kind: str
    """beside, above or below."""
    frames: list[int]
    metres: float
    """Of the farthest, which is the first of `frames`."""

    @property
    def symbol(self) -> str:
        return {"beside": "✖", "above": "▲", "below": "▼"}[self.kind]

    def text(self, guess_name: str) -> str:
        guesses = (
            f"The {guess_name} of 1 frame is"
            if len(self.frames) == 1
            else f"The {guess_name} of {len(self.frames)} frames is up to"
        )
        place = {"beside": "from the map", "above": "above the map there", "below": "below the map there"}[self.kind]
        return f"{guesses} {self.metres:,.1f} m {place}."


class Plan:
    """Of these frames of the results. One without a pose is drawn at its guess."""

    def __init__(self, results: Results, point_map: PointMap, frames: Array) -> None:
        self._results = results
        self._frames = frames
        self.poses = np.where(results.solved[:, None, None], results.poses, results.guesses)
        self._drawn = np.isfinite(self.poses[:, 0, 0])
        self.view = TopView(point_map, self.poses[results.trusted if results.trusted.any() else self._drawn])
        self._path = results.trusted | self.view.is_over_map(self.poses[:, :3, 3])
        self.misplaced = self._misplaced()

    def sheets(self) -> list[dict[str, Any]]:
        return [
            {"picture": jpeg_address(sheet.picture, _MAX_SHEET_BYTES), "box": sheet.box.round(3).tolist()}
            for sheet in self.view.sheets(self.poses[self._path, :3, 3])
        ]

    def paths(self, kinds: Array) -> dict[str, str]:
        """SVG path data: the truth as a line, and for each kind of frame its dots."""
        frames = self._frames[self._drawn[self._frames]]
        true_positions = self._results.true_poses[self._frames, :3, 3]
        paths = {
            kind: "".join(f"M{point}h0" for point in self._points(self.poses[frames[kinds[frames] == kind], :3, 3]))
            for kind in set(kinds[frames].tolist())
        }
        if truth := self._points(true_positions[np.isfinite(true_positions[:, 0])]):
            paths["truth"] = "M" + " ".join(truth)
        return paths

    def as_data(self) -> dict[str, Any]:
        view = self.view
        return {
            "opening": self._opening().round(3).tolist(),
            "everything": self._box(self._drawn, with_map=True).round(3).tolist(),
            "axes": [{"name": axis_name(axis), "centre": float(view.centre @ np.abs(axis))} for axis in view.axes],
            "up": axis_name(view.up),
        }

    def _points(self, positions: Array) -> list[str]:
        return [f"{right:.3f} {down:.3f}" for right, down in self.view.place(positions).tolist()]

    def _opening(self) -> Array:
        """The path as far as it is on the map. If none of it is, the map and the poses that miss it."""
        return self._box(self._path, with_map=False) if self._path.any() else self._box(self._drawn, with_map=True)

    def _box(self, frames: Array, with_map: bool) -> Array:
        positions = np.concatenate([self.poses[frames, :3, 3], self._results.true_poses[:, :3, 3]])
        places = self.view.place(positions[np.isfinite(positions[:, 0])])
        if with_map:
            corner = self.view.map_box[:2]
            size = self.view.map_box[2:]
            places = np.vstack([places, corner, corner + size])
        extent = np.ptp(places, axis=0).max()
        return box_around(places, max(_MARGIN_SHARE * extent, (_MIN_OPENING_METRES - extent) / 2))

    def _misplaced(self) -> list[Misplaced]:
        results = self._results
        doubted = np.flatnonzero(~results.trusted & np.isfinite(results.guesses[:, 0, 0]))
        frames = np.array(evenly(np.intersect1d(doubted, self._frames), _MAX_GUESSES_CHECKED))
        if not len(frames):
            return []
        beside, height = self.view.misplacement(results.guesses[frames, :3, 3]).T
        groups = []
        for kind, metres in (("beside", beside), ("above", height), ("below", -height)):
            farthest_first = np.argsort(-metres, kind="stable")[: np.count_nonzero(metres > 0)]
            if len(farthest_first):
                groups.append(Misplaced(kind, frames[farthest_first].tolist(), float(metres.max())))
        return groups
