"""The one training loop, for every method."""

import math
import shutil
import time
from contextlib import closing, nullcontext
from pathlib import Path

from celloc.errors import InputError
from celloc.files import replacing
from celloc.methods.checkpoint import BEST, method_name, save_model
from celloc.methods.trainable import TrainableMethod
from celloc.training.alignment import PANELS, save_alignment
from celloc.training.batches import held_out_batches, training_batches
from celloc.training.data import TrainingData
from celloc.training.folder import LAST, STATE
from celloc.training.log import Log
from celloc.training.models import deployed
from celloc.training.plan import Plan
from celloc.training.pose_error import median_errors, pose_error
from celloc.training.process_group import ProcessGroup
from celloc.training.settings import LoopSettings
from celloc.training.state import Progress, load_state, read_progress, save_state
from celloc.training.stepper import Stepper
from celloc.training.trials import ORDINARY, Query, answer

_LINE_SECONDS = 30
_SAVE_SECONDS = 90
# Between two equally good models: held-out frames are few, and neighbours.
_POSE_ERROR_NOISE = 1.3


def train(
    method: TrainableMethod, data: TrainingData, settings: LoopSettings, out: Path, group: ProcessGroup
) -> Progress:
    """Train into the folder `out`, which the caller has claimed, or resume the run that it holds."""
    plan = Plan.of(settings, method, data.frames, group.size)
    identity = {"method": method_name(type(method)), "settings": method.settings, **data.identity}
    identity |= {"batch size": plan.batch_size, "seed": settings.seed, "number of held-out samples": settings.held_out}
    progress = read_progress(out / STATE, identity)
    if not group.agrees_on(progress.step):
        raise InputError(f"{out}: the machines see different states here. Give a folder that they all share.")
    if progress.step >= plan.steps:
        return progress
    stepper = Stepper(method.train(), plan, group, progress.step)
    if progress.step:
        load_state(out / STATE, method, stepper.optimizer)
    batches = training_batches(method, data.stream, plan, group, progress.step)
    with closing(_Monitor(stepper, data, progress, out)) if group.is_main else nullcontext() as monitor:
        for step, batch in enumerate(batches, progress.step):
            losses = stepper.step(batch, step)
            if monitor:
                monitor.after_step(losses)
    return progress


class _Monitor:
    """What only the main process does: the log, the validation and the files."""

    def __init__(self, stepper: Stepper, data: TrainingData, progress: Progress, out: Path) -> None:
        self.stepper = stepper
        self.plan = stepper.plan
        self.data = data
        self.progress = progress
        self.out = out
        if progress.step == 0:
            save_alignment(out / "alignment.png", list(data.held_out(min(PANELS, self.plan.settings.held_out))))
            print(f"Look at {out / 'alignment.png'}: the events should lie on the map's outlines.")
        samples = data.held_out(self.plan.settings.held_out)
        self.held_out = held_out_batches(stepper.method, samples, self.plan.batch_size // stepper.group.size)
        self.log = Log(out / "tensorboard", progress.step, self.plan.steps)
        precision = "bfloat16" if stepper.bfloat16 else "float32"
        print(f"Training from step {progress.step} on {stepper.group.size} x {stepper.group.device}, in {precision}.")
        self.saved_at = time.monotonic()
        if progress.step == 0:
            self._save_state()
            self._validate()
        elif progress.best_pose_error is None and (out / BEST).exists():
            progress.best_pose_error = self._pose_figures(out / BEST).get("pose_error")

    def after_step(self, losses: dict[str, float] | None) -> None:
        progress = self.progress
        progress.step += 1
        if losses is None:
            progress.skipped += 1
        self.log.add(losses or {})
        validates = self.plan.validates_after(progress.step)
        if validates or self.log.seconds_since_line > _LINE_SECONDS:
            self.log.training_line(progress.step, progress.skipped, self.stepper.optimizer.param_groups[0]["lr"])
        if validates:
            self._validate()
        elif time.monotonic() - self.saved_at > _SAVE_SECONDS:
            save_model(self.stepper.method, self.out / LAST, self.held_out)
            self._save_state()

    def close(self) -> None:
        self.log.close()

    def _validate(self) -> None:
        progress = self.progress
        save_model(self.stepper.method, self.out / LAST, self.held_out)
        figures = self.stepper.held_out_losses(self.held_out) | self._pose_figures(self.out / LAST)
        best = self._is_best(figures)
        if best:
            progress.best_step = progress.step
            progress.best_loss = figures["loss"]
            progress.best_pose_error = figures.get("pose_error")
            with replacing(self.out / BEST) as partial:
                shutil.copyfile(self.out / LAST, partial)
        self.log.held_out_line(progress.step, figures, best)
        self._save_state()

    def _pose_figures(self, checkpoint: Path) -> dict[str, float]:
        settings = self.plan.settings
        if settings.choose_by == "loss":
            return {}
        model = deployed(checkpoint, type(self.stepper.method)).on_device(settings.device)
        queries = (Query(ORDINARY, sample, settings.init_error) for sample in self.data.held_out(settings.held_out))
        answers = [answer(query, model, settings.device) for query in queries]
        metres, degrees = median_errors(answers)
        return {"pose_error": pose_error(answers), "median_cm": 100 * metres, "median_deg": degrees}

    def _is_best(self, figures: dict[str, float]) -> bool:
        """By the pose error; the loss decides between models whose poses are about as good, or if neither finds any."""
        best_error = self.progress.best_pose_error
        best_loss = self.progress.best_loss
        if not math.isfinite(figures["loss"]):
            return False
        if best_loss is None:
            return True
        error = figures.get("pose_error")
        if error is None or best_error is None or error == best_error:
            return figures["loss"] < best_loss
        # The model that a run began with is only given up for better poses.
        if self.progress.best_step and best_error < error < _POSE_ERROR_NOISE * best_error:
            return figures["loss"] < best_loss
        return error < best_error

    def _save_state(self) -> None:
        """After the models: whatever the state says was done is on the disk."""
        save_state(self.out / STATE, self.stepper.method, self.stepper.optimizer, self.progress)
        self.saved_at = time.monotonic()
