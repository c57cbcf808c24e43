"""From the flags of `celloc train` to one trained model for each family of scenes."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from celloc.datasets.find import find_scenes
from celloc.datasets.scene import families, require_files
from celloc.datasets.settings import DataSettings
from celloc.errors import InputError
from celloc.localizer import guess_covariance
from celloc.methods.checkpoint import BEST, save_model, split_changes
from celloc.training.data import TrainingData, calibration_data, recorded_data, simulated_data, with_simulated
from celloc.training.finish import TrustReport, fit_trust
from celloc.training.folder import LAST, STATE, claimed
from celloc.training.loop import train
from celloc.training.models import load, load_to_estimate, starting_model
from celloc.training.process_group import ProcessGroup, joined_group
from celloc.training.settings import LoopSettings, ModelSettings
from celloc.training.state import Progress, is_from_first_release


def train_models(data: DataSettings, model: ModelSettings, loop: LoopSettings, out: Path, whole: bool = False) -> None:
    """Several families go into folders of their names. `whole` leaves no part of a recording for testing."""
    guess_covariance(*loop.init_error)
    with joined_group(loop.device) as group:
        if data.simulated:
            train_model(model, simulated_data(loop.seed, loop.replay > 0), None, loop, out, group)
            return
        grouped = families(scene.trained_whole() if whole else scene for scene in find_scenes(data))
        require_files(sequence for scenes in grouped.values() for scene in scenes for sequence in scene.train)
        data_of = calibration_data if loop.steps == 0 else recorded_data
        for family, scenes in grouped.items():
            folder = out / family if len(grouped) > 1 else out
            train_model(model, data_of(scenes, loop.init_error), scenes[0].recipe, loop, folder, group)


def train_model(
    model: ModelSettings, data: TrainingData, recipe: str | None, loop: LoopSettings, out: Path, group: ProcessGroup
) -> None:
    if loop.steps == 0:
        _only_fit_trust(model, data, loop, out, group)
        return
    # The shipped model changes with releases; a run that began with an earlier one goes on with its own.
    resumes_older = model.start is not None and is_from_first_release(out / STATE) and (out / LAST).exists()
    weights = str(out / LAST) if resumes_older else model.start
    method = starting_model(model.method, weights, model.changes, recipe, loop.seed)
    share = loop.simulated_share
    if share is None:
        share = method.usual_simulated_share if model.start and data.frames else 0.0
    data = with_simulated(replace(data, identity=data.identity | {"--from": model.start}), share, loop.seed)

    with claimed(out) if group.is_main else nullcontext():
        progress = train(method, data, loop, out, group)
        if not group.is_main:
            return
        print(_summary(progress, out))
        if loop.trust_frames and (out / BEST).exists():
            start = load_to_estimate(model.start, model.method) if model.start else None
            report = fit_trust(out, type(method), start, data, loop)
            print("", report, "", _verdict(report, model.start, progress.best_step, out), sep="\n")


def _only_fit_trust(
    model: ModelSettings, data: TrainingData, loop: LoopSettings, out: Path, group: ProcessGroup
) -> None:
    if model.start is None or not loop.trust_frames:
        raise InputError("--steps is 0, which only fits a model's trust. Give --from, and --trust-frames above 0.")
    if not group.is_main:
        return
    if (out / BEST).exists() or (out / STATE).exists():
        raise InputError(f"{out}: holds a model already. Give another --out.")
    if model.changes:
        raise InputError("--set is for training. With --steps 0, put settings after the model: --from m#name=value.")
    method = load(model.start, model.method)
    with claimed(out):
        save_model(method, out / BEST)
        try:
            report = fit_trust(out, type(method), load_to_estimate(model.start, model.method), data, loop)
        except BaseException:
            (out / BEST).unlink()
            raise
    print(report, "", f"The same weights, with trust and sigma fitted to these frames: {out / BEST}", sep="\n")


def _summary(progress: Progress, out: Path) -> str:
    done = f"{progress.step} steps are done; {progress.skipped} were skipped as not finite."
    if progress.best_loss is None:
        return f"{done}\nThe held-out loss was never finite, so no model was chosen. Check the data and learning rate."
    return f"{done}\nThe best model on the held-out frames was that at step {progress.best_step}: {out / BEST}"


def _verdict(report: TrustReport, start: str | None, best_step: int, out: Path) -> str:
    if start is None or report.error_change is None:
        if not report.after.trusted:
            return "This model is not yet good enough to be trusted. Train it longer, or on more data."
        return f"Trust and sigma are fitted. Use it with --model {out}."
    advice = f"Check {out / 'alignment.png'}, or tune for longer, on a longer recording."
    no_better = f"The tuned model is no better than {split_changes(start)[0]}"
    if best_step == 0:
        return f"{no_better}: no step beat it, so {out / BEST} has its weights, with trust fitted here. {advice}"
    if report.better:
        return f"Tuning cut the pose error by {-report.error_change:.0%}. Use it with --model {out}."
    return f"{no_better}: its pose error changed by {report.error_change:+.0%}, which is not a clear gain. {advice}"
