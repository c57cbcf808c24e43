"""What int8 does to a `fast` model's poses and to its time. It needs the train extra.

OMP_NUM_THREADS=1 python benchmarks/int8.py recording/ another/

Each folder holds events.h5, map.ply, camera.yaml, init.tum and truth.tum, as `celloc simulate` writes them.
"""

import time
from pathlib import Path

import numpy as np
import tyro
from tabulate import tabulate

import celloc
from celloc.methods.base import Method
from celloc.methods.checkpoint import load_trainable
from celloc.methods.fast.exported import ExportedFast
from celloc.metrics import error_sizes, error_vectors


def in_float32(model: str) -> Method:
    method = load_trainable(model)
    weights = {name: np.asarray(tensor, order="C") for name, tensor in method.state_dict().items()}
    return ExportedFast(method.settings, method.judge, weights, method.onnx_graphs())


def measured(folder: Path, method: Method, most_queries: int) -> dict[str, object]:
    events = celloc.read_events(folder / "events.h5")
    localizer = celloc.Localizer(
        celloc.read_map(folder / "map.ply"), celloc.read_camera(folder / "camera.yaml"), method
    )
    guesses = celloc.read_poses(folder / "init.tum")
    rows = np.unique(np.linspace(0, len(guesses) - 1, most_queries).round().astype(int))
    estimates = []
    seconds = []
    for row in rows:
        window = events.window(guesses.t_us[row])
        started = time.process_time()
        estimates.append(localizer.localize(window, guesses.poses[row]))
        seconds.append(time.process_time() - started)
    truth = celloc.read_poses(folder / "truth.tum").at(guesses.t_us[rows])
    metres, degrees = np.median(error_sizes(error_vectors(truth, [each.T_map_camera for each in estimates])), axis=0)
    return {
        "Trusted": f"{sum(each.trusted for each in estimates)} of {len(rows)}",
        "Median error": f"{100 * metres:.1f} cm, {degrees:.3f}°",
        "Processor time, ms": round(1000 * np.median(seconds)),
    }


def main(folders: list[Path], /, model: str = "fast", most_queries: int = 24) -> None:
    methods = {"float32": in_float32(model), "as saved": celloc.load_model(model)}
    rows = [
        {"Recording": folder.name, "Network": name} | measured(folder, method, most_queries)
        for folder in folders
        for name, method in methods.items()
    ]
    print(tabulate(rows, "keys", "github"))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
