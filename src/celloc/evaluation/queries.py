"""A scene's test frames, each with the offset of its guess."""

import csv
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.datasets.frames import Frames, spread
from celloc.datasets.scene import Scene, require_files
from celloc.errors import InputError
from celloc.evaluation.protocol import Protocol
from celloc.geometry.poses import random_offsets
from celloc.methods.base import Sample

_COLUMNS = ("tx", "ty", "tz", "rx", "ry", "rz")
_PUBLISHED_FORWARD_METRES = 0.1


@dataclass(frozen=True, eq=False)
class Queries:
    frames: Frames
    offsets: Array
    origin: str
    """Where the offsets came from."""
    protocol: Protocol

    def __len__(self) -> int:
        return len(self.frames)

    def __iter__(self) -> Iterator[Sample]:
        return (self.sample(index) for index in range(len(self)))

    def sample(self, index: int) -> Sample:
        return self.frames.scored_sample(index, self.offsets[index], self.protocol.published)


def tested_scenes(scenes: list[Scene], protocol: Protocol) -> list[Scene]:
    """The scenes that have a test recording, once their files are known to be there."""
    tested = [scene.tested_whole() if protocol.whole else scene for scene in scenes if scene.test]
    if not tested:
        raise InputError(f"The paper's split only trains on {scenes[0].name}. Name one of its sequences with --scene.")
    names = [scene.test.name for scene in tested if scene.test]
    require_files(scene.test for scene in tested if scene.test)
    if protocol.offsets and not any(_list_for(name, protocol) for name in names):
        raise InputError(f"{protocol.offsets}: no list of offsets for {names[0]}. Give its CSV file.")
    if protocol.offsets and protocol.offsets.is_file() and len(tested) > 1:
        raise InputError(f"{protocol.offsets}: one list cannot serve {len(tested)} scenes. Give a folder of lists.")
    return tested


def queries_of(scene: Scene, protocol: Protocol) -> Queries:
    """A frame's offset depends neither on the other scenes nor on how many frames are chosen."""
    assert scene.test
    frames = scene.test.frames()[0]
    if path := _list_for(frames.name, protocol):
        offsets = read_offsets(path)
        origin = f"{path} (CRC-32 {zlib.crc32(path.read_bytes()):08x})"
        if len(offsets) < len(frames):
            raise InputError(f"{path}: {len(offsets)} offsets for {len(frames)} frames. Give one row for each frame.")
    else:
        offsets = _seeded(frames, protocol)
        origin = f"seed {protocol.seed}"
    chosen = spread(len(frames), protocol.frames or len(frames))
    return Queries(frames[chosen], offsets[chosen], origin, protocol)


def conditions(scenes: list[Scene], protocol: Protocol) -> str:
    """What a reader of the figures must be told."""
    scoring = "Every solved pose is scored, trusted or not. A frame without a pose counts as an infinite error."
    if protocol.published:
        scoring = (
            "Published protocol, with its mistakes: forward offsets reach only 10 cm, flow is cut to whole pixels, the "
            "pose is inverted wrongly, frames without a pose are left out, and M3ED's map is cut around the true pose."
        )
    if any(scene.family == "dsec" for scene in scenes):
        scoring += "\nOn DSEC, every model sees only the paper's central crop: the maps end at the true view's border."
    return scoring


def read_offsets(path: Path) -> Array:
    """Rows of metres and radians."""
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        try:
            rows = [[float(row[name]) for name in _COLUMNS] for row in csv.DictReader(file, skipinitialspace=True)]
        except (KeyError, TypeError, ValueError, csv.Error):
            rows = []
    offsets = np.array(rows).reshape(-1, 6)
    if not len(offsets) or not np.isfinite(offsets).all():
        raise InputError(f"{path}: not a list of offsets. Give a CSV file of numbers, headed {','.join(_COLUMNS)}.")
    return offsets


def _list_for(sequence: str, protocol: Protocol) -> Path | None:
    if protocol.offsets is None or protocol.offsets.is_file():
        return protocol.offsets
    metres, degrees = protocol.init_error
    names = (f"test_RT_seq_{sequence}_{degrees:.2f}_{metres:.2f}.csv", f"{sequence}.csv")
    return next((path for path in sorted(protocol.offsets.rglob("*.csv")) if path.name in names), None)


def _seeded(frames: Frames, protocol: Protocol) -> Array:
    metres, degrees = protocol.init_error
    rng = np.random.default_rng([protocol.seed, zlib.crc32(frames.name.encode(errors="replace"))])
    offsets = random_offsets(rng, len(frames), metres, degrees)
    if protocol.published:
        offsets[:, 2] *= min(1, _PUBLISHED_FORWARD_METRES / metres)
    return offsets
