"""Pictures like the paper's Figs. 2 to 4, of one frame."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
from matplotlib.figure import Figure

from celloc.arrays import Array
from celloc.evaluation.curves import save_figure
from celloc.evaluation.study.design import SELECTIONS
from celloc.geometry.poses import invert, transform
from celloc.maps.render import depth_points
from celloc.methods.base import Sample
from celloc.methods.cell.inputs import Framing
from celloc.methods.cell.method import Cell
from celloc.methods.cell.prediction import Prediction
from celloc.methods.cell.refinement import edge_distance, event_edges, predicted_edges
from celloc.methods.cell.selection import keep_probability, select
from celloc.methods.cell.settings import Completion


def save_figures(folder: Path, model: Cell, sample: Sample) -> None:
    prediction = model.predict(sample.events, sample.point_map, sample.camera, sample.T_map_guess)
    save_figure(folder / "figure-2-maps.png", _maps(prediction, sample))
    save_figure(folder / "figure-3-selection.png", _selection(prediction))
    save_figure(folder / "figure-4-completion.png", _completion(model, sample))


def _maps(prediction: Prediction, sample: Sample) -> Figure:
    assert prediction.confidence is not None and prediction.edges is not None
    seen = prediction.depth > 0
    pixels, points = depth_points(prediction.depth, prediction.view)
    true_pixels = prediction.view.project(transform(invert(sample.T_map_camera) @ sample.T_map_guess, points))
    flow_error = np.linalg.norm(pixels + prediction.flow[seen] - true_pixels, axis=1)
    panels = {
        "Events": prediction.events.max(axis=0),
        "Depth (m)": _painted(seen, prediction.depth[seen]),
        "Flow error (px)": _painted(seen, np.minimum(flow_error, np.quantile(flow_error, 0.98))),
        "Confidence": _painted(seen, prediction.confidence[seen]),
        "Edge probability": prediction.edges,
        "Predicted (1) and event (2) edges": 1.0 * predicted_edges(prediction) + 2.0 * event_edges(prediction),
        "Edge probability x confidence": _painted(seen, (prediction.edges * prediction.confidence)[seen]),
        "Distance to an event edge (px)": edge_distance(prediction),
    }
    return _sheet(panels, 2, 4)


def _selection(prediction: Prediction) -> Figure:
    assert prediction.confidence is not None
    seen = prediction.depth > 0
    confidence = prediction.confidence[seen]
    panels = {}
    for rule in SELECTIONS:
        kept = select(confidence, rule, np.random.default_rng(0))
        shown = np.full_like(confidence, np.nan)
        shown[kept] = confidence[kept]
        panels[f"{rule}: {len(kept) / len(confidence):.0%} kept"] = _painted(seen, shown)
    figure = _sheet(panels, 1, len(panels) + 1, "RdYlGn", (confidence.min(), confidence.max()))
    histogram = figure.add_subplot(1, len(panels) + 1, len(panels) + 1)
    ordered = np.sort(confidence)
    histogram.hist(confidence, 40, color="0.8")
    histogram.set(xlabel="Confidence", yticks=[])
    chance = histogram.twinx()
    for rule in SELECTIONS:
        chance.plot(ordered, keep_probability(ordered, rule), label=rule)
    chance.set(ylabel="Chance of being kept")
    chance.legend(fontsize="small")
    return figure


def _completion(model: Cell, sample: Sample) -> Figure:
    panels = {}
    for kind in get_args(Completion):
        framing = Framing(sample.camera, replace(model.settings.inputs, completion=kind))
        depth = framing.input_depth(sample.point_map, sample.T_map_guess)
        panels[f"{kind}: {np.mean(depth > 0):.0%} valid"] = np.where(depth > 0, depth, np.nan)
    return _sheet(panels, 1, len(panels), "turbo_r", (0, np.nanmax(list(panels.values()))))


def _painted(where: Array, values: Array) -> Array:
    image = np.full(where.shape, np.nan)
    image[where] = values
    return image


def _sheet(
    panels: Mapping[str, Array], rows: int, columns: int, colours: str = "viridis", limits: tuple | None = None
) -> Figure:
    figure = Figure((4 * columns, 2.8 * rows), layout="constrained")
    for place, (title, image) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place, title=title, xticks=[], yticks=[])
        figure.colorbar(axes.imshow(image, colours, clim=limits, interpolation="nearest"), shrink=0.7)
    return figure
