"""What there is to say about a finished run, beyond its figures: the causes of failure, and what fits better."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from celloc.events.packet import WINDOW_US
from celloc.localizer import Localizer
from celloc.report.results import Results
from celloc.report.selection import evenly
from celloc.runs.agreement import agreement
from celloc.runs.calibration import fit_calibration
from celloc.runs.diagnosis import Probe, diagnose
from celloc.runs.job import Job
from celloc.tracking.stillness import shows_motion

_FEW_TRUSTED = 0.5
_FRAMES_LOOKED_AT = 12
_PROBES = 3
_FRAMES_PER_SOLVE_AGAIN = 25
_MAX_SOLVED_AGAIN = 6


@dataclass(frozen=True)
class Findings:
    advice: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """For the page alone."""
    calibration: dict[str, Any] | None = None


def review(job: Job, localizer: Localizer, results: Results) -> Findings:
    """It reads a few windows again, and may solve them again. It changes no result."""
    advice = [*dict.fromkeys(job.notes), *_failure_advice(job, localizer, results), *_lost_advice(job, results)]
    if not job.solves_each_guess:
        return Findings(advice)
    inputs = job.inputs
    remarks: list[str] = []
    calibration = None
    if job.guesses is not None and inputs.T_body_camera is not None:
        offset_s = inputs.time_offset_us / 1e6
        lag_s = localizer.method.apparent_lag_s
        trusted = results.trusted_poses()
        if fitted := fit_calibration(trusted, job.guesses, inputs.T_body_camera, offset_s, apparent_lag_s=lag_s):
            advice.append(str(fitted))
            calibration = fitted.as_dict()
    if results.truth is None and results.trusted.any():
        count = min(1 + len(results) // _FRAMES_PER_SOLVE_AGAIN, _MAX_SOLVED_AGAIN)
        frames = evenly(np.flatnonzero(results.trusted), count)
        answers = [(inputs.window(int(results.t_us[index])), results.poses[index]) for index in frames]
        agreed = agreement(localizer, answers, job.init_error)
        (advice if agreed.contradicts else remarks).append(str(agreed))
    return Findings(advice, remarks, calibration)


def _failure_advice(job: Job, localizer: Localizer, results: Results) -> list[str]:
    """If few frames are trusted: whether the others show anything, and which mistake in the inputs would explain it."""
    trusted = int(results.trusted.sum())
    untrusted = np.flatnonzero(~results.trusted)
    if trusted >= _FEW_TRUSTED * len(results):
        return []
    looked_at = evenly(untrusted, _FRAMES_LOOKED_AT)
    moving = [index for index in looked_at if _shows_motion(job, int(results.t_us[index]))]
    solvable = trusted + len(untrusted) * len(moving) / len(looked_at)
    advice = []
    if trusted < _FEW_TRUSTED * solvable:
        probes = _guessed_probes(job, results, moving) if job.solves_each_guess else _start_probes(job, results)
        if probes:
            advice.append(diagnose(localizer, probes, job.init_error, job.inputs, trusted / solvable))
    if solvable < _FEW_TRUSTED * len(results):
        advice.append(_silence_advice(job, len(looked_at) - len(moving), len(looked_at)))
    return advice


def _silence_advice(job: Job, silent: int, looked_at: int) -> str:
    finding = f"Of {looked_at} untrusted frames that were looked at, {silent} have no events or only noise."
    if not job.solves_each_guess:
        return f"{finding} The camera stood still or was covered."
    return (
        f"{finding} Either the camera stood still, or the guesses' times are not on the recording's clock: compare the "
        "spans with celloc inspect."
    )


def _guessed_probes(job: Job, results: Results, frames: list[int]) -> list[Probe]:
    chosen = evenly(np.array(frames, np.int64), _PROBES)
    return [Probe(job.inputs.window(int(results.t_us[index])), results.guesses[index]) for index in chosen]


def _start_probes(job: Job, results: Results) -> list[Probe]:
    """A track has at most one guess of the user's, which holds until the camera first moves. Trust clears it."""
    if job.guesses is None or results.trusted.any():
        return []
    start_us = max(int(job.guesses.t_us[0]), job.inputs.first_us + WINDOW_US)
    for t_us in range(start_us, job.inputs.end_us + 1, WINDOW_US):
        if _shows_motion(job, t_us):
            return [Probe(job.inputs.window(t_us), job.guesses.poses[0])]
    return []


def _shows_motion(job: Job, t_us: int) -> bool:
    return bool(job.inputs.records(t_us)) and shows_motion(job.inputs.window(t_us), job.inputs.camera)


def _lost_advice(job: Job, results: Results) -> list[str]:
    if not results.trusted.any() or results.statuses[-1] != "lost":
        return []
    missing = [f"--{flag}" for flag in ("imu", "odometry") if getattr(job.inputs.settings, flag, True) is None]
    remedy = f" {' or '.join(missing)} can carry a track through a gap." if missing else ""
    return [
        f"The track was last trusted at {results.t_us[results.trusted][-1] / 1e6:.3f} s and ended lost. See in "
        f"report.html whether it left the map there.{remedy}"
    ]
