"""`celloc localize`."""

from typing import Annotated

import tyro

from celloc.cli.main import NOTHING_TRUSTED
from celloc.runs.settings import RunSettings


def run(settings: Annotated[RunSettings, tyro.conf.arg(name=""), tyro.conf.FlagCreatePairsOff]) -> int:
    """Refine each rough pose of --init, from the 100 ms of events that end at its time.

    --out gets poses.tum (the trusted poses), frames.csv (every answer), run.json and report.html.
    The exit status is 3 if no pose is trusted, and 2 for bad input.

    Example: celloc localize --map map.pcd --events events.h5 --camera camera.yaml --init rough.tum --out run
    """
    from celloc.runs.localize import localize_files

    outcome = localize_files(settings)
    print(outcome)
    return 0 if outcome.any_trusted else NOTHING_TRUSTED
