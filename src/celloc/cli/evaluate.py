"""celloc evaluate"""

from pathlib import Path

from tyro.conf import OmitArgPrefixes

from celloc.datasets.settings import DataSettings
from celloc.evaluation.protocol import Protocol


def run(
    data: OmitArgPrefixes[DataSettings],
    protocol: OmitArgPrefixes[Protocol],
    model: tuple[str, ...] = ("fast",),
    out: Path | None = None,
    method: str | None = None,
    device: str = "cpu",
) -> None:
    """Score models against true poses, side by side, from the same guesses.

    Example: celloc evaluate --data m3ed/ --scene falcon_indoor_flight --model lear/ cell/ fast --out results/

    Args:
        model: "fast", checkpoints, or folders that `celloc train` wrote. The first is the baseline. Settings for
            test time may follow a name, as in cell/#inference.refinement=off.
        out: A folder for the tables, the error curves and the reports. Without it, the tables are only printed.
        method: module:Class, for checkpoints of a method from outside celloc.
        device: Where the networks run: cpu, cuda, cuda:1 and so on.
    """
    from celloc.evaluation.evaluate import evaluate

    evaluation = evaluate(data, model, protocol, out, method, device)
    print(*evaluation.tables, sep="\n\n")
    if out:
        print(f"\nThe tables, curves and reports are in {out}.")
