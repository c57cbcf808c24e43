"""Table VIII: the time of each stage."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch

from celloc.evaluation.result_table import ResultTable, figure
from celloc.methods.base import NoPose, Sample
from celloc.methods.cell.method import Cell
from celloc.methods.cell.prediction import Prediction
from celloc.methods.cell.settings import Inference

_STAGES = {"inputs": "Inputs", "encoders": "Encoding", "updates": "Flow", "head": "Confidence head"}


def runtime(models: Mapping[str, Cell], samples: Sequence[Sample], device: torch.device) -> ResultTable:
    rows = []
    for name, model in models.items():
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        model.to(device)
        # The first query pays for compiling and for choosing kernels.
        timings = [_stage_ms(model, sample) for sample in (samples[0], *samples)][1:]
        memory = torch.cuda.max_memory_allocated(device) / 1e6 if device.type == "cuda" else np.nan
        model.cpu()
        row = {"Model": name, "Iterations": str(model.settings.inference.iterations)}
        for stage in (*_STAGES.values(), "PnP", "Refinement"):
            measured = [timing[stage] for timing in timings if stage in timing]
            row[f"{stage} ms"] = figure(float(np.median(measured)), 1) if measured else ""
        weights = sum(tensor.nbytes for tensor in model.state_dict().values()) / 1e6
        rows.append(row | {"Weights MB": figure(weights, 1), "Peak GPU MB": figure(memory, 0)})
    note = (
        f"Medians of {len(samples)} frames on {device}, with {torch.get_num_threads()} threads. Paper, on an RTX 5070 "
        "Ti: encoding 8.9, flow 76.2 (39.2 at half), head 0.09 and refinement 203.8 ms; 339 MB."
    )
    return ResultTable("Table VIII: time and memory", rows, note)


def _stage_ms(model: Cell, sample: Sample) -> dict[str, float]:
    timing: dict[str, float] = {}
    with suppress(NoPose):
        prediction = model.predict(sample.events, sample.point_map, sample.camera, sample.T_map_guess)
        timing |= {_STAGES[stage]: ms for stage, ms in prediction.stage_ms.items()}
        inference = model.settings.inference
        timing["PnP"] = _solving_ms(model, prediction, replace(inference, refinement="off"))
        if inference.refinement != "off":
            timing["Refinement"] = _solving_ms(model, prediction, inference) - timing["PnP"]
    return timing


def _solving_ms(model: Cell, prediction: Prediction, inference: Inference) -> float:
    started = time.perf_counter()
    model.solve(prediction, np.random.default_rng(0), inference)
    return 1000 * (time.perf_counter() - started)
