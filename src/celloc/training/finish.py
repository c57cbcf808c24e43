"""The end of a run: its best model gets a judge of its own, and is compared with the model that it started from."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from tabulate import tabulate

from celloc.files import replacing
from celloc.methods.base import Method
from celloc.methods.checkpoint import BEST, load_trainable, model_hash, save_model
from celloc.methods.judge import Judge
from celloc.methods.trainable import TrainableMethod
from celloc.progress import progress
from celloc.training.data import TrainingData
from celloc.training.folder import TRUST
from celloc.training.models import deployed
from celloc.training.pose_error import log_errors, median_errors
from celloc.training.settings import LoopSettings
from celloc.training.trials import ORDINARY, Answer, Query, answer, guessed, with_hard_ones
from celloc.training.trust import fit_judge, is_trusted

# A smaller gain is not worth a model of one's own.
_LEAST_GAIN = 0.05
_STANDARD_ERRORS = 2.0


@dataclass(frozen=True)
class HeldOutScore:
    """On the ordinary queries, of which there are `queries`."""

    queries: int
    median_m: float | None
    median_deg: float | None
    """None if half of the queries gave no pose."""
    trusted: int
    trusted_but_wrong: int
    sigma_scale: float


@dataclass(frozen=True)
class TrustReport:
    model_hash: str
    after: HeldOutScore
    before: HeldOutScore | None = None
    error_change: float | None = None
    """The share by which the pose error rose, from before to after."""
    better: bool | None = None
    """Whether it fell by more than chance would explain."""

    def __str__(self) -> str:
        scores = {"Before": self.before, "After": self.after} if self.before else {"Trained": self.after}
        rows = [[name, *_cells(score)] for name, score in scores.items()]
        headers = [f"{self.after.queries} held-out queries", "Median error", "Trusted", "Trusted but wrong"]
        return tabulate(rows, headers, disable_numparse=True)


def fit_trust(
    out: Path, method_type: type[TrainableMethod], start: Method | None, data: TrainingData, loop: LoopSettings
) -> TrustReport:
    """Fit the judge of the best model in `out`, unless that has been done."""
    with suppress(OSError, msgspec.MsgspecError):
        report = msgspec.json.decode((out / TRUST).read_bytes(), type=TrustReport)
        if report.model_hash == model_hash(out / BEST):
            return report

    best = deployed(out / BEST, method_type).on_device(loop.device)
    queries = with_hard_ones(_ordinary_queries(data, loop), np.random.default_rng(loop.seed))
    shown = progress(queries, "Fitting trust", 2 * loop.trust_frames, "query")
    answers = [answer(query, best, loop.device) for query in shown]
    judge = fit_judge(best, answers, data.sigma_margin)
    after = [each for each in answers if each.kind == ORDINARY]
    comparison = () if start is None else _compared(start.on_device(loop.device), after, data, loop)

    model = load_trainable(out / BEST, method_type)
    model.judge = judge
    save_model(model, out / BEST)
    verdicts = [is_trusted(each, best.judge, judge) for each in after]
    report = TrustReport(model_hash(out / BEST), _score(after, verdicts, judge), *comparison)
    with replacing(out / TRUST) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(report)))
    return report


def _ordinary_queries(data: TrainingData, loop: LoopSettings) -> Iterator[Query]:
    """With other guesses than those that chose the checkpoint, which would flatter it."""
    rng = np.random.default_rng([loop.seed, 1])
    for sample in data.held_out(loop.trust_frames):
        yield Query(ORDINARY, guessed(sample, loop.init_error, rng), loop.init_error, data.limit_metres)


def _compared(
    start: Method, after: Sequence[Answer], data: TrainingData, loop: LoopSettings
) -> tuple[HeldOutScore, float, bool]:
    queries = progress(_ordinary_queries(data, loop), "Scoring the starting model", loop.trust_frames, "query")
    before = [answer(query, start, loop.device) for query in queries]
    changes = log_errors(after) - log_errors(before)
    # Several queries of one frame are not independent.
    frames = len({each.estimate.t_us for each in after}) if data.frames else len(after)
    standard_error = changes.std() / np.sqrt(frames)
    change = float(np.expm1(changes.mean()))
    better = change < -_LEAST_GAIN and bool(changes.mean() < -_STANDARD_ERRORS * standard_error)
    return _score(before, [each.estimate.trusted for each in before], start.judge), change, better


def _score(answers: Sequence[Answer], verdicts: Sequence[bool], judge: Judge) -> HeldOutScore:
    metres, degrees = (error if np.isfinite(error) else None for error in median_errors(answers))
    trusted = [each for each, verdict in zip(answers, verdicts, strict=True) if verdict]
    wrong = sum(each.wrong for each in trusted)
    return HeldOutScore(len(answers), metres, degrees, len(trusted), wrong, judge.sigma_scale)


def _cells(score: HeldOutScore) -> list[str]:
    median = "no pose" if score.median_m is None else f"{100 * score.median_m:.1f} cm, {score.median_deg:.2f} deg"
    return [median, f"{score.trusted / score.queries:.0%}", str(score.trusted_but_wrong)]
