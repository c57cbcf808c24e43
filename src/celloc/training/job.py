"""From the flags of `celloc train` to one trained model for each family of scenes."""

from dataclasses import replace
from pathlib import Path

from celloc.datasets.find import find_scenes
from celloc.datasets.scene import families, require_files
from celloc.datasets.settings import DataSettings
from celloc.localizer import guess_covariance
from celloc.training.data import TrainingData, recorded_data, simulated_data
from celloc.training.loop import BEST, train
from celloc.training.models import starting_model
from celloc.training.process_group import ProcessGroup, joined_group
from celloc.training.settings import LoopSettings, ModelSettings


def train_models(data: DataSettings, model: ModelSettings, loop: LoopSettings, out: Path) -> None:
    """Several families go into folders of their names."""
    guess_covariance(*loop.init_error)
    with joined_group(loop.device) as group:
        if data.simulated:
            train_model(model, simulated_data(loop.seed, loop.replay > 0), None, loop, out, group)
            return
        grouped = families(find_scenes(data))
        require_files(sequence for scenes in grouped.values() for scene in scenes for sequence in scene.train)
        for family, scenes in grouped.items():
            folder = out / family if len(grouped) > 1 else out
            train_model(model, recorded_data(scenes, loop.init_error), scenes[0].recipe, loop, folder, group)


def train_model(
    model: ModelSettings, data: TrainingData, recipe: str | None, loop: LoopSettings, out: Path, group: ProcessGroup
) -> None:
    method = starting_model(model.method, model.start, model.changes, recipe, loop.seed)
    data = replace(data, identity=data.identity | {"--from": model.start})
    progress = train(method, data, loop, out, group)
    if not group.is_main:
        return
    print(f"{progress.step} steps are done; {progress.skipped} were skipped as not finite.")
    if progress.best_loss is None:
        print("The held-out loss was never finite, so no model was chosen. Check the data and the learning rate.")
    else:
        print(f"The lowest held-out loss, {progress.best_loss:.4g}, was at step {progress.best_step}: {out / BEST}")
