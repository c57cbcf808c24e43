"""DSEC as it is downloaded, with the paper's split.

DSEC has neither poses nor a map. As in the paper, each frame's map is its own disparity image, whose camera is the
origin.
"""

import re
from functools import partial
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.datasets.frames import EventFile, Frames
from celloc.datasets.scene import DataSequence, Scene, split_in_time
from celloc.errors import InputError
from celloc.formats.clouds.dsec_disparity import read_disparity_points, read_disparity_times, read_rectification
from celloc.formats.read import read_camera
from celloc.geometry.trajectory import Trajectory
from celloc.maps.point_map import PointMap

# The letters of each scene's training sequences, and of its test sequence.
_SPLIT = {
    "interlaken_00": ("cdefg", ""),
    "thun_00": ("", "a"),
    "zurich_city_00": ("a", "b"),
    "zurich_city_01": ("abcde", "f"),
    "zurich_city_02": ("abcd", "e"),
    "zurich_city_03": ("", "a"),
    "zurich_city_04": ("abcde", "f"),
    "zurich_city_05": ("a", "b"),
    "zurich_city_06": ("", "a"),
    "zurich_city_07": ("", "a"),
    "zurich_city_08": ("", "a"),
    "zurich_city_09": ("abcd", "e"),
    "zurich_city_10": ("a", "b"),
    "zurich_city_11": ("ab", "c"),
}
_PAPER_CROP_SHARE = 0.75  # 480x360 of 640x480
_SEQUENCE = re.compile(r"(interlaken|thun|zurich_city)_\d\d_[a-z](?![a-z])")
# For each thing that a sequence needs: its bulk archive, its path there, its own download, and its path in that.
_NEEDS = [
    ("train_events", "events/left/events.h5", "events_left.zip", "events.h5"),
    ("train_calibration", "calibration/cam_to_cam.yaml", "calibration.zip", "cam_to_cam.yaml"),
    ("train_disparity", "disparity/timestamps.txt", "disparity_timestamps.txt", "disparity_timestamps.txt"),
    ("train_disparity", "disparity/event/000000.png", "disparity_event.zip", "000000.png"),
]


def holds_dsec(root: Path) -> bool:
    paths = [root.resolve(), *root.iterdir(), *root.glob("train*/*"), *root.glob("train*/train/*")]
    return any(_SEQUENCE.match(path.name) for path in paths)


def dsec_scenes(root: Path, wanted: tuple[str, ...]) -> list[Scene]:
    """The scenes or single sequences that are named; by default the paper's whole split."""
    if own := _SEQUENCE.fullmatch(root.resolve().name):
        root = root.resolve().parent
        wanted = wanted or (own[0],)
    return [_scene(root, name) for name in wanted or _SPLIT]


def _scene(root: Path, name: str) -> Scene:
    if _SEQUENCE.fullmatch(name):
        return Scene(name, "dsec", *split_in_time(_sequence(root, name)), recipe="dsec")
    if name not in _SPLIT:
        raise InputError(f"{root}: no scene {name!r}. Give a sequence such as thun_00_a, or {', '.join(_SPLIT)}.")
    train, test = ([_sequence(root, f"{name}_{letter}") for letter in letters] for letters in _SPLIT[name])
    return Scene(name, "dsec", tuple(train), test[0] if test else None, recipe="dsec")


def _sequence(root: Path, name: str) -> DataSequence:
    files = []
    missing = []
    for archive, bulk_path, download, flat_path in _NEEDS:
        unpacked = f"{name}_{download.removesuffix('.zip')}"
        places = [
            base / place
            for base in (root, root / "train", root / archive, root / archive / "train")
            for place in (f"{name}/{bulk_path}", f"{name}/{flat_path}", f"{name}/{unpacked}", unpacked)
        ]
        found = [path for place in places for path in (place, place / flat_path) if path.is_file()]
        files += found[:1]
        missing += [] if found else [f"DSEC's {name}_{download} into {root / name}, or {archive}.zip (unpack archives)"]
    return DataSequence(name, partial(_read, name, *files), tuple(missing))


def _read(name: str, events: Path, calibration: Path, timestamps: Path, first_image: Path) -> list[Frames]:
    t_us = read_disparity_times(timestamps)
    images = sorted(first_image.parent.glob("[0-9]*.png"))
    if len(t_us) != len(images):
        raise InputError(
            f"{timestamps}: {len(t_us)} times for the {len(images)} images in {first_image.parent}. Unpack them again."
        )
    rectification = read_rectification(calibration)
    truth = Trajectory(t_us, np.tile(rectification.T_rectified_camera, (len(t_us), 1, 1)))
    map_at = partial(_map_at, dict(zip(t_us.tolist(), images, strict=True)), rectification.disparity_to_depth)
    camera = read_camera(f"{calibration}#cam0")
    # No events come before the first image.
    frames = Frames(name, EventFile(events), camera, truth, map_at, scored_share=_PAPER_CROP_SHARE)[1:]
    if len(frames) and not len(frames.with_whole_windows()):
        raise InputError(f"{timestamps}: its times lie outside those of {events}. Use the files of one sequence.")
    return [frames]


def _map_at(images: dict[int, Path], disparity_to_depth: Array, t_us: int) -> PointMap:
    points = read_disparity_points(images[t_us], disparity_to_depth)
    # A map cannot be empty; the camera's own position is a point that gives no pose.
    return PointMap(points if len(points) else np.zeros((1, 3)), denoise=False)
