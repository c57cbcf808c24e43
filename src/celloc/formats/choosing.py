"""Which of a file's parts is meant."""

import re
from collections.abc import Callable

from celloc.errors import InputError
from celloc.events.source import EventSource
from celloc.formats.detect import contents
from celloc.formats.parts import FRAME_CAMERA, Address, Kind, Part, named, only
from celloc.formats.recording import EventRecording

_NOUNS = {
    "map": "a map",
    "camera": "a calibration",
    "extrinsic": "an extrinsic",
    "model": "a model",
    "imu": "IMU samples",
}


def candidates(address: Address, kind: Kind) -> list[Part]:
    """The file's parts of this kind, or those that the address names."""
    everything = contents(address, kind)
    parts = [part for part in everything if part.kind == kind]
    if not parts:
        kinds = dict.fromkeys(part.kind for part in everything if part.kind != "unread")
        held = " and ".join(_NOUNS.get(each, each) for each in kinds)
        wanted = _NOUNS.get(kind, kind)
        found = f"It holds {held}, not {wanted}" if held else f"Nothing in it is laid out as {wanted}"
        raise InputError(f"{found}. Give a file with {wanted}{' (--camera)' if kind == 'camera' else ''}.")
    return named(parts, address.name)


def usual(parts: list[Part], address: Address) -> Part:
    """The only one, or the only one that the format's convention puts first."""
    return only(narrowed(parts, lambda part: part.usual), address.path)


def narrowed(parts: list[Part], *tests: Callable[[Part], object]) -> list[Part]:
    """By each test in turn, unless none would pass it."""
    for test in tests:
        if len(parts) > 1:
            parts = list(filter(test, parts)) or parts
    return parts


def of_these_events(parts: list[Part], events: EventSource | None) -> list[Part]:
    """Narrow down by what is known of the events: their topic or group, the side they are named after, their size."""
    if not isinstance(events, EventRecording):
        return parts
    place = events.name.strip("/")
    if place.endswith("events"):
        place = place.rpartition("/")[0]
    sides = _sides(events.name) or _sides(events.path.name) or _sides(events.path.resolve().parent.name)
    # An AEDAT 4 stream is named by its number and its camera.
    source = place.rpartition("/")[2] if place[:1].isdigit() else ""
    return narrowed(
        parts,
        lambda part: place and any(f"/{place}/" in f"/{word}/" for word in (part.name, *part.label.split())),
        lambda part: len(source) > 1 and source in f"{part.name} {part.label}",
        lambda part: re.search("event|dvs", f"{part.name} {part.label}") and part.kind != "imu",
        lambda part: part.label != FRAME_CAMERA,
        lambda part: events.size and part.kind == "camera" and _stated_size(part) == events.size,
        lambda part: len(sides) == 1 and sides == _sides(f"{part.name} {part.label}"),
    )


def _sides(text: str) -> set[str]:
    return set(re.findall(r"(?<![a-z])(left|right)(?![a-z])", text.lower()))


def _stated_size(part: Part) -> tuple[int, int] | None:
    try:
        return part.load().size
    except InputError:
        return None
