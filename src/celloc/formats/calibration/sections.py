"""A calibration as nested sections, whose keys differ from tool to tool mostly in case and punctuation."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError

_MAX_DEPTH = 5
# These say what a section holds, not whose it is.
_NOT_NAMES = {"camera", "cameras", "intrinsics", "results", "value0", "imu", "extrincalib", "rosparameters", ""}


class Section:
    """`name` tells it from its like, as `cam1` does. A key is a path such as `distortion.type`, in plain spelling."""

    def __init__(self, entries: Mapping[Any, Any], name: str = "", parent: "Section | None" = None) -> None:
        self.entries = _with_dots_nested(entries)
        self.name = name
        self.parent = parent
        self._values = {plain(key): value for key, value in self.entries.items()}
        self._depth: int = parent._depth + 1 if parent else 0

    def get(self, keys: str) -> Any:
        """The value of the first of the keys, which are set apart by `|`, that is there; else None."""
        return next((value for key in keys.split("|") if (value := self._at(key)) is not None), None)

    def inherited(self, keys: str) -> Any:
        """Also from the sections around it. ORB-SLAM keeps what `Camera1` and `Camera2` share under `Camera`."""
        value = self.get(keys)
        if value is None and self.parent and re.fullmatch(r"camera\d", plain(self.name)):
            value = self.parent.get("|".join(f"camera.{key}" for key in keys.split("|")))
        return self.parent.inherited(keys) if value is None and self.parent else value

    def children(self) -> Iterator["Section"]:
        if self._depth == _MAX_DEPTH:
            return
        if _is_list_of_sections(cameras := self.get("intrinsics")):
            # Basalt lists the cameras' intrinsics, sizes and mounts side by side.
            lists = {
                key: each for key, each in self.entries.items() if isinstance(each, list) and len(each) == len(cameras)
            }
            for index, camera in enumerate(cameras):
                yield self._child({key: each[index] for key, each in lists.items()} | camera, f"cam{index}")
            return
        for key, value in self.entries.items():
            if isinstance(value, Mapping):
                yield self._child(value, key if plain(key) not in _NOT_NAMES else "")
            elif _is_list_of_sections(value):
                yield from (self._child(entries, f"cam{index}") for index, entries in enumerate(value))

    def walk(self) -> Iterator["Section"]:
        yield self
        for child in self.children():
            yield from child.walk()

    def _child(self, entries: Mapping[Any, Any], name: str) -> "Section":
        return Section(entries, f"{self.name}/{name}".strip("/"), self)

    def _at(self, path: str) -> Any:
        key, _, rest = path.partition(".")
        value = self._values.get(key)
        if not rest:
            return value
        return Section(value)._at(rest) if isinstance(value, Mapping) else None


def plain(word: object) -> str:
    return re.sub(r"[^a-z0-9]", "", str(word).lower())


def is_numbers(value: Any) -> bool:
    """Whether it is written as a list or a matrix, rather than as one value or as a section."""
    if isinstance(value, Mapping):
        return "data" in value
    return isinstance(value, list | tuple | np.ndarray) and not _is_list_of_sections(value)


def numbers(values: Any, what: str) -> Array:
    """A flat array from nested lists, or from a matrix in the style of ROS and OpenCV."""
    values = values.get("data") if isinstance(values, Mapping) else values
    try:
        return np.asarray([] if values is None else values, np.float64).ravel()
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"The {what} must be a list of numbers. Correct the file.") from None


def _is_list_of_sections(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, Mapping) for each in value)


def _with_dots_nested(entries: Mapping[Any, Any]) -> dict[str, Any]:
    """ORB-SLAM writes `Camera.fx`."""
    nested: dict[str, Any] = {}
    for key, value in entries.items():
        outer, dot, inner = str(key).partition(".")
        if dot and outer not in entries:
            nested.setdefault(outer, {})[inner] = value
        else:
            nested[str(key)] = value
    return nested
