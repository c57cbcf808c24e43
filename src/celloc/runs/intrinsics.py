"""Refining the camera's calibration over a run, when its matches agree that the given one is wrong."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import moved
from celloc.limits import WRONG_METRES, wrong_metres
from celloc.localizer import Estimate, Localizer
from celloc.methods.intrinsics import NO_FAULT
from celloc.report.selection import evenly
from celloc.tracking.intrinsics import MIN_MATCHES, pooled_fit, telling

_MEASURED_AGAIN = 10
_ROUNDS = 3
# A match sees only a part of a large error, so a fault of this probability is worth measuring again.
_SUSPECTED = 0.1
_GUESS_DEGREES = 0.5


class Refinement(NamedTuple):
    localizer: Localizer
    note: str


def refined_intrinsics(
    localizer: Localizer, estimates: Sequence[Estimate], window: Callable[[int], Events]
) -> Refinement | None:
    """None if the calibration seems right. `window` gives the events that end at a time."""
    matches = telling(estimates)
    if len(matches) < MIN_MATCHES:
        return None
    faults = [each for each in pooled_fit(matches).explanations() if each.fault is not NO_FAULT]
    if sum(each.probability for each in faults) < _SUSPECTED:
        return None
    chosen = [matches[index] for index in evenly(np.arange(len(matches)), _MEASURED_AGAIN)]
    windows = [window(each.t_us) for each in chosen]
    best = faults[0]
    for _ in range(_ROUNDS):
        trial = localizer.recalibrated(best.error, best.covariance)
        again = telling([_again(trial, *pair, best.error) for pair in zip(chosen, windows, strict=True)])
        if len(again) < MIN_MATCHES:
            return None
        left = pooled_fit(again)
        best = left._replace(error=best.error + left.error).explanations()[0]
        if best.fault is NO_FAULT:
            return None
    refined = localizer.recalibrated(best.error, best.covariance)
    return Refinement(refined, _note(localizer.camera, refined.camera))


def _again(localizer: Localizer, estimate: Estimate, events: Events, error: Array) -> Estimate:
    assert estimate.T_map_camera is not None and estimate.intrinsics is not None
    guess = moved(estimate.T_map_camera, estimate.intrinsics.pose_per_error @ error)
    metres = WRONG_METRES if estimate.depth_m is None else wrong_metres(estimate.depth_m)
    return localizer.localize(events, guess, (metres / 2, _GUESS_DEGREES))


def _note(given: Camera, refined: Camera) -> str:
    wrong = []
    if refined.fx != given.fx:
        excess = given.fx / refined.fx - 1
        wrong.append(f"focal length is about {abs(excess):.1%} too {'long' if excess > 0 else 'short'}")
    if (refined.cx, refined.cy) != (given.cx, given.cy):
        wrong.append(
            f"principal point is about {np.hypot(refined.cx - given.cx, refined.cy - given.cy):.0f} pixels off"
        )
    if refined.distortion != given.distortion:
        wrong.append("distortion is not the lens's" if any(given.distortion) else "distortion is missing")
    values = " ".join(f"{value:.1f}" for value in refined.intrinsics)
    lens = " ".join([refined.lens, *(f"{value:.4g}" for value in refined.distortion)])
    return (
        f"The calibration's {' and its '.join(wrong)}. The run was made again with refined intrinsics (fx fy cx cy "
        f"{values}; {lens}), and its results are from those. Calibrate the camera for better ones."
    )
