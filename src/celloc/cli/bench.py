"""celloc bench"""

from typing import Annotated

from tyro.conf import arg


def run(
    model: str = "fast", device: str = "cpu", quick: bool = False, as_json: Annotated[bool, arg(name="json")] = False
) -> None:
    """Say how fast this machine localizes and tracks. It should be otherwise idle. Takes about a minute.

    Example: celloc bench --quick --json

    Args:
        model: The shipped model, or the path of a checkpoint.
        device: Where the network runs.
        quick: Only a short recording at 640x480.
        as_json: Print JSON in place of the table.
    """
    import msgspec
    from tabulate import tabulate

    from celloc.evaluation.bench import timings
    from celloc.methods.threads import thread_count
    from celloc.progress import progress

    measured = list(progress(timings(model, device, quick), "Timing", unit="figure"))
    if as_json:
        print(msgspec.json.encode({"device": device, "threads": thread_count(), "figures": measured}).decode())
        return
    rows = []
    for timing in measured:
        stages = ", ".join(f"{stage} {ms:.0f}" for stage, ms in timing.stage_ms.items())
        rows.append([timing.name, f"{timing.value:.1f} {timing.unit}", f"{timing.trusted:.0%}", stages])
    print(tabulate(rows, ["", "Measured", "Trusted", "Stages, ms"]))
    print(f"On {device} with {thread_count()} threads; a simulated plaza, at 640x480 unless said.")
