"""A simulated recording as a user's files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from celloc.errors import InputError
from celloc.files import replacing
from celloc.formats.calibration.kalibr import write_camera
from celloc.formats.clouds.ply import write_ply
from celloc.formats.events.dsec import write_events
from celloc.formats.poses.tum import write_tum
from celloc.geometry.trajectory import Trajectory
from celloc.limits import DEFAULT_INIT_ERROR
from celloc.progress import progress
from celloc.simulator.recording import Recording

FILES = ("events.h5", "map.ply", "camera.yaml", "init.tum", "truth.tum")
_MARKER = "scenario.txt"


def write_recording(recording: Recording, folder: Path, init_error: tuple[float, float] = DEFAULT_INIT_ERROR) -> None:
    """Write `FILES`, with a guess and a true pose for the end of every window. Only simulated files are replaced."""
    events, points, camera, init, truth = (folder / name for name in FILES)
    times = recording.query_times_us
    guesses = recording.guesses(*init_error)
    with simulated_folder(recording, folder, FILES):
        packets = progress(recording.packets(), "Simulating", len(times), "window")
        write_events(events, packets, (recording.camera.width, recording.camera.height))
        write_ply(points, recording.cloud)
        write_camera(camera, recording.camera)
        write_tum(init, guesses)
        write_tum(truth, Trajectory(times, recording.truth.at(times)))


@contextmanager
def simulated_folder(recording: Recording, folder: Path, files: Sequence[str]) -> Iterator[None]:
    """Mark the folder as simulated while these files are written, unless a user's own are in their place."""
    if not (folder / _MARKER).exists():
        if any((folder / name).exists() for name in files):
            raise InputError(f"{folder}: holds a recording that was not simulated. Give another folder.")
        _describe(recording, folder)
    yield
    _describe(recording, folder)


def _describe(recording: Recording, folder: Path) -> None:
    with replacing(folder / _MARKER) as partial:
        partial.write_text(f"{recording.scenario}\n")
