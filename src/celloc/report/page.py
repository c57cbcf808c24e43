"""report.html: one file that loads nothing else."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from celloc.arrays import Array
from celloc.files import replacing
from celloc.maps.point_map import PointMap
from celloc.metrics import error_sizes
from celloc.report.album import Shot, jpeg_address
from celloc.report.log import RunLog
from celloc.report.top_view import TopView, top_view

_MAX_PLOTTED_ROWS = 4000
_MAX_TOP_VIEW_BYTES = 500_000
_LISTED_REASONS = 8


def write_page(
    path: Path,
    log: RunLog,
    shots: Sequence[Shot],
    point_map: PointMap,
    *,
    title: str,
    verdict: str,
    advice: Sequence[str],
    agreement: str,
    facts: Mapping[str, object],
) -> None:
    rows = log.rows()
    plotted = _plotted(rows, [shot.row for shot in shots])
    poses = rows["pose"][plotted]
    view = top_view(point_map, poses[np.isfinite(poses[:, 0, 0])])
    place_of_row = {row: place for place, row in enumerate(plotted.tolist())}
    data = {
        "rows": _columns(rows[plotted], view),
        "shots": sorted(({**asdict(shot), "row": place_of_row[shot.row]} for shot in shots), key=lambda s: s["row"]),
        "map": {"picture": jpeg_address(view.picture, _MAX_TOP_VIEW_BYTES), "size": view.size.tolist()},
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("assets")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    text = environment.get_template("report.html").render(
        title=title,
        verdict=verdict,
        advice=advice,
        agreement=agreement,
        facts=facts,
        statuses=Counter(np.char.decode(rows["status"]).tolist()).most_common(),
        reasons=log.reasons.most_common(_LISTED_REASONS),
        frames=len(rows),
        up=view.up,
        data=data,
    )
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


def _plotted(rows: Array, pictured: Sequence[int]) -> Array:
    """Row numbers in order of time. A long run is shown by the worst frame of each stretch, so no fault is hidden."""
    order = np.argsort(rows["t_us"], kind="stable")
    if len(rows) <= _MAX_PLOTTED_ROWS:
        return order
    error = error_sizes(rows["error"])[:, 0]
    badness = np.nan_to_num(np.where(np.isnan(error), rows["sigma"][:, 0], error), nan=np.inf)
    chosen = np.zeros(len(rows), bool)
    chosen[[order[0], order[-1], *pictured]] = True
    for stretch in np.array_split(order, _MAX_PLOTTED_ROWS // 2):
        trusted = rows["status"][stretch] == b"ok"
        for kind in (stretch[trusted], stretch[~trusted]):
            if len(kind):
                chosen[kind[badness[kind].argmax()]] = True
    return order[chosen[order]]


def _columns(rows: Array, view: TopView) -> dict[str, Any]:
    variances, directions = np.linalg.eigh(view.axes @ np.nan_to_num(rows["position_covariance"]) @ view.axes.T)
    tilt = np.degrees(np.arctan2(directions[:, 1, 0], directions[:, 0, 0]))
    numbers = {
        "seconds": (rows["t_us"] - rows["t_us"][:1]) / 1e6,
        "time": rows["t_us"] / 1e6,
        "place": view.place(rows["pose"][:, :3, 3]),
        "truePlace": view.place(rows["true_position"]),
        "heading": rows["pose"][:, :3, 2] @ view.axes.T,
        "ellipse": np.column_stack([2 * np.sqrt(np.maximum(variances, 0)), tilt]),
        "sigma": rows["sigma"] * [100, 1],
        "error": error_sizes(rows["error"]) * [100, 1],
        "solveMs": rows["solve_ms"],
    }
    columns = {name: _listed(values) for name, values in numbers.items()}
    return {**columns, "status": np.char.decode(rows["status"]).tolist(), "hasPose": rows["has_pose"].tolist()}


def _listed(values: Array) -> list[Any]:
    """JSON has no NaN."""
    listed = values.astype(np.float64).round(4).astype(object)
    listed[~np.isfinite(values)] = None
    return listed.tolist()
