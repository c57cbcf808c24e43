"""`celloc inspect`."""

from collections.abc import Iterator
from json import dumps
from typing import Annotated, Any

import tyro

_MAX_LISTED_PARTS = 40
_COUNTED = {"events": "events", "map": "points", "scans": "scans", "poses": "poses", "imu": "samples"}
_LEFT_OUT = {"not_finite": "not finite", "strays": "far out of order"}


def run(
    file: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="FILE")],
    json: tyro.conf.FlagCreatePairsOff[bool] = False,
) -> None:
    """Say what a file holds. It is read to its end, so damage shows up here.

    Events: HDF5 (DSEC, M3ED, MVSEC, plain), Prophesee RAW and DAT, AEDAT 4, ROS 1 and ROS 2 bags, text, NumPy.

    Maps: PCD, PLY, LAS, LAZ, KITTI .bin, XYZ text, NumPy.

    Scans: PointCloud2 and Livox topics.

    Cameras: Kalibr, ROS camera_info, OpenCV, iniVation, VINS, SVO, ORB-SLAM, Basalt, DSEC, M3ED, RPG calib.txt.

    Poses: TUM, KITTI, EuRoC, M3ED, MVSEC, LIO-SAM, FAST-LIO, pose, odometry and path topics, /tf.

    IMUs: bags, AEDAT 4, M3ED, MVSEC, EuRoC and other text.

    Example: celloc inspect 'drive.bag#/left/events'

    Args:
        file: A file, a bag's folder, or "fast" for the shipped model. After #, name one camera or topic in it.
        json: Print one JSON object.
    """
    from celloc.formats.description import describe

    if file == "fast":
        from celloc.methods.checkpoint import model_path

        file = str(model_path(file))
    facts = describe(file)
    print(dumps(facts) if json else "\n".join(f"{label:<12}{_printable(text)}" for label, text in _lines(facts)))


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from celloc.formats.times import seconds_text

    yield from ((key, facts[key]) for key in ("kind", "format", "name", "frame", "method", "sha256") if key in facts)
    if "count" in facts:
        yield _COUNTED[facts["kind"]], _count(facts)
    if "x_max" in facts:
        yield "pixels", f"x up to {facts['x_max']}, y up to {facts['y_max']}"
    if "point_times" in facts:
        times, intensity = ("with" if facts[key] else "without" for key in ("point_times", "with_intensity"))
        yield "points", f"{facts['points']:,}, {times} their own times, {intensity} intensity"
    if "t_start_us" in facts:
        first, last = facts["t_start_us"], facts["t_end_us"]
        yield "time", f"{seconds_text(first)} to {seconds_text(last)} s ({(last - first) / 1e6:.3f} s)"
    if facts.get("gaps"):
        yield "gaps", f"{facts['gaps']:,}, in which no pose is interpolated"
    if "time_shift_us" in facts:
        yield "time shift", f"{facts['time_shift_us']:,} µs, which Metavision's tools subtract and celloc does not"
    if facts["kind"] in ("events", "camera"):
        yield "sensor", f"{facts['width']}x{facts['height']}" if "width" in facts else "size not stated"
    if "fx" in facts:
        yield "intrinsics", ", ".join(f"{name} {facts[name]:.2f}" for name in ("fx", "fy", "cx", "cy"))
        yield "lens", " ".join([facts["lens"], *(f"{value:.4g}" for value in facts["distortion"])])
    for axis, low, high in zip("xyz", *facts.get("bounds", ([], [])), strict=False):
        yield axis, f"{low:.3f} to {high:.3f} ({high - low:.3f} m)"
    if facts["kind"] == "map":
        yield "intensity", "{:g} to {:g}".format(*facts["intensity"]) if "intensity" in facts else "none"
    yield from _block(
        "T_body_cam", [" ".join(f"{each:10.6f}" for each in row) for row in facts.get("T_body_camera", [])]
    )
    if "parameters" in facts:
        yield "parameters", f"{facts['parameters']:,}"
        yield "settings", dumps(facts["settings"])
    yield from _block(
        "holds", [f"#{each['name']}: {each['kind']} ({each['format']})" for each in facts.get("parts", [])]
    )
    yield from _block("not read", [f"{each['name']} ({each['format']})" for each in facts.get("unread", [])])
    if "note" in facts:
        yield "note", facts["note"]


def _count(facts: dict[str, Any]) -> str:
    text = f"{facts['count']:,}"
    if "on" in facts:
        text += f", of which {facts['on']:,} are ON"
    for key, words in _LEFT_OUT.items():
        if facts.get(key):
            text += f"; left out: {facts[key]:,} {words}"
    return text


def _block(label: str, rows: list[str]) -> Iterator[tuple[str, str]]:
    for index, row in enumerate(rows[:_MAX_LISTED_PARTS]):
        yield "" if index else label, row
    if len(rows) > _MAX_LISTED_PARTS:
        yield "", f"and {len(rows) - _MAX_LISTED_PARTS} more; --json lists all"


def _printable(text: str) -> str:
    """Names come from the file, and must not be able to steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
