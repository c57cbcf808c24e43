"""A run over files, from its settings to its folder of results."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeVar

from celloc.arrays import Array
from celloc.localizer import Estimate, Localizer
from celloc.metrics import Score
from celloc.progress import progress
from celloc.report import summary
from celloc.report.album import Footage
from celloc.report.page import About, write_page
from celloc.report.results import Frame, Results
from celloc.report.viewer import viewing
from celloc.runs import record
from celloc.runs.intrinsics import refined_intrinsics
from celloc.runs.job import Job
from celloc.runs.outputs import REPORT, Outputs, check_out, writing
from celloc.runs.review import Findings, review
from celloc.runs.rows import FRAMES, POSES, RowFormat
from celloc.runs.settings import CommonSettings

OnFrame = Callable[[Frame], object]
Settings = TypeVar("Settings", bound=CommonSettings)

_PRINTED_REASONS = 4
_FILE_FLAGS = ("map", "events", "camera", "init", "extrinsic", "imu", "odometry", "truth", "model")


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a run found. As text, it is the closing summary."""

    folder: Path
    results: Results
    advice: list[str]

    @property
    def estimates(self) -> list[Estimate]:
        """One for each row of frames.csv, without its matches."""
        return self.results.estimates

    @property
    def score(self) -> Score | None:
        return self.results.score

    @property
    def verdict(self) -> str:
        return summary.verdict(self.results)

    @property
    def any_trusted(self) -> bool:
        return bool(self.results.trusted.any())

    def __str__(self) -> str:
        reasons = [f"  {reason}" for reason in summary.reasons(self.results, _PRINTED_REASONS)]
        figures = [*summary.accuracy(self.results), summary.worst_sentence(self.results)]
        place = f"Results are in {self.folder}: {POSES}, {FRAMES} and {REPORT}."
        return "\n".join(filter(None, [summary.headline(self.results), *reasons, *figures, *self.advice, place]))


def run_job(make_job: Callable[[Settings], Job], settings: Settings, on_frame: OnFrame | None) -> Outcome:
    out = check_out(settings)
    job = make_job(settings)
    inputs = job.inputs
    localizer = inputs.localizer()
    row_format = RowFormat(inputs.T_body_camera, with_errors=inputs.truth is not None)
    with writing(out, record.of_inputs(job), row_format) as outputs:
        frames: list[Frame] = []
        first_notes = list(job.notes)
        try:
            _make_frames(job, localizer, outputs, frames, on_frame)
            matches = job.matches([frame.estimate for frame in frames])
            if refined := refined_intrinsics(localizer, matches, inputs.window):
                frames = [_withdrawn(frame) for frame in frames]
                localizer = refined.localizer
                outputs.record["refined_camera"] = asdict(localizer.camera)
                job.notes[:] = [refined.note, *first_notes]
                with progress(job.frames(localizer), "recalibrated", job.count, "frame") as again:
                    frames = [frame.light() for frame in again]
            results = Results(_revised(job, frames), inputs.truth)
        except KeyboardInterrupt as interrupt:
            if frames:
                results = Results(frames, inputs.truth, planned=max(job.count, len(frames)))
                interrupt.add_note(summary.verdict(results))
                outputs.replace_rows(results)
                _write_report(job, localizer, outputs, results, Findings(job.notes))
            raise
        outputs.replace_rows(results)
        findings = review(job, localizer, results)
        _write_report(job, localizer, outputs, results, findings)
    return Outcome(out, results, findings.advice)


def _make_frames(
    job: Job, localizer: Localizer, outputs: Outputs, frames: list[Frame], on_frame: OnFrame | None
) -> None:
    """Appends to `frames`, which therefore outlive an interruption."""
    with (
        viewing(localizer, job.inputs.settings.rerun) as show,
        progress(job.frames(localizer), job.command, job.count, "frame") as made,
    ):
        for frame in made:
            frames.append(frame.light())
            outputs.add(frame)
            show(frame.estimate, frame.events)
            if on_frame:
                on_frame(frame)


def _withdrawn(frame: Frame) -> Frame:
    """For the rows that stay if the run with a refined calibration is interrupted."""
    if not frame.estimate.trusted:
        return frame
    return replace(frame, estimate=replace(frame.estimate, status="uncertain", reason="the calibration is wrong"))


def _revised(job: Job, frames: list[Frame]) -> list[Frame]:
    """Each final estimate takes the place of the one that was made at its time."""
    made_at: dict[int, list[Frame]] = {}
    for frame in reversed(frames):
        made_at.setdefault(frame.estimate.t_us, []).append(frame)
    revised = []
    for estimate in job.revised([frame.estimate for frame in frames]):
        made = made_at.get(estimate.t_us)
        frame = made.pop() if made else Frame(estimate)
        revised.append(replace(frame, estimate=estimate, T_map_guess=_pose_before(job, frame, estimate)))
    return revised


def _pose_before(job: Job, made: Frame, final: Estimate) -> Array | None:
    """What the report compares an answer with: its guess or, in a smoothed track, the causal pose."""
    if made.T_map_guess is not None:
        return made.T_map_guess
    if job.guesses is not None and job.guesses.t_us[0] == final.t_us:
        return job.guesses.poses[0]
    return None if made.estimate is final else made.estimate.T_map_camera


def _write_report(job: Job, localizer: Localizer, outputs: Outputs, results: Results, findings: Findings) -> None:
    """Into report.html and run.json."""
    settings = job.inputs.settings
    outputs.record |= record.of_results(results, findings)
    about = About(
        name=Path(settings.out).expanduser().resolve().name,
        command=job.command,
        facts={f"--{flag}": given for flag in _FILE_FLAGS if (given := getattr(settings, flag, None))},
        advice=findings.advice,
        remarks=findings.remarks,
    )
    footage = Footage(localizer.camera, job.inputs.window, lambda _: localizer.point_map)
    write_page(outputs.folder / REPORT, results, footage, localizer.point_map, about)
