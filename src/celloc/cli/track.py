"""`celloc track`."""

from typing import Annotated

import tyro

from celloc.cli.main import NOTHING_TRUSTED
from celloc.runs.settings import TrackSettings


def run(settings: Annotated[TrackSettings, tyro.conf.arg(name=""), tyro.conf.FlagCreatePairsOff]) -> int:
    """Follow the camera until the events end, from --init or from where a search of the map finds it.

    --out gets poses.tum (the trusted poses, smoothed), frames.csv (every pose), run.json and report.html.
    The exit status is 3 if no pose is trusted, and 2 for bad input.

    Example: celloc track --map map.pcd --events events.h5 --camera camera.yaml --init "2 0.5 1.2 90" --out run
    """
    from celloc.runs.track import track_files

    outcome = track_files(settings)
    print(outcome)
    return 0 if outcome.any_trusted else NOTHING_TRUSTED
