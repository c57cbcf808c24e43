"""Which format a file is in. Its first bytes decide; its suffix matters only where a format has no signature."""

import codecs
import importlib
import re
from pathlib import Path

from celloc.errors import InputError
from celloc.formats.parts import Address, Kind, Part

# Modules are imported only when their format turns up, which keeps the start quick.
_SIGNATURES = {
    "containers.hdf5": rb"\x89HDF\r\n|MATLAB 7\.3",
    "clouds.ply": rb"(?i)ply\s",
    "clouds.pcd": rb"(\s*#.*\n)*\s*(VERSION|FIELDS) |# \.PCD",
    "clouds.las": rb"LASF",
    "containers.numpy_files": rb"\x93NUMPY",
    "events.aedat4": rb"#!AER-DAT",
    "bags": rb"#ROSBAG|\x89MCAP|SQLite format 3|rosbag2_bagfile_information",
    "calibration.documents": rb"\s*(<\?xml|<opencv_storage|%YAML)",
    "model": rb"(?s).{4}\0\0\0\0\{\"",
}
_SUFFIXES = {
    "events.prophesee": (".raw", ".dat"),
    "containers.numpy_files": (".npz",),
    "clouds.kitti_scan": (".bin",),
    "calibration.documents": (".yaml", ".yml", ".json"),
}
_HEAD_BYTES = 4096
_LEAST_YAML_KEYS = 4
_FRAMES_COLUMNS = {b"time", b"status", b"reason", b"tx", b"qw"}
_TILE_SUFFIXES = (".ply", ".pcd", ".las", ".laz")
_BAG_NAME = re.compile(r"[^.].*\.(bag(\.active)?|(db3|mcap)(\.zstd)?)", re.IGNORECASE)
_BINARY_SUFFIXES = (".h5", ".hdf5", ".npy", ".aedat4", ".bag", ".mcap", ".db3", *_TILE_SUFFIXES)
_ARCHIVES = rb"PK\x03\x04|\x1f\x8b|\x28\xb5\x2f\xfd|BZh|\xfd7zXZ|7z\xbc\xaf"


def contents(address: Address, kind: Kind | None = None) -> list[Part]:
    """The parts of a file. `kind` settles what a bare table of numbers is."""
    return importlib.import_module(f"celloc.formats.{format_module(address.path, kind)}").parts(address, kind)


def tile_paths(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() in _TILE_SUFFIXES and path.name[0] != ".")


def bag_paths(folder: Path) -> list[Path]:
    """With a piece that the recorder did not close, and without the copy that `rosbag reindex` leaves."""
    names = (path.name for path in folder.iterdir())
    return sorted(folder / name for name in names if _BAG_NAME.fullmatch(name) and ".orig." not in name)


def format_module(path: Path, kind: Kind | None) -> str:
    """The name, under `celloc.formats`, of the module that reads it."""
    if path.is_dir():
        return "clouds.tiles" if (kind == "map" or not bag_paths(path)) and tile_paths(path) else "bags"
    head = _head(path)
    for module, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return module
    suffix = path.suffix.lower()
    is_binary = re.search(rb"[\0-\x08\x0e-\x19]", head)
    if is_binary and head.startswith(b"% "):
        return "events.prophesee"
    for module, suffixes in _SUFFIXES.items():
        # Tables of text are often called .dat too.
        if suffix in suffixes and (is_binary or suffix != ".dat"):
            return module
    if path.name.lower().endswith((".db3.zstd", ".mcap.zstd")):
        return "bags"
    if re.match(_ARCHIVES, head):
        raise InputError("It is a compressed archive. Unpack it first.")
    if suffix in _BINARY_SUFFIXES:
        raise InputError(f"It does not begin as a {suffix} file does, so it is damaged or misnamed. Copy it again.")
    if is_binary:
        raise InputError("Its format is not one that celloc reads. 'celloc inspect --help' lists those.")
    return _text_module(head)


def _head(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise InputError("It is a pipe or a device. Save its contents to a file first.")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
    if not head.strip():
        raise InputError("The file is empty. Copy or export it again.")
    if head.startswith(b"version https://git-lfs"):
        raise InputError("It is a Git LFS pointer, not the data. Run 'git lfs pull'.")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and path.suffix.lower() != ".bin":
        raise InputError("It is UTF-16 text. Save it as UTF-8.")
    return head


def _text_module(head: bytes) -> str:
    if any(set(re.findall(rb"\w+", line)) >= _FRAMES_COLUMNS for line in head.lower().splitlines()):
        return "poses.frames_csv"
    keys = re.findall(rb"(?m)^[ \t]*[A-Za-z_]\w*:(?:\s|$)", head)
    has_rows = re.search(rb"(?m)^-?\d", head)
    return "calibration.documents" if len(keys) >= _LEAST_YAML_KEYS and not has_rows else "containers.text"
