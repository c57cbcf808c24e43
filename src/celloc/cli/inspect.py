"""`celloc inspect`."""

from json import dumps
from typing import Annotated, Any

import tyro

_MAX_LISTED_PARTS = 40


def run(
    file: Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="FILE")],
    json: tyro.conf.FlagCreatePairsOff[bool] = False,
) -> None:
    """Say what a file holds. It is read to its end, so damage shows up here.

    Events: HDF5 (DSEC, M3ED, MVSEC, plain), Prophesee RAW and DAT, AEDAT 4, ROS 1 and ROS 2 bags, text, NumPy.

    Maps: PCD, PLY, LAS, LAZ, KITTI .bin, XYZ text, NumPy.

    Scans: PointCloud2 and Livox topics.

    Cameras: Kalibr, ROS camera_info, OpenCV, DSEC, M3ED, RPG calib.txt.

    Poses: TUM, KITTI, EuRoC, M3ED, MVSEC, pose and odometry topics.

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


def _lines(facts: dict[str, Any]) -> list[tuple[str, str]]:
    from celloc.formats.times import seconds_text

    lines: list[tuple[str, str]] = [
        (key, facts[key]) for key in ("kind", "format", "name", "method", "sha256") if key in facts
    ]
    if "on" in facts:
        lines.append(("events", f"{facts['count']:,}, of which {facts['on']:,} are ON"))
        lines.append(("pixels", f"x up to {facts['x_max']}, y up to {facts['y_max']}"))
    elif facts["kind"] == "scans":
        lines.append(("scans", f"{facts['count']:,} in the frame {facts['frame']!r}, with {facts['points']:,} points"))
        lines.append(("point times", "yes" if facts["point_times"] else "none"))
        lines.append(("intensity", "yes" if facts["with_intensity"] else "none"))
    elif "count" in facts:
        left_out = f", without {facts['not_finite']:,} that are not finite" if facts.get("not_finite") else ""
        lines.append(("points" if facts["kind"] == "map" else "poses", f"{facts['count']:,}{left_out}"))
    if "t_start_us" in facts:
        first, last = facts["t_start_us"], facts["t_end_us"]
        lines.append(("time", f"{seconds_text(first)} to {seconds_text(last)} s ({(last - first) / 1e6:.3f} s)"))
    if facts["kind"] in ("events", "camera"):
        lines.append(("sensor", f"{facts['width']}x{facts['height']}" if "width" in facts else "size not stated"))
    if "fx" in facts:
        lines.append(("intrinsics", ", ".join(f"{name} {facts[name]:.2f}" for name in ("fx", "fy", "cx", "cy"))))
        lines.append(("lens", " ".join([facts["lens"], *(f"{value:.4g}" for value in facts["distortion"])])))
    for axis, low, high in zip("xyz", *facts.get("bounds", ([], [])), strict=False):
        lines.append((axis, f"{low:.3f} to {high:.3f} ({high - low:.3f} m)"))
    if facts["kind"] == "map":
        lines.append(("intensity", "{:g} to {:g}".format(*facts["intensity"]) if "intensity" in facts else "none"))
    for index, row in enumerate(facts.get("T_body_camera", [])):
        lines.append(("" if index else "T_body_cam", " ".join(f"{value:10.6f}" for value in row)))
    if "parameters" in facts:
        lines += [("parameters", f"{facts['parameters']:,}"), ("settings", dumps(facts["settings"]))]
    for index, part in enumerate(facts.get("parts", [])[:_MAX_LISTED_PARTS]):
        lines.append(("" if index else "holds", f"#{part['name']}: {part['kind']} ({part['format']})"))
    return lines + ([("note", facts["note"])] if "note" in facts else [])


def _printable(text: str) -> str:
    """Names come from the file, and must not be able to steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
