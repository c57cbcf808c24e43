"""celloc bench"""

from typing import Annotated

from tyro.conf import arg


def run(
    model: str = "fast", device: str = "cpu", quick: bool = False, as_json: Annotated[bool, arg(name="json")] = False
) -> None:
    """Time queries, tracking and the commands on this machine, which should be otherwise idle. Takes about a minute.

    Example: celloc bench --quick --json

    Args:
        model: The shipped model, or the path of a checkpoint.
        device: Where the network runs.
        quick: Only the cold query and the tracking step at 640x480.
        as_json: Print JSON in place of the table.
    """
    import msgspec
    import torch
    from tabulate import tabulate

    from celloc.evaluation.bench.suite import figures
    from celloc.progress import progress

    measured = list(progress(figures(model, device, quick), "Timing", unit="figure"))
    if as_json:
        print(msgspec.json.encode({"device": device, "threads": torch.get_num_threads(), "figures": measured}).decode())
        return
    rows = []
    for figure in measured:
        target = (
            "" if figure.limit is None else f"{figure.limit:.3g}: {'met' if figure.value <= figure.limit else 'MISSED'}"
        )
        stages = ", ".join(f"{stage} {ms:.0f}" for stage, ms in figure.stage_ms.items())
        rows.append([figure.name, f"{float(f'{figure.value:.4g}'):g} {figure.unit}", target, stages])
    print(tabulate(rows, ["", "Measured", "Target", "Stages, ms"]))
    print(f"Medians unless said, on {device} with {torch.get_num_threads()} threads; simulated, 640x480 unless said.")
