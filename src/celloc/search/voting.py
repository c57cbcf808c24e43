"""Scoring every heading and pitch at a place at once.

On a grid of azimuth and elevation, to turn the camera is to shift its image. So each landmark adds one block of its
word's table to the scores of all the directions from which it could be in view.
"""

import math
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array, compiled
from celloc.geometry.camera import Camera
from celloc.methods.fast.cost_volume import robust_scores
from celloc.methods.fast.encoders import COARSE, STRIDES
from celloc.search.ground import EYE_METRES, Place
from celloc.search.tilt import Tilt

LOWEST_METRES = 0.3
HIGHEST_METRES = 2.4
"""The camera's height above the floor."""

ROUGH_STEPS = 3
FINE_STEPS = 5
"""Positions that are scored across a place."""

_SURROUNDING_STEPS = 2.0
# Smaller weights would lead to subnormal numbers, which are slow.
_NEGLIGIBLE_NATS = 15
_HEIGHT_STEP_LIMITS_METRES = (0.4, 0.7)
_SECTORS = 16
_SINE_STEPS = 1024
_STEP = math.radians(1.5)
_PITCH_REACH = math.radians(14)
_MOST_PITCHES = 64
_PITCH_SIGMA = math.radians(25)
# Scores are small whole numbers, so that their sums fit 16 bits.
_UNITS_IN_A_SCORE = 16
_PRIOR_UNITS = 256
# A view with few landmarks scores well by chance, so each counts as having this many more that score nothing.
_IDLE_LANDMARKS = 20


class Votes(NamedTuple):
    """The best pose in each sector of headings at one place, in level axes."""

    scores: Array
    positions: Array
    headings: Array
    pitches: Array
    """Radians above the expected tilt."""


