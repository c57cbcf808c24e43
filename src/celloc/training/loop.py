"""The one training loop, for every method."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import filelock

from celloc.errors import InputError
from celloc.methods.checkpoint import BEST, method_name, save_model
from celloc.methods.trainable import TrainableMethod
from celloc.training.alignment import PANELS, save_alignment
from celloc.training.batches import held_out_batches, training_batches
from celloc.training.data import TrainingData
from celloc.training.log import Log
from celloc.training.plan import Plan
from celloc.training.process_group import ProcessGroup
from celloc.training.settings import LoopSettings
from celloc.training.state import Progress, load_state, read_progress, save_state
from celloc.training.stepper import Stepper

STATE = "state.safetensors"
LAST = "last.safetensors"
_LINE_SECONDS, _SAVE_SECONDS = 30, 90


def train(
    method: TrainableMethod, data: TrainingData, settings: LoopSettings, out: Path, group: ProcessGroup
) -> Progress:
    """Train into the folder `out`, or resume the run that it holds."""
    plan = Plan.of(settings, method, data.frames, group.size)
    identity = {"method": method_name(type(method)), "settings": method.settings, **data.identity}
    identity |= {"batch size": plan.batch_size, "seed": settings.seed, "number of held-out samples": settings.held_out}
    with _claimed(out, group):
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
    """What only the main process does: the log, the held-out loss and the files."""

    def __init__(self, stepper: Stepper, data: TrainingData, progress: Progress, out: Path) -> None:
        self.stepper, self.plan, self.progress, self.out = stepper, stepper.plan, progress, out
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
            save_state(out / STATE, stepper.method, stepper.optimizer, progress)
            self._validate()

    def after_step(self, losses: dict[str, float] | None) -> None:
        progress = self.progress
        progress.step += 1
        progress.skipped += losses is None
        self.log.add(losses or {})
        validates = self.plan.validates_after(progress.step)
        if validates or self.log.seconds_since_line > _LINE_SECONDS:
            self.log.training_line(progress.step, progress.skipped, self.stepper.optimizer.param_groups[0]["lr"])
        if validates:
            self._validate()
        if validates or time.monotonic() - self.saved_at > _SAVE_SECONDS:
            self._save()

    def close(self) -> None:
        self.log.close()

    def _validate(self) -> None:
        progress, losses = self.progress, self.stepper.held_out_losses(self.held_out)
        best = losses["loss"] < (math.inf if progress.best_loss is None else progress.best_loss)
        if best:
            progress.best_loss, progress.best_step = losses["loss"], progress.step
            save_model(self.stepper.method, self.out / BEST, self.held_out)
        self.log.held_out_line(progress.step, losses, best)

    def _save(self) -> None:
        # The state goes last: whatever it says was done is on the disk.
        save_model(self.stepper.method, self.out / LAST, self.held_out)
        save_state(self.out / STATE, self.stepper.method, self.stepper.optimizer, self.progress)
        self.saved_at = time.monotonic()


@contextmanager
def _claimed(out: Path, group: ProcessGroup) -> Iterator[None]:
    """Keep a run from overwriting models that are not its own, and a second command from joining it."""
    if not group.is_main:
        yield
        return
    if not (out / STATE).exists() and any((out / name).exists() for name in (LAST, BEST)):
        raise InputError(f"{out}: holds a model but no {STATE} to resume from. Give another --out.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"{out}: another command is training here. Wait for it, or give another --out.") from error
    with lock:
        yield
