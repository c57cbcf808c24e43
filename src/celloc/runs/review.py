"""Watching a run, then saying what it found: the verdict, the diagnosis, the calibration and report.html."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.trajectory import Trajectory
from celloc.limits import DEFAULT_INIT_ERROR
from celloc.localizer import Estimate, Localizer
from celloc.maps.point_map import PointMap
from celloc.metrics import WRONG_DEGREES, WRONG_METRES
from celloc.report.album import Album
from celloc.report.log import RunLog
from celloc.report.page import write_page
from celloc.report.sampling import Allowance, EvenSample
from celloc.report.viewer import Viewer
from celloc.runs import diagnosis
from celloc.runs.agreement import agreement
from celloc.runs.calibration import fit_calibration
from celloc.tracking.stillness import shows_motion

_FEW_TRUSTED = 0.5
_PROBES, _SOLVED_AGAIN = 3, 6
_SOLVING_AGAIN_SHARE_OF_RUN = 0.04


@dataclass(frozen=True)
class Findings:
    verdict: str
    advice: list[str]
    calibration: dict[str, Any] | None


class Review:
    """Sees every frame of a run and keeps a few.

    `truth` and `guesses` are the camera's poses on the events' clock. A track has no `guesses`. `rerun` opens the
    Rerun viewer, or names an .rrd file to write for it.
    """

    def __init__(
        self,
        localizer: Localizer,
        init_error: tuple[float, float] = DEFAULT_INIT_ERROR,
        truth: Trajectory | None = None,
        T_body_camera: Array | None = None,
        time_offset_s: float = 0.0,
        guesses: Trajectory | None = None,
        rerun: bool | Path = False,
    ) -> None:
        self._localizer, self._init_error, self._guesses = localizer, init_error, guesses
        self._T_body_camera, self._time_offset_s = T_body_camera, time_offset_s
        self._viewer = Viewer(localizer, rerun if isinstance(rerun, Path) else None) if rerun else None
        self._log, self._album = RunLog(truth), Album(localizer.camera)
        self._probes = EvenSample[diagnosis.Probe](2 * _PROBES - 1)
        self._answers = EvenSample[tuple[Events, Array]](_SOLVED_AGAIN)
        self._zooms = EvenSample[float](255)
        self._allowance = Allowance(_SOLVING_AGAIN_SHARE_OF_RUN)
        self._last_pose: Array | None = None
        self._trusted = self._solvable = 0

    def add(
        self,
        estimate: Estimate,
        events: Events | None,
        T_map_camera_guess: Array | None,
        point_map: PointMap | None = None,
    ) -> None:
        """One frame, with its window of events and its guess; without a guess, the previous pose stands in.

        `point_map` is drawn in place of the localizer's, for data that has a map for each frame.
        """
        guess = self._last_pose if T_map_camera_guess is None else T_map_camera_guess
        self._last_pose = guess if estimate.T_map_camera is None else estimate.T_map_camera
        self._log.add(estimate, guess)
        self._trusted += estimate.trusted
        if self._viewer is not None:
            self._viewer.show(estimate, events)
        if events is None or guess is None:
            return
        self._album.offer(len(self._log) - 1, estimate, events, guess, point_map or self._localizer.point_map)
        if estimate.trusted and estimate.T_map_camera is not None:
            self._solvable += 1
            if "zoom" in estimate.evidence and self._zooms.wants_next():
                self._zooms.keep(estimate.evidence["zoom"])
            if self._log.truth is None and self._answers.wants_next():
                self._answers.keep((events, estimate.T_map_camera))
        elif shows_motion(events, self._localizer.camera):
            self._solvable += 1
            if self._is_users_guess() and self._probes.wants_next():
                self._probes.keep(diagnosis.Probe(events, guess))

    def finish(self, path: Path, title: str, facts: Mapping[str, object], diagnose: bool = True) -> Findings:
        """Write the report. Without `diagnose`, no frame is solved again."""
        if self._viewer is not None:
            self._viewer.close()
        advice, calibration, agreed = self._diagnosis() if diagnose else [], None, None
        if self._guesses is not None and self._T_body_camera is not None:
            calibration = fit_calibration(self._log.trusted(), self._guesses, self._T_body_camera, self._time_offset_s)
            advice += [str(calibration)] if calibration else []
        if diagnose and self._answers.items:
            agreed = agreement(self._localizer, self._answers.items[::-1], self._init_error, self._allowance)
            advice += [str(agreed)] if agreed.contradicts else []
        camera, verdict = self._localizer.camera, self._verdict()
        intrinsics = " ".join(f"{value:.1f}" for value in camera.intrinsics)
        read = {
            "Calibration as read": f"{camera.width}x{camera.height}, {camera.lens}, fx fy cx cy {intrinsics}",
            "Points in the map": f"{len(self._localizer.point_map):,}",
        }
        write_page(
            path,
            self._log,
            self._album.shots(),
            self._localizer.point_map,
            title=title,
            verdict=verdict,
            advice=advice,
            agreement="" if agreed is None or agreed.contradicts else str(agreed),
            facts={**facts, **read},
        )
        return Findings(verdict, advice, calibration.as_dict() if calibration else None)

    def _is_users_guess(self) -> bool:
        """A track's guesses after the first are the tracker's own, and say nothing of the inputs."""
        return self._guesses is not None or self._solvable == 1

    def _diagnosis(self) -> list[str]:
        advice, frames = [], len(self._log)
        if self._trusted < _FEW_TRUSTED * self._solvable and self._probes.items:
            probes = self._probes.items[-_PROBES:]
            advice.append(diagnosis.diagnose(self._localizer, probes, self._init_error, self._T_body_camera))
        if self._solvable < _FEW_TRUSTED * frames:
            advice.append(
                f"{frames - self._solvable} of {frames} frames have no events or only noise. Either the camera stood "
                "still, or their times are not on the recording's clock: compare the spans with celloc inspect."
            )
        advice += diagnosis.focal_advice(self._zooms.items)
        rows = self._log.rows()
        if self._trusted and rows["status"][-1] == b"lost":
            advice.append(
                f"The track was last trusted at {self._log.trusted().t_us[-1] / 1e6:.3f} s and ended lost. See in "
                "report.html whether it left the map there. Give --odometry, or start again later from a new guess."
            )
        return advice

    def _verdict(self) -> str:
        rows, score = self._log.rows(), self._log.score()
        if not self._trusted:
            return f"No pose is trusted, of {len(rows)} asked for."
        counts = f"{self._trusted} of {len(rows)} poses are trusted"
        if score is None:
            metres, degrees = np.median(rows["sigma"][rows["status"] == b"ok"], axis=0)
            return f"{counts}, with a median sigma of {100 * metres:.1f} cm and {degrees:.2f} deg."
        wrong = round(score.wrong * score.given * score.queries)
        warning = f"; {wrong} trusted but past {100 * WRONG_METRES:g} cm or {WRONG_DEGREES:g} deg" if wrong else ""
        return f"{counts}: {score}{warning}."
