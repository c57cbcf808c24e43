"""The table of the layouts in which tools write a camera's intrinsics, and the one reader of them all."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.calibration.intrinsics import Intrinsics, as_streamed, check_calibrated, lens_named, refuse_lens
from celloc.formats.calibration.sections import Section, is_numbers, numbers, plain
from celloc.formats.parts import FRAME_CAMERA, Part
from celloc.geometry.camera import Lens


@dataclass(frozen=True)
class Layout:
    """Keys are as `Section.get` takes them. Several, between spaces, are joined; one that ends in `?` may be missing.

    `intrinsics` give fx, fy, cx and cy, or a camera matrix. Of the `distortions`, the first that is there counts; each
    comes with the lens that its keys imply, if any. A `marker` tells layouts apart that are otherwise alike.
    """

    name: str
    intrinsics: str
    distortions: tuple[tuple[str, Lens | None], ...]
    marker: str = ""
    side: str = ""
    """Which camera it is, where a section holds a pair."""


_MATRIX = "cameramatrix|k|m|intrinsicmatrix|mtx"
_LIST = ("distortioncoefficients|distortioncoeffs|distcoeffs|distcoeff|distortionparameters|distortion|dist|d", None)
_RADTAN = "k1 k2 p1 p2 k3? k4? k5? k6?"
_BY_NAME: tuple[tuple[str, Lens | None], ...] = (
    (_RADTAN, "radtan"),
    ("k1 k2 k3 k4", None),
    _LIST,
)


def _under(sections: str, keys: str) -> str:
    """The same keys, inside any of these sections."""
    return " ".join(
        "|".join(f"{section}.{key}" for section in sections.split("|") for key in choices.split("|"))
        for choices in keys.split()
    )


def _ending(choices: str, suffix: str) -> str:
    return "|".join(key + suffix for key in choices.split("|"))


_VINS = "projectionparameters|distortionparameters"
LAYOUTS = (
    Layout("SVO", "intrinsics", (("distortion.parameters", None),), marker="distortion.type"),
    Layout("Kalibr", "intrinsics", (_LIST,)),
    Layout("DSEC", "cameramatrix", (_LIST,), marker="isrectified|cameratype"),
    Layout("ROS camera_info", _MATRIX, (_LIST,), marker="distortionmodel|projectionmatrix"),
    Layout("OpenCV", _MATRIX, (_LIST,)),
    Layout("iniVation", "focallength principalpoint", (_LIST,), marker="transformationtoc0"),
    Layout("OKVIS", "focallength principalpoint", (_LIST,)),
    Layout("VINS", _under(_VINS, "fx fy cx cy"), ((_under(_VINS, _RADTAN), "radtan"),)),
    Layout("VINS", _under(_VINS, "mu|gamma1 mv|gamma2 u0 v0"), ((_under(_VINS, "k2 k3 k4 k5"), None),)),
    Layout(
        "vikit", "camfx camfy camcx camcy", (("k1 k2 k3 k4", None), ("camd0 camd1? camd2? camd3? camd4?", "radtan"))
    ),
    Layout(
        "Basalt",
        _under("intrinsics", "fx fy cx cy"),
        tuple((_under("intrinsics", keys), lens) for keys, lens in _BY_NAME),
    ),
    Layout("ORB-SLAM", "fx fy cx cy", _BY_NAME),
)
STEREO_LAYOUTS = tuple(
    Layout("OpenCV", _ending(_MATRIX, side), ((_ending(_LIST[0], side), None), _LIST), side=side)
    for side in ("1", "2", "left", "right")
)

# What all the layouts share.
_SIZE = "imagesize|resolution|cameraresolution|imagedimension"
_WIDTH = "imagewidth|width|camwidth"
_HEIGHT = "imageheight|height|camheight"
_LENS_KEYS = ("distortionmodel", "distortiontype", "distortion.type")
_MODEL_KEYS = ("modeltype", "cammodel", "projectiontype")
# These may instead name a kind of file or a make of camera, so only what is known to be a model counts.
_LOOSE_MODEL_KEYS = ("cameramodel", "cameratype", "model", "type")
_OTHER_MODELS = r"\w*(omni|atan|fov|ucm|sphere|ocam|scaramuzza|equirect|spherical|thinprism)\w*|mei|ds|fisheye\d+"
_FISHEYE_FLAG = "fisheyemodel|usefisheyemodel|fisheye"
_LABELS = ("rostopic", "label", "cameraname", "name", "position")
_LEAST_FOCAL_PIXELS = 10
_PLACEHOLDER_LAYOUTS = ("ROS camera_info", "iniVation")


def camera_parts(section: Section, lens: str | None = None) -> Iterator[Part]:
    """`lens` is the user's word, for a file that names none."""
    single = next((layout for layout in LAYOUTS if _fits(layout, section)), None)
    layouts = [layout for layout in (single, *STEREO_LAYOUTS) if layout and _fits(layout, section)]
    for layout in layouts:
        name = f"{section.name}/{layout.side}".strip("/")
        load = partial(_read, layout, section, lens)
        yield Part("camera", layout.name, load, name, _label(section), usual=plain(name) in ("cam0", "c0"))
    if not layouts:
        for child in section.children():
            yield from camera_parts(child, lens)


