"""When few poses are trusted: undo each usual mistake on a few frames, and name the one whose undoing helps."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import T_BODY_FORWARD_CAMERA, invert, make_pose, pose_distance
from celloc.geometry.quaternions import matrix_quaternion, quaternion_matrix
from celloc.localizer import Localizer
from celloc.maps.point_map import PointMap
from celloc.maps.render import render
from celloc.runs.clocks import time_shift_advice
from celloc.runs.recording import CalibratedRecording

MAX_SOLVES = 40
# Inverted poses, wrong units and the like leave no frame trusted, but for a rare accident.
_NO_GROSS_MISTAKE_SHARE = 0.1
_CONFIRMATIONS = 2
_MIN_DEPTH_SHARE = 0.03
_WIDER = 3
# Surfaces in metres put hundreds of points into a tile.
_MIN_POINTS_PER_TILE = 20
_FILLED_WIDTH_SHARE = 0.9
_MAX_CENTRE_RATIO = 1.25
_MAX_RESCALED_POINTS = 5_000_000
_T_BODY_FRD_CAMERA = np.array([[0.0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
_T_OPENGL_CAMERA = np.diag([1.0, -1, -1, 1])


@dataclass(frozen=True, eq=False)
class Probe:
    """A frame to solve again."""

    events: Events
    T_map_guess: Array


@dataclass(frozen=True, eq=False)
class _Trial:
    """The inputs as they would be without one mistake."""

    advice: str
    guesses: Array
    windows: list[Events]
    point_map: PointMap
    camera: Camera
    init_error: tuple[float, float]


def diagnose(
    localizer: Localizer,
    probes: Sequence[Probe],
    init_error: tuple[float, float],
    recording: CalibratedRecording,
    trusted_share: float = 0.0,
) -> str:
    """Advice on frames that were not trusted, from at most `MAX_SOLVES` more queries. It changes no input."""
    guesses = np.array([probe.T_map_guess for probe in probes])
    given = _Trial("", guesses, [probe.events for probe in probes], localizer.point_map, localizer.camera, init_error)
    gross_mistakes = _gross_mistakes(given, recording) if trusted_share < _NO_GROSS_MISTAKE_SHARE else iter(())
    solver = copy.copy(localizer)
    solves = 0
    for trial in chain(gross_mistakes, [_wider_search(given)]):
        solver.point_map = trial.point_map
        solver.camera = trial.camera
        needed = min(_CONFIRMATIONS, len(trial.windows))
        confirmed = 0
        for index, (events, guess) in enumerate(zip(trial.windows, trial.guesses, strict=True)):
            if confirmed + len(trial.windows) - index < needed or solves == MAX_SOLVES:
                break
            if not _sees_map(trial, guess):
                continue
            solves += 1
            estimate = solver.localize(events, guess, trial.init_error)
            if estimate.trusted and estimate.T_map_camera is not None:
                # A wider search that ends inside the first bounds is only a second roll of the dice.
                by_luck = trial.init_error != init_error and _near(estimate.T_map_camera, guess, init_error)
                confirmed += 0 if by_luck else 1
            if confirmed == needed:
                return f"{trial.advice} With that change, {confirmed} of {index + 1} frames tried again were trusted."
    return _unexplained(given, trusted_share)


def _unexplained(given: _Trial, trusted_share: float) -> str:
    if trusted_share >= _NO_GROSS_MISTAKE_SHARE:
        return (
            "Some frames are trusted, which rules out a gross mistake in the inputs. If the others lie in one part of "
            "the map, it may have too few edges in depth there, or have changed."
        )
    if not any(_sees_map(given, guess) for guess in given.guesses):
        low, high = given.point_map.bounds
        return (
            f"The guesses see little or none of the map. One is at {_point(given.guesses[0, :3, 3])}, and the map "
            f"reaches from {_point(low)} to {_point(high)}. Give poses in the map's frame, and both in metres."
        )
    return (
        "None of the usual mistakes in poses, units or calibration explains the untrusted frames. Look at the 'Before' "
        "pictures in report.html: if the map shows another place than the events do, check the guesses and "
        "--time-offset; if it shows the same place, the scene may have too few edges in depth."
    )


def _gross_mistakes(given: _Trial, recording: CalibratedRecording) -> Iterator[_Trial]:
    """Those that leave a mark on the inputs come first, then the commonest."""
    T_body_camera = recording.T_body_camera
    extrinsic = np.eye(4) if T_body_camera is None else T_body_camera
    written = given.guesses @ invert(extrinsic)
    yield from _unit_trials(given, written, extrinsic)
    yield from _resolution_trials(given)
    yield from _time_shift_trials(given, recording)
    tried = [given.guesses]
    for advice, guesses in _pose_readings(written, T_body_camera):
        if not any(_near(guesses, earlier, given.init_error) for earlier in tried):
            tried.append(guesses)
            yield replace(given, advice=advice, guesses=guesses)
    yield from _mirror_trials(given)


def _wider_search(given: _Trial) -> _Trial:
    metres = _WIDER * given.init_error[0]
    degrees = min(_WIDER * given.init_error[1], 180)
    advice = f"The guesses seem rougher than stated. Give --init-error {metres:g} {degrees:g}."
    return replace(given, advice=advice, init_error=(metres, degrees))


def _time_shift_trials(given: _Trial, recording: CalibratedRecording) -> Iterator[_Trial]:
    shift_us = recording.events.time_shift_us
    if shift_us and shift_us != recording.time_offset_us:
        t_us = np.array([events.end_us for events in given.windows]) - recording.time_offset_us + shift_us
        recorded = recording.records(t_us)
        windows = [recording.window(end_us) for end_us in t_us[recorded].tolist()]
        yield replace(given, advice=time_shift_advice(shift_us), guesses=given.guesses[recorded], windows=windows)


def _mirror_trials(given: _Trial) -> Iterator[_Trial]:
    last_x, last_y = given.camera.width - 1, given.camera.height - 1
    for how, remedy, flip_x, flip_y in (
        ("mirrored left to right", f"each x by {last_x} - x", True, False),
        ("mirrored top to bottom", f"each y by {last_y} - y", False, True),
        ("upside down", f"each x by {last_x} - x and each y by {last_y} - y", True, True),
    ):
        advice = f"The events seem to be {how}. Turn off the flip in the camera's driver, or replace {remedy}."
        windows = [
            Events(
                each.t_us,
                last_x - each.x if flip_x else each.x,
                last_y - each.y if flip_y else each.y,
                each.on,
                each.end_us,
            )
            for each in given.windows
        ]
        yield replace(given, advice=advice, windows=windows)


def _pose_readings(written: Array, T_body_camera: Array | None) -> Iterator[tuple[str, Array]]:
    """Camera poses under other readings of the pose file: one mistake, then two."""
    contents = {
        "The poses seem to be inverted (camera from map). Invert them: their translation is the position in the map.": (
            invert(written)
        ),
        "The quaternions seem to be in the order w x y z. Write them as x y z w.": _rolled_quaternions(written, -1),
        "The quaternions seem to be x y z w in a format that has w first. Move w first.": _rolled_quaternions(
            written, 1
        ),
    }
    if T_body_camera is None:
        mounts = {
            "The poses seem to be a body's, with x forward and z up. Give --extrinsic forward.": T_BODY_FORWARD_CAMERA,
            "The poses seem to be a body's, with x forward and z down. Give its --extrinsic.": _T_BODY_FRD_CAMERA,
            "The poses seem to have OpenGL's axes, y up and z back. Turn them half a turn about x.": _T_OPENGL_CAMERA,
        }
    else:
        mounts = {
            "The poses seem to be the camera's already. Leave --extrinsic out.": np.eye(4),
            "The extrinsic seems to be inverted. Give T_body_camera, the camera's pose on the body.": (
                invert(T_body_camera)
            ),
        }
    for advice, poses in contents.items():
        yield advice, poses if T_body_camera is None else poses @ T_body_camera
    for advice, mount in mounts.items():
        yield advice, written @ mount
    mount_advice, mount = next(iter(mounts.items()))
    for advice, poses in contents.items():
        yield f"{advice} {mount_advice}", poses @ mount


def _unit_trials(given: _Trial, written: Array, extrinsic: Array) -> Iterator[_Trial]:
    point_map = given.point_map
    scattered = len(point_map) < _MIN_POINTS_PER_TILE * len(point_map.origins)
    outside = not any(_sees_map(given, guess) for guess in given.guesses)
    for unit, scale in (("millimetres", 1000), ("centimetres", 100)):
        rescaled = make_pose(written[:, :3, :3], written[:, :3, 3] / scale) @ extrinsic
        remedy = f"to be in {unit}. Divide the coordinates by {scale}."
        if scattered:
            step = len(point_map) // _MAX_RESCALED_POINTS + 1
            in_metres = PointMap(point_map.points()[::step] / scale)
            yield replace(given, advice=f"The map seems {remedy}", point_map=in_metres)
            yield replace(given, advice=f"The map and the poses seem {remedy}", point_map=in_metres, guesses=rescaled)
        elif outside:
            yield replace(given, advice=f"The poses seem {remedy}", guesses=rescaled)


def _resolution_trials(given: _Trial) -> Iterator[_Trial]:
    camera = given.camera
    width = 1 + max(int(events.x.max()) for events in given.windows)
    height = 1 + max(int(events.y.max()) for events in given.windows)
    if width < _FILLED_WIDTH_SHARE * camera.width:
        advice = (
            f"The calibration is for {camera.width}x{camera.height} pixels, but the events fill only {width}x{height}. "
            "Use a calibration at the recording's resolution."
        )
        yield replace(given, advice=advice, camera=camera.resized(width, height))
    centred_on = max(1, round(2 * camera.cx + 1))
    scale = camera.width / centred_on
    if max(scale, 1 / scale) >= _MAX_CENTRE_RATIO:
        advice = (
            f"The calibration's fx, fy, cx and cy seem to be for another resolution, about {centred_on} pixels wide "
            f"and not {camera.width}. Use a calibration at the recording's resolution."
        )
        fx, fy, cx, cy = (camera.intrinsics * scale).tolist()
        yield replace(given, advice=advice, camera=replace(camera, fx=fx, fy=fy, cx=cx, cy=cy))


def _rolled_quaternions(poses: Array, shift: int) -> Array:
    quaternions = np.roll(matrix_quaternion(poses[:, :3, :3]), shift, axis=1)
    return make_pose(quaternion_matrix(quaternions), poses[:, :3, 3])


def _sees_map(trial: _Trial, T_map_guess: Array) -> bool:
    view = trial.camera.undistorted().resized(64, 48)
    return bool((render(trial.point_map, view, T_map_guess).depth > 0).mean() > _MIN_DEPTH_SHARE)


def _near(first: Array, second: Array, init_error: tuple[float, float]) -> bool:
    """Whether a search from one would have found the other. A bound on each axis reaches root 3 times as far."""
    metres, radians = pose_distance(first, second)
    return bool((metres < 3**0.5 * init_error[0]).all() and (np.degrees(radians) < 3**0.5 * init_error[1]).all())


def _point(position: Array) -> str:
    return "({:.1f}, {:.1f}, {:.1f})".format(*position)
