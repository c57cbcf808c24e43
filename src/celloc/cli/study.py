"""celloc study"""

from pathlib import Path
from typing import Annotated, Literal

import tyro
from tyro.conf import OmitArgPrefixes

from celloc.datasets.settings import DataSettings
from celloc.errors import InputError
from celloc.evaluation.protocol import Protocol
from celloc.training.settings import LoopSettings


def run(
    out: Path,
    data: OmitArgPrefixes[DataSettings],
    loop: OmitArgPrefixes[LoopSettings],
    changes: Annotated[tuple[str, ...], tyro.conf.arg(name="set")] = (),
    long_steps: int | None = None,
    frames: int | None = None,
    protocol: Literal["strict", "published"] = "strict",
    offsets: Path | None = None,
) -> None:
    """Train and score all that the paper's Tables I to VIII and Figs. 2 to 4 need. The same command resumes.

    Example: celloc study --data m3ed/ dsec/ --device cuda --workers 4 --out study/

    Args:
        out: The folder for the runs, tables and figures.
        changes: Settings for every run, as in network.width=0.25 inputs.crop=128,96.
        long_steps: Adds to Table I one more cell run, of this many steps.
        frames: Score only this many frames of each scene.
        protocol: As for celloc evaluate.
        offsets: As for celloc evaluate.
    """
    from celloc.evaluation.study.conduct import Study

    if long_steps is not None and long_steps < 1:
        raise InputError(f"--long-steps is {long_steps}. Give 1 or more.")
    scoring = Protocol(protocol=protocol, frames=frames, offsets=offsets, init_error=loop.init_error, seed=loop.seed)
    try:
        tables = Study(data, loop, scoring, out, changes, long_steps).conduct()
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("The same command resumes the study.")
        raise
    if tables:
        print("", *tables, f"The tables and figures are in {out}; start with study.md.", sep="\n\n")
