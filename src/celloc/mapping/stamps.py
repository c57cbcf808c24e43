"""When each scan was made: by its stamp, by its file's name, or by its place in the order."""

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.formats.parts import FileName
from celloc.formats.poses.text import NoTimes
from celloc.formats.read import read_poses
from celloc.formats.scans.folder import ScanFolder
from celloc.formats.scans.scan import Scans
from celloc.formats.times import seconds_text
from celloc.geometry.trajectory import Trajectory

_USUAL_PERIOD_US = 100_000


def own_stamps(scans: Scans, notes: list[str]) -> Array:
    if scans.t_us is not None:
        return scans.t_us
    if isinstance(scans, ScanFolder) and (listed := scans.listed_times()) is not None:
        return listed
    notes.append("The scans are only numbered, so the trajectory's times assume 10 Hz. List theirs in times.txt.")
    return _evenly(len(scans))


def posed_stamps(scans: Scans, poses: FileName) -> tuple[Array, Trajectory]:
    """Each scan's time on the clock of the poses, and those poses. Numbered scans take the poses in order."""
    if scans.t_us is None:
        trajectory = _in_order(poses)
        if len(scans) != len(trajectory):
            raise InputError(
                f"{scans.path}: {len(scans)} numbered scans, but {len(trajectory)} poses. "
                "Give one pose for each scan, or name the scans by their times."
            )
        return trajectory.t_us, trajectory
    trajectory = read_poses(poses)
    readings = scans.possible_times() if isinstance(scans, ScanFolder) else [scans.t_us]
    t_us = max(readings, key=lambda times: trajectory.covers(times).sum())
    if not trajectory.covers(t_us).any():
        own, theirs = (" to ".join(map(seconds_text, times[[0, -1]])) for times in (scans.t_us, trajectory.t_us))
        raise InputError(
            f"{scans.path}: no scan's time ({own} s) is within the poses' times ({theirs} s). Put both on one clock."
        )
    return t_us, trajectory


def _in_order(poses: FileName) -> Trajectory:
    """Poses at distinct times, which are made up where the file has none."""
    try:
        trajectory = read_poses(poses)
    except InputError as error:
        cause = error if isinstance(error, NoTimes) else error.__cause__
        if not isinstance(cause, NoTimes):
            raise
        return Trajectory(_evenly(len(cause.poses)), cause.poses)
    return trajectory if np.diff(trajectory.t_us).all() else Trajectory(_evenly(len(trajectory)), trajectory.poses)


def _evenly(count: int) -> Array:
    return _USUAL_PERIOD_US * np.arange(count)
