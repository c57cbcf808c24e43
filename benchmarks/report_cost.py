"""The share of a run that its report takes: python benchmarks/report_cost.py FOLDER

The folder is one that `celloc simulate` wrote. Starting Python and compiling are left out of the run's time.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import celloc
from celloc.runs.review import Review

FILES = {"map": "map.ply", "events": "events.h5", "camera": "camera.yaml", "init": "init.tum"}
spent = []


def timed(function):
    def wrapper(*args, **kwargs):
        started = time.perf_counter()
        result = function(*args, **kwargs)
        spent.append(time.perf_counter() - started)
        return result

    return wrapper


Review.add, Review.finish = timed(Review.add), timed(Review.finish)
files = {flag: Path(sys.argv[1], name) for flag, name in FILES.items()}
for name, run in [("warm-up", celloc.track_files), ("localize", celloc.localize_files), ("track", celloc.track_files)]:
    with TemporaryDirectory() as out:
        spent.clear()
        started = time.perf_counter()
        frames = len(run(celloc.TrackSettings(**files, out=Path(out))).estimates)
        seconds, size = time.perf_counter() - started, Path(out, "report.html").stat().st_size
    print(f"{name}: {frames} frames in {seconds:.1f} s; report {sum(spent) / seconds:.1%} of that, {size / 1e6:.1f} MB")
