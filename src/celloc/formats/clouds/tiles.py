"""A map that is a folder of tiles, as Autoware and surveyors deliver it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.detect import contents, tile_paths
from celloc.formats.parts import Address, Kind, Part, reading

# Tiles cover their ground once, or twice with wide margins. Scans in the LiDAR's frame cover it once each.
_MAX_OVERLAP = 2.5
_LIDAR_BLIND_METRES = 5


def parts(address: Address, kind: Kind | None) -> list[Part]:
    paths = tile_paths(address.path)
    return [Part("map", f"folder of {len(paths):,} tiles", lambda: _points(paths))]


def _points(paths: list[Path]) -> Iterator[Array]:
    boxes = []
    for path in paths:
        corners = []
        for chunk in _tile_points(path):
            if len(ground := chunk[np.isfinite(chunk[:, :3]).all(axis=1), :2]):
                corners += [ground.min(axis=0), ground.max(axis=0)]
            yield chunk
        if corners:
            boxes.append([np.min(corners, axis=0), np.max(corners, axis=0)])
    if boxes:
        _check_side_by_side(np.array(boxes))


def _tile_points(path: Path) -> Iterator[Array]:
    with reading(path):
        part = contents(Address(path), "map")[0]
        if part.kind != "map":
            raise InputError(f"It holds {part.kind}, so its folder is not one of tiles. Name the map's own file.")
        yield from part.load()


def _check_side_by_side(boxes: Array) -> None:
    low, high = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
    covered = np.prod(boxes[:, 1] - boxes[:, 0], axis=1).sum()
    around_origin = (low < _LIDAR_BLIND_METRES).all() and (high > -_LIDAR_BLIND_METRES).all()
    if around_origin and covered > _MAX_OVERLAP * np.prod(high - low):
        raise InputError(
            "Its clouds lie on top of one another, so they are not tiles of one map. "
            "Name the map's own file or, if they are scans, merge them with 'celloc map --scans'."
        )
