"""The share of a run that its summary and report take: python benchmarks/report_cost.py FOLDER

The folder is one that `celloc simulate` wrote. Starting Python and compiling are left out of the run's time.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import celloc
from celloc.runs import pipeline

FILES = {"map": "map.ply", "events": "events.h5", "camera": "camera.yaml", "init": "init.tum"}
RUNS = {
    "warm-up": (celloc.track_files, celloc.TrackSettings),
    "localize": (celloc.localize_files, celloc.RunSettings),
    "track": (celloc.track_files, celloc.TrackSettings),
}
spent = {}


def timed(function):
    def wrapper(*args):
        started = time.process_time()
        result = function(*args)
        spent[function.__name__] = time.process_time() - started
        return result

    return wrapper


pipeline.review = timed(pipeline.review)
pipeline.write_page = timed(pipeline.write_page)
files = {flag: Path(sys.argv[1], name) for flag, name in FILES.items()}
for name, (run, settings) in RUNS.items():
    with TemporaryDirectory() as out:
        started = time.process_time()
        frames = len(run(settings(**files, out=Path(out))).estimates)
        seconds = time.process_time() - started
        megabytes = Path(out, "report.html").stat().st_size / 1e6
    shares = ", ".join(f"{part} {each:.2f} s ({each / seconds:.1%})" for part, each in spent.items())
    print(f"{name}: {frames} frames in {seconds:.1f} s of processor time; {shares}; {megabytes:.1f} MB")
