"""Calibrations in YAML, JSON or OpenCV's XML."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from celloc.errors import InputError
from celloc.formats.calibration.layouts import camera_parts
from celloc.formats.calibration.sections import Section
from celloc.formats.calibration.transforms import extrinsic_parts
from celloc.formats.parts import Address, Kind, Part, decoding

MAX_BYTES = 1 << 20
_MAX_VALUES = 1_000_000
# OpenCV's first line, a comment in JSON, and a fence copied from a README.
_NOT_YAML = re.compile(r"(?m)^ *(%YAML|//|```).*")


class _Loader(yaml.SafeLoader):
    """Safe, and able to read OpenCV's tagged matrices."""


_Loader.add_multi_constructor("tag:yaml.org,2002:opencv-", lambda loader, _, node: loader.construct_mapping(node, True))


def parts(address: Address, kind: Kind | None) -> list[Part]:
    document = Section(load_document(address.path))
    cameras = list(camera_parts(document, address.lens))
    found = cameras + extrinsic_parts(document, cameras)
    if not found:
        raise InputError(
            "It has no camera or transform in a known layout. Give a Kalibr camera chain, a ROS camera_info, "
            "OpenCV's camera_matrix and distortion_coefficients, or a matrix under T_body_camera."
        )
    return found


def load_document(path: Path, any_size: bool = False) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES and not any_size:
        raise InputError("It is over 1 MB, too large for a calibration. Check that this is the right file.")
    text = path.read_text("utf-8-sig", errors="replace").replace("\t", "  ").replace("\N{NO-BREAK SPACE}", " ")
    if text.lstrip().startswith("<"):
        with decoding("XML"):
            document = _xml_value(ElementTree.fromstring(text.strip()))
    else:
        text = _NOT_YAML.sub("", text)
        # OpenCV's older releases leave out the space after a colon.
        text = re.sub(r"(?m)^( *[\w.]+):(?=[-\d\[])", r"\1: ", text)
        with decoding("YAML"):
            document = next((found for found in yaml.load_all(text, _Loader) if found is not None), None)
            _check_size(document)
    return {str(key): value for key, value in document.items()} if isinstance(document, dict) else {"matrix": document}


def _xml_value(element: ElementTree.Element) -> Any:
    """OpenCV names a list's items "_", and puts a list of numbers in one element."""
    if not len(element):
        words = (element.text or "").replace('"', " ").split()
        return words[0] if len(words) == 1 else words
    if all(child.tag == "_" for child in element):
        return list(map(_xml_value, element))
    return {child.tag: _xml_value(child) for child in element}


def _check_size(document: Any) -> None:
    """YAML's aliases can nest a few lines into billions of values, or into a loop."""
    waiting = [document]
    count = 0
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list | tuple):
            count += len(value)
            waiting += value.values() if isinstance(value, dict) else value
        if count > _MAX_VALUES:
            raise InputError("Its aliases expand to over a million values. Check that this is the right file.")
