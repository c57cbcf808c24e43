"""celloc train"""

from pathlib import Path
from typing import Annotated

import tyro

from celloc.training.plan import Plan, Precision


def run(
    data: str,
    out: Path,
    steps: int,
    method: str = "fast",
    start: Annotated[str | None, tyro.conf.arg(name="from")] = None,
    batch_size: int = 8,
    workers: int = 0,
    seed: int = 0,
    held_out: int = 64,
    validations: int = 20,
    device: str = "cpu",
    precision: Precision = "auto",
) -> None:
    """Train a model. The same command resumes a run that was stopped."""
    import torch

    from celloc.datasets.simulated import FreshScenes, held_out_samples
    from celloc.methods.checkpoint import load_model, method_class
    from celloc.training.loop import TrainingData, train

    plan = Plan(steps, batch_size, seed, workers, device, precision, validations)
    torch.manual_seed(seed)
    method_type = method_class(method)
    model = load_model(start) if start else method_type(method_type.settings_type())
    samples = TrainingData(FreshScenes(seed), lambda: held_out_samples(held_out, seed), {"data": data})
    train(model, samples, plan, out)
