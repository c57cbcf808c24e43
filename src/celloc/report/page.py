"""report.html: one file that loads nothing else."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.files import replacing
from celloc.geometry.camera import Camera
from celloc.maps.point_map import PointMap
from celloc.report import summary
from celloc.report.album import Footage, shoot
from celloc.report.columns import CARRIED, clock_origin_s, columns, kinds
from celloc.report.pictures import picture_view
from celloc.report.plan import Plan
from celloc.report.results import Results
from celloc.report.selection import pictured_frames, plotted_frames

_LISTED_REASONS = 10
_MAX_REASON_TEXTS = 2000


@dataclass(frozen=True)
class About:
    """What the page says of a run besides its frames."""

    name: str
    command: str
    facts: Mapping[str, object] = field(default_factory=dict)
    advice: Sequence[str] = ()
    """Shown as warnings."""
    remarks: Sequence[str] = ()

    @property
    def guess_name(self) -> str:
        """What a frame's `T_map_guess` is. Only the first frame of a track has the user's guess."""
        return "live pose" if self.command == "track" else "guess"


def write_page(path: Path, results: Results, footage: Footage, point_map: PointMap, about: About) -> None:
    """`point_map` is the one seen from above."""
    import jinja2  # Not before the first pose.

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("assets")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    text = environment.get_template("report.html").render(
        about=about,
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        version=version("celloc"),
        headline=summary.headline(results),
        accuracy=summary.accuracy(results),
        alarming=not results.trusted.any() or results.planned is not None or summary.wrong_frames(results),
        facts={**about.facts, **_facts_as_read(footage.camera, point_map)},
        frame_count=len(results),
        **(_frames(results, footage, point_map, about.guess_name) if len(results) else {}),
    )
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


def _frames(results: Results, footage: Footage, point_map: PointMap, guess_name: str) -> dict[str, Any]:
    """The page calls a frame's place among the plotted ones its row."""
    pictured = pictured_frames(results)
    reasons = summary.reasons(results, _LISTED_REASONS)
    plotted = plotted_frames(results, pictured + [reason.frames[0] for reason in reasons])
    plan = Plan(results, point_map, plotted)
    worst = summary.worst_frame(results)
    frame_kinds = kinds(results)

    def rows_of(frames: Sequence[int]) -> list[int]:
        shown = np.array(frames)[np.isin(frames, plotted)]
        return np.searchsorted(plotted, shown).tolist()

    shots = dict(zip(rows_of(pictured), shoot([results.frames[index] for index in pictured], footage), strict=True))
    return {
        "shots": shots,
        "sheets": plan.sheets(),
        "paths": plan.paths(frame_kinds),
        "picture": picture_view(footage.camera),
        "counts": Counter(frame_kinds.tolist()),
        "worst": summary.worst_sentence(results, clock_origin_s(results)),
        "clock_origin_s": clock_origin_s(results),
        "reasons": [(reason, rows_of(reason.frames)) for reason in reasons],
        "data": {
            "rows": columns(results, plan, plotted) | _reason_columns(results, plotted),
            "guessName": guess_name,
            "frameCount": len(results),
            "worst": None if worst is None else rows_of([worst])[0],
            "dots": {row: shot.dots for row, shot in shots.items() if shot.dots},
            "plan": plan.as_data(),
            "labels": _labels(CARRIED in frame_kinds),
            "misplaced": [
                {"rows": rows_of(group.frames), "symbol": group.symbol, "text": group.text(guess_name)}
                for group in plan.misplaced
            ],
        },
    }


def _labels(some_carried: bool) -> dict[str, str]:
    return {
        "ok": "trusted, on the map" if some_carried else "trusted",
        CARRIED: "trusted, on odometry",
        **{status: status for status in ("uncertain", "coasting", "failed", "lost")},
    }


def _reason_columns(results: Results, frames: Array) -> dict[str, Any]:
    """Each text is stored once, and a row holds its number."""
    reasons = [results.estimates[index].reason for index in frames]
    texts = [text for text, _ in Counter(reasons).most_common(_MAX_REASON_TEXTS)]
    numbers = {text: number for number, text in enumerate(texts)}
    return {"reasonTexts": [*texts, "see frames.csv"], "reason": [numbers.get(text, len(texts)) for text in reasons]}


def _facts_as_read(camera: Camera, point_map: PointMap) -> dict[str, str]:
    intrinsics = " ".join(f"{value:.1f}" for value in camera.intrinsics)
    extent = " × ".join(f"{metres:,.0f}" for metres in np.ptp(point_map.bounds, axis=0))
    return {
        "Calibration used": f"{camera.width}×{camera.height}, {camera.lens}, fx fy cx cy {intrinsics}",
        "Map as read": f"{len(point_map):,} points in {extent} m",
    }
