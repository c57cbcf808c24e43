"""celloc train"""

from pathlib import Path

from tyro.conf import OmitArgPrefixes

from celloc.datasets.settings import DataSettings
from celloc.training.settings import LoopSettings, ModelSettings


def run(
    out: Path,
    data: OmitArgPrefixes[DataSettings],
    model: OmitArgPrefixes[ModelSettings],
    loop: OmitArgPrefixes[LoopSettings],
    whole: bool = False,
) -> None:
    """Train a model, or fine-tune one. The same command resumes a run that was stopped.

    Fine-tune the shipped model: celloc train --from fast --data my_drive/ --out tuned/

    The paper's method: celloc train --method cell --data m3ed/ --scene falcon_indoor_flight --device cuda --out cell/

    Only fit a model's trust and sigma: celloc train --from cell.safetensors --steps 0 --data my_drive/ --out fitted/

    "--data simulated" trains on endless simulated scenes. For several GPUs, start it through torchrun.

    Args:
        out: The folder for the checkpoints and logs.
        whole: Also train on the last 30% of a recording, which is otherwise left for celloc evaluate.
    """
    from celloc.training.job import train_models

    try:
        train_models(data, model, loop, out, whole)
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("The same command resumes from the last save.")
        raise