def read_kalibr_entry(entry: Mapping[str, Any]) -> Intrinsics:
    return _read(next(layout for layout in LAYOUTS if layout.name == "Kalibr"), Section(entry), None)


def _fits(layout: Layout, section: Section) -> bool:
    values = _values(layout.intrinsics, section)
    if values is None or (layout.marker and section.get(layout.marker) is None):
        return False
    return len(values) > 1 or is_numbers(values[0])


def _values(keys: str, section: Section) -> list[Any] | None:
    values: list[Any] = []
    missing = 0
    for choices in keys.split():
        value = section.get(choices.replace("?", ""))
        if value is not None:
            values += [*[0.0] * missing, value]
            missing = 0
        elif choices.endswith("?"):
            missing += 1
        else:
            return None
    return values


def _joined(values: list[Any], what: str) -> Array:
    if any(isinstance(value, Mapping) and not is_numbers(value) for value in values):
        raise InputError(f"The {what} must be a list of numbers. Correct the file.")
    return np.concatenate([numbers(value, what) for value in values])


def _read(layout: Layout, section: Section, given_lens: str | None) -> Intrinsics:
    lens = _stated_lens(layout, section, given_lens)
    distortion = None
    for keys, implied in layout.distortions:
        if (values := _values(keys, section)) is not None:
            distortion = _joined(values, "distortion coefficients")
            lens = lens or implied
            break
    if distortion is None:
        # Kalibr leaves them out for an ideal lens.
        is_ideal = layout.name == "Kalibr" and not lens and not any("dist" in plain(key) for key in section.entries)
        if lens != "pinhole" and not is_ideal:
            raise InputError("It has intrinsics but no distortion_coefficients. Add them, as zeros if there are none.")
        distortion = np.zeros(0)
    intrinsics = _joined(_values(layout.intrinsics, section) or [], "intrinsics")
    if layout.name in _PLACEHOLDER_LAYOUTS:
        check_calibrated(intrinsics, distortion, _size(section), "It")
    found = Intrinsics.of(intrinsics, lens, distortion, _size(section))
    if max(found.optics.cx, found.optics.cy) < 1 and found.optics.fx < _LEAST_FOCAL_PIXELS:
        raise InputError("Its intrinsics are shares of the image's size. Give them in pixels.")
    if found.size is None or section.get("roi|binningx") is None:
        return found
    region = [section.get(f"roi.{key}") or 0 for key in ("xoffset", "yoffset", "width", "height")]
    binning = [section.get(key) or 0 for key in ("binningx", "binningy")]
    return as_streamed(found.optics, numbers(region, "region of interest"), numbers(binning, "binning"))


def _stated_lens(layout: Layout, section: Section, given: str | None) -> Lens | None:
    """None where the file names none. "Pinhole" as a camera's model names a projection, and leaves the lens open."""
    lenses: set[Lens] = set()
    for key in (*_MODEL_KEYS, *_LOOSE_MODEL_KEYS):
        word = section.inherited(key)
        if not isinstance(word, str) or plain(word) == "pinhole":
            continue
        if lens := lens_named(word):
            lenses.add(lens)
        elif key in _MODEL_KEYS or re.fullmatch(_OTHER_MODELS, plain(word)):
            raise refuse_lens(f"The camera model {word[:40]!r} is not supported.")
    for word in filter(None, [*map(section.inherited, _LENS_KEYS), given]):
        if not (lens := lens_named(word)):
            raise refuse_lens(f"The lens model {str(word)[:40]!r} is unknown.")
        lenses.add(lens)
    # In VINS's files, "fisheye" switches on a mask.
    flag = section.inherited(_FISHEYE_FLAG) if layout.intrinsics == _MATRIX else None
    if flag is not None and plain(flag) not in ("0", "false", "no"):
        lenses.add("equidistant")
    elif flag is not None and not lenses:
        lenses.add("radtan")
    if len(lenses) > 1:
        raise InputError(
            f"Its lens is named as both {' and '.join(sorted(lenses))}. Keep the one it was calibrated as."
        )
    return lenses.pop() if lenses else None


def _size(section: Section) -> Any:
    """The nearest section that states one counts."""
    sides = [section.get(_WIDTH), section.get(_HEIGHT)]
    size = sides if any(sides) else section.get(_SIZE)
    if isinstance(size, Mapping) and not is_numbers(size):
        return _size(Section(size))
    if size is None:
        sides = [section.inherited(_WIDTH), section.inherited(_HEIGHT)]
        return sides if all(sides) else section.inherited(_SIZE)
    return size


def _label(section: Section) -> str:
    if section.get("cameratype") == "event" and not section.get("isrectified"):
        return f"events/{section.get('cameralocation')}"
    if section.get("cameratype") in ("event", "frame"):
        return FRAME_CAMERA
    return " ".join(str(word) for key in _LABELS if (word := section.get(key)))
