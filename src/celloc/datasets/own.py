"""A user's own recording: events, a map, a calibration and true poses."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.datasets.frames import EventFile, Frames
from celloc.datasets.scene import DataSequence, Scene, split_in_time
from celloc.datasets.settings import DataSettings
from celloc.errors import InputError
from celloc.events.packet import WINDOW_US
from celloc.formats.read import read_map
from celloc.runs.recording import CalibratedRecording

_CLOCK_JITTER = 0.05
_ROLES = ("events", "map", "camera", "truth")


def holds_own_recording(folder: Path) -> bool:
    return any(_named(folder, role) for role in ("map", "truth"))


def own_scene(settings: DataSettings, folder: Path | None = None) -> Scene:
    """A file that the settings do not give is looked for in the folder, by its name."""
    files: dict[str, Any] = {role: getattr(settings, role) or _only(folder, role) for role in _ROLES}
    if missing := [role for role in _ROLES if role != "camera" and not files[role]]:
        remedy = f"Give --{', --'.join(missing)}"
        raise InputError(f"{folder}: no file named {' or '.join(missing)}. {remedy}." if folder else f"{remedy} too.")
    name = folder.resolve().name if folder else files["events"].stem
    sequence = DataSequence(name, partial(_read, name, settings, **files))
    return Scene(name, "own", *split_in_time(sequence), indoor=settings.indoor)


def _named(folder: Path, role: str) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.stem.lower() == role)


def _only(folder: Path | None, role: str) -> Path | None:
    found = _named(folder, role) if folder else []
    if len(found) > 1:
        raise InputError(f"{folder}: holds {' and '.join(path.name for path in found)}. Choose one with --{role}.")
    return found[0] if found else None


def _read(name: str, settings: DataSettings, events: Path, map: Path, camera: Path | None, truth: Path) -> list[Frames]:
    recording = CalibratedRecording(events, camera, settings.extrinsic, settings.time_offset, truth)
    poses = recording.poses(truth)
    file = EventFile(events, recording.events)
    frames = Frames(name, file, recording.camera, poses, read_map(map)).with_whole_windows()
    if not len(frames):
        raise recording.outside(truth, poses.t_us)
    return [frames[_one_for_each_window(frames.truth.t_us)]]


def _one_for_each_window(t_us: Array) -> Array:
    """Poses at a higher rate would give frames that share their events. A 10 Hz clock may jitter."""
    chosen = [0]
    spacing_us = (1 - _CLOCK_JITTER) * WINDOW_US
    while (following := int(np.searchsorted(t_us, t_us[chosen[-1]] + spacing_us))) < len(t_us):
        chosen.append(following)
    return np.array(chosen)
