"""Error curves: the share of frames within each error."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from celloc.evaluation.results import SceneResults
from celloc.files import replacing

_AXES = [("metres", 100, "Position error (cm)", (0.1, 200)), ("degrees", 1, "Rotation error (deg)", (0.01, 20))]


def save_error_curves(path: Path, scenes: Sequence[SceneResults], models: Sequence[str]) -> None:
    """Over all the frames of all scenes. A frame without a pose is never within."""
    figure = Figure((10, 4), layout="constrained")
    for axes, (field, scale, label, limits) in zip(figure.subplots(1, 2, sharey=True), _AXES, strict=True):
        bounds = np.geomspace(*limits, 400)
        for model in models:
            errors = np.sort(np.concatenate([scale * scene.records[model][field] for scene in scenes]))
            axes.plot(bounds, 100 * np.searchsorted(errors, bounds) / len(errors))
        axes.set(xscale="log", xlim=limits, ylim=(0, 101), xlabel=label)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Frames within (%)")
    legend = figure.legend(figure.axes[0].lines, models, loc="outside lower center", ncols=3, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    save_figure(path, figure)


def save_figure(path: Path, figure: Figure) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120)
