"""Telling which dataset a folder holds."""

from collections import Counter
from pathlib import Path

from celloc.datasets.dsec import dsec_scenes, holds_dsec
from celloc.datasets.m3ed import m3ed_scenes, sequences_in
from celloc.datasets.own import holds_own_recording, own_scene
from celloc.datasets.scene import Scene
from celloc.datasets.settings import DataSettings
from celloc.errors import InputError


def find_scenes(settings: DataSettings) -> list[Scene]:
    """Only looks at the names of files."""
    if settings.simulated:
        raise InputError("Only training takes --data simulated. Write a recording with `celloc simulate`, and give it.")
    if not settings.data and not settings.events:
        raise InputError("No data was given. Give --data FOLDER, or --events, --map, --camera and --truth.")
    if len(settings.data) > 1 and (settings.events or settings.truth):
        raise InputError("--events and --truth belong to one recording. Give one --data folder with them, or none.")
    scenes = [scene for folder in settings.data for scene in _scenes_in(folder, settings)] or [own_scene(settings)]
    name, count = Counter(scene.name for scene in scenes).most_common(1)[0]
    if count > 1:
        raise InputError(f"Two scenes are named {name}. Give each once, or rename a folder.")
    return scenes


def _scenes_in(folder: Path, settings: DataSettings) -> list[Scene]:
    if holds_own_recording(folder):
        if settings.scene:
            raise InputError(f"{folder}: one recording has no scenes to choose from. Leave out --scene.")
        return [own_scene(settings, folder)]
    scenes_of = m3ed_scenes if sequences_in(folder) else dsec_scenes if holds_dsec(folder) else None
    if scenes_of is None:
        raise InputError(
            f"{folder}: no dataset here. Give a folder with M3ED's <sequence>_data.h5, _pose_gt.h5 and _global.pcd, "
            "with DSEC's unpacked sequences, or with files named events, map, camera and truth."
        )
    own_flags = (settings.events, settings.map, settings.camera, settings.truth, settings.extrinsic)
    if any(own_flags) or settings.time_offset:
        raise InputError(f"{folder}: a public dataset brings its own files and clock. Give only --data and --scene.")
    return scenes_of(folder, settings.scene)
