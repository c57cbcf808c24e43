"""A run over files, from its settings to its folder of results: `celloc localize` and `celloc track` in Python."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from celloc.geometry.trajectory import Trajectory
from celloc.localizer import Estimate
from celloc.methods.checkpoint import model_hash
from celloc.metrics import Score, error_vectors, score
from celloc.progress import progress
from celloc.runs.job import Frame, Job
from celloc.runs.outputs import FRAMES, POSES, REPORT, check_out, writing
from celloc.runs.review import Review
from celloc.runs.settings import CommonSettings

OnFrame = Callable[[Frame], object]
Settings = TypeVar("Settings", bound=CommonSettings)

FORMAT_VERSION = 1
_FILE_FLAGS = ("map", "events", "camera", "init", "extrinsic", "odometry", "truth", "model")


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a run found. As text, it is the closing summary."""

    folder: Path
    estimates: list[Estimate]
    """One for each row of frames.csv, without its evidence and matches."""
    score: Score | None
    """Of the trusted poses, over the frames that the true poses cover."""
    verdict: str
    advice: list[str]

    @property
    def any_trusted(self) -> bool:
        return any(estimate.trusted for estimate in self.estimates)

    def __str__(self) -> str:
        doubts = Counter(f"{each.status}: {each.reason}" for each in self.estimates if not each.trusted)
        reasons = [f"  {count} {doubt}" for doubt, count in doubts.most_common(3)]
        place = f"Results are in {self.folder}: {POSES}, {FRAMES} and {REPORT}."
        return "\n".join([self.verdict, *reasons, *self.advice, place])


def run_job(make_job: Callable[[Settings], Job], settings: Settings, on_frame: OnFrame | None) -> Outcome:
    out = check_out(settings)
    job = make_job(settings)
    inputs = job.inputs
    localizer, estimates = inputs.localizer(), []
    guesses = job.guesses if job.command == "localize" else None
    review = Review(
        localizer,
        settings.init_error,
        inputs.truth,
        inputs.T_body_camera,
        settings.time_offset,
        guesses,
        settings.rerun,
    )
    with writing(out, _record(job), inputs.T_body_camera) as outputs:
        facts = {flag.capitalize(): str(given) for flag in _FILE_FLAGS if (given := getattr(settings, flag, None))}
        report = partial(review.finish, outputs.folder / REPORT, f"celloc {job.command}")
        try:
            with progress(job.frames(localizer), job.command, job.count, "frame") as frames:
                for frame in frames:
                    outputs.add(frame.estimate, frame.read_ms)
                    review.add(frame.estimate, frame.events, frame.T_map_guess)
                    estimates.append(replace(frame.estimate, evidence={}, matches=None))
                    if on_frame:
                        on_frame(frame)
        except KeyboardInterrupt:
            if estimates:
                report({"Interrupted": f"after {len(estimates)} of {job.count} frames", **facts}, diagnose=False)
            raise
        findings = report(facts)
        outcome = Outcome(
            out, estimates, _score(estimates, inputs.truth), findings.verdict, job.notes + findings.advice
        )
        outputs.record |= _results(outcome) | {"calibration": findings.calibration}
    return outcome


def _score(estimates: list[Estimate], truth: Trajectory | None) -> Score | None:
    if truth is None or not (covered := [estimate for estimate in estimates if truth.covers(estimate.t_us)]):
        return None
    poses = [estimate.T_map_camera if estimate.trusted else None for estimate in covered]
    return score([error_vectors(truth.at([estimate.t_us for estimate in covered]), poses)])


def _record(job: Job) -> dict[str, Any]:
    inputs = job.inputs
    return {
        "format_version": FORMAT_VERSION,
        "version": version("celloc"),
        "command": job.command,
        "model_hash": model_hash(inputs.settings.model),
        "working_directory": Path.cwd(),
        "settings": asdict(inputs.settings),
        "inputs": {
            "events": {
                "path": inputs.events.path.resolve(),
                "name": inputs.events.name,
                "span_us": inputs.events.span_us,
            },
            "camera": asdict(inputs.camera),
            "T_body_camera": None if inputs.T_body_camera is None else inputs.T_body_camera.tolist(),
            "guesses": len(job.guesses or ()),
        },
    }


def _results(outcome: Outcome) -> dict[str, Any]:
    # JSON has no infinity.
    figures = outcome.score and {name: x if math.isfinite(x) else None for name, x in asdict(outcome.score).items()}
    statuses = Counter(estimate.status for estimate in outcome.estimates)
    return {"statuses": statuses, "score": figures, "verdict": outcome.verdict, "advice": outcome.advice}