class WordTables:
    """For one window of events: what it is worth that a landmark of each word lies in each direction."""

    def __init__(self, vocabulary: Array, features: Array, view: Camera, tilt: Tilt) -> None:
        grid = view.resized(view.width // STRIDES[COARSE], view.height // STRIDES[COARSE])
        self._headings = _SECTORS * round(2 * math.pi / _STEP / _SECTORS)
        self._step = 2 * math.pi / self._headings
        columns, rows, cells, inside = _directions_in_view(grid, tilt, self._headings)
        self._leftmost = int(columns[0])
        margin = round(_PITCH_REACH / self._step)
        elevations = np.arcsin(np.minimum((np.arange(2 * _SINE_STEPS + 1) + 0.5) / _SINE_STEPS - 1, 1))
        self._row_of_sine = np.rint(elevations / self._step).astype(np.int32) - (int(rows[0]) - margin)
        seen = cv2.remap(features, cells[..., 0], cells[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        logits = (vocabulary @ seen[inside].T)[:, None]
        scores = np.zeros((len(vocabulary), *inside.shape), np.float32)
        scores[:, inside] = robust_scores(logits, np.zeros((len(logits), 2)), sigma=math.inf)[:, 0]
        # Wherever there are events, many words fit loosely. Only what stands out from its surroundings tells a place.
        surroundings = _blurred(scores) / np.maximum(_blurred(inside.astype(np.float32)), 1e-3)
        units = np.rint(_UNITS_IN_A_SCORE * (scores - surroundings) * inside).clip(-128, 127).astype(np.int8)
        self._tables = np.pad(units, ((0, 0), (0, 0), (margin, margin)))
        self._pitches = np.arange(margin, -margin - 1, -1) * self._step
        self._pitch_prior = np.rint(_PRIOR_UNITS * np.exp(-0.5 * (self._pitches / _PITCH_SIGMA) ** 2)).astype(np.int32)

    def vote(self, place: Place, panorama: Array, steps: int) -> Votes:
        across, heights = _shifts_within(place, steps)
        x, y, z = panorama["offset"].astype(np.float32).T
        x, y = x - across[:, :1], y - across[:, 1:]
        azimuths = np.rint(np.arctan2(y, x) / self._step).astype(np.int32)
        first_headings = (azimuths - self._leftmost) % self._headings
        rises = z - heights[:, None]
        # The sine of an elevation, unlike the angle itself, is quick to compute.
        sines = rises / np.sqrt((x * x + y * y + np.float32(1e-6))[:, None] + rises * rises)
        rows = self._row_of_sine[((sines + 1) * _SINE_STEPS).astype(np.int32)]

        scores: Array = np.empty((len(across), len(heights), self._headings), np.float32)
        pitches: Array = np.empty(scores.shape, np.uint8)
        words = np.ascontiguousarray(panorama["word"])
        _vote(scores, pitches, first_headings, rows, words, self._tables, self._pitch_prior)
        scores, pitches = (each.reshape(-1, self._headings) for each in (scores, pitches))

        best_shifts = scores.argmax(axis=0)
        in_sectors = scores.max(axis=0).reshape(_SECTORS, -1)
        headings = in_sectors.argmax(axis=1) + np.arange(_SECTORS) * in_sectors.shape[1]
        best = (best_shifts[headings], headings)
        shift, height = np.divmod(best[0], len(heights))
        positions = np.column_stack([across[shift], heights[height]]) + place.eye
        return Votes(
            scores[best] / (_UNITS_IN_A_SCORE * _PRIOR_UNITS),
            positions,
            headings * self._step,
            self._pitches[pitches[best]],
        )


def _blurred(images: Array) -> Array:
    """(..., columns, rows), with a Gaussian."""

    def weights(size: int) -> Array:
        cells = np.arange(size, dtype=np.float32)
        return np.exp(-np.minimum(0.5 * ((cells[:, None] - cells) / _SURROUNDING_STEPS) ** 2, _NEGLIGIBLE_NATS))

    return weights(images.shape[-2]) @ images @ weights(images.shape[-1])


def _shifts_within(place: Place, steps: int) -> tuple[Array, Array]:
    """The positions that a place stands for, from its eye: (N, 2) shifts across, each with all of the heights."""
    step = place.spacing / steps
    across = (np.arange(steps) - (steps - 1) / 2) * step
    span = HIGHEST_METRES - LOWEST_METRES
    count = round(span / np.clip(step, *_HEIGHT_STEP_LIMITS_METRES))
    heights = LOWEST_METRES + span * (np.arange(count) + 0.5) / count - EYE_METRES
    return np.array(list(product(across, repeat=2)), np.float32), heights.astype(np.float32)


def _directions_in_view(grid: Camera, tilt: Tilt, steps: int) -> tuple[Array, Array, Array, Array]:
    """The azimuths, from left to right, and the elevations that a camera at heading 0 spans, in steps of a circle.

    With them come the cell of the grid that each direction falls on, and whether that is inside it.
    """
    columns = steps // 2 - np.arange(steps)
    rows = np.arange(-steps // 4, steps // 4 + 1)
    azimuth, elevation = np.meshgrid(2 * np.pi * columns / steps, 2 * np.pi * rows / steps, indexing="ij")
    level = np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], -1)
    directions = level @ tilt.rotation()
    cells = grid.project(np.maximum(directions, [-np.inf, -np.inf, 1e-3])).astype(np.float32)
    inside = ((cells > -0.5) & (cells < [grid.width - 0.5, grid.height - 0.5])).all(axis=-1)
    inside &= directions[..., 2] > 0
    across, up = (slice(used.min(), used.max() + 1) for used in np.nonzero(inside))
    return columns[across], rows[up], cells[across, up], inside[across, up]


@compiled
def _vote(
    scores: Array,
    pitches: Array,
    first_headings: Array,
    landmark_rows: Array,
    words: Array,
    tables: Array,
    pitch_prior: Array,
) -> None:
    """For each position and heading, the best mean over the pitches, and which pitch that is."""
    _, heights, headings = scores.shape
    _, columns, rows = tables.shape
    # The headings run on past the full circle, and are folded back afterwards.
    size = (headings + columns + 1) * rows
    sums = np.empty(heights * size, np.int16)
    in_view = np.empty((heights, headings + columns), np.float32)
    values = tables.reshape(-1)
    for position in range(len(scores)):
        sums[:] = 0
        in_view[:] = 0
        for i in range(len(words)):
            first = first_headings[position, i]
            source = np.uint64(words[i] * columns * rows)
            for height in range(heights):
                row = landmark_rows[position, height, i]
                if not 0 <= row < rows:
                    continue
                # The whole table is added as one run, shifted by the row: what spills over meets only empty margins.
                # Unsigned indices spare the check for negative ones, which would keep this from vector instructions.
                target = np.uint64(height * size + (first + 1) * rows - row + len(pitch_prior) // 2)
                for cell in range(np.uint64(columns * rows - len(pitch_prior) // 2)):
                    sums[target + cell] += values[source + cell]
                in_view[height, first] += 1
                in_view[height, first + columns] -= 1
        for height in range(heights):
            own = sums[height * size : (height + 1) * size]
            _best_pitches(scores[position, height], pitches[position, height], own, in_view[height], pitch_prior)


@compiled
def _best_pitches(scores: Array, pitches: Array, sums: Array, in_view: Array, pitch_prior: Array) -> None:
    """`in_view` holds, for each heading, how many more landmarks are in view than at the one before."""
    headings = len(scores)
    rows = len(sums) // (len(in_view) + 1)
    for i in range(1, len(in_view)):
        in_view[i] += in_view[i - 1]
    for i in range(len(in_view) - headings):
        in_view[i] += in_view[headings + i]
    beyond = sums[headings * rows :]
    for i in range(len(beyond)):
        sums[i] += beyond[i]
    for heading in range(headings):
        # The pitch rides in the lowest bits, so that one maximum finds both.
        best = np.int32(0)
        for pitch in range(np.uint64(len(pitch_prior))):
            total = sums[np.uint64((heading + 1) * rows) + pitch] * pitch_prior[pitch]
            best = max(best, np.int32(total * _MOST_PITCHES + np.int32(pitch)))
        scores[heading] = best // _MOST_PITCHES / (in_view[heading] + _IDLE_LANDMARKS)
        pitches[heading] = best % _MOST_PITCHES
