"""What run.json holds."""

import math
from collections import Counter
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from celloc.methods.checkpoint import model_hash
from celloc.report.results import Results
from celloc.report.summary import verdict
from celloc.runs.job import Job
from celloc.runs.review import Findings

FORMAT_VERSION = 1


def of_inputs(job: Job) -> dict[str, Any]:
    inputs = job.inputs
    events = job.inputs.events
    return {
        "format_version": FORMAT_VERSION,
        "version": version("celloc"),
        "command": job.command,
        "model_hash": model_hash(inputs.settings.model),
        "working_directory": Path.cwd(),
        "settings": asdict(inputs.settings) | {"init_error": job.init_error},
        "inputs": {
            "events": {"path": events.path.resolve(), "name": events.name, "span_us": events.span_us},
            "camera": asdict(inputs.camera),
            "T_body_camera": None if inputs.T_body_camera is None else inputs.T_body_camera.tolist(),
            "guesses": len(job.guesses or ()),
        },
    }


def of_results(results: Results, findings: Findings) -> dict[str, Any]:
    score = None
    if results.score is not None:
        # JSON has no infinity.
        score = {name: value if math.isfinite(value) else None for name, value in asdict(results.score).items()}
    return {
        "statuses": Counter(results.statuses.tolist()),
        "score": score,
        "verdict": verdict(results),
        "advice": findings.advice,
        "calibration": findings.calibration,
    }
