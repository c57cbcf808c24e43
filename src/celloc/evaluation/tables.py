"""The tables of an evaluation."""

from collections.abc import Mapping, Sequence

from celloc.evaluation.result_table import ResultTable, figure, figures
from celloc.evaluation.results import Headline, SceneResults, average, change, interval
from celloc.evaluation.scoring import MEASURES
from celloc.formats.times import seconds_text

# For each field of a SceneMetrics: its header and its decimals.
_COLUMNS = {
    "cm": ("T cm", 2),
    "deg": ("R deg", 3),
    "accuracy": ("Acc %", 1),
    "indoor_accuracy": ("Acc in %", 1),
    "outdoor_accuracy": ("Acc out %", 1),
    "solved": ("Solved %", 1),
    "trusted": ("Trusted %", 1),
    "epe_mean": ("EPE mean", 2),
    "epe_median": ("EPE median", 2),
    "kept_depth_m": ("Depth m", 2),
    "valid_depth": ("Valid %", 1),
}
HEADLINES: dict[Headline, str] = {"cm": "T", "deg": "R", "accuracy": "Acc"}
CHANGE_NOTE = (
    "W/N: scenes won. Change: the mean over scenes, in percent for the errors and in points for the accuracy. "
    "Brackets are 95% bootstrap intervals over frames; one that holds 0 is within noise."
)


def summary_cells(
    scenes: Sequence[SceneResults], model: str, fields: Sequence[str] = tuple(_COLUMNS)
) -> dict[str, str]:
    summary = average(scenes, model)._asdict()
    cells = {}
    for field in fields:
        header, decimals = _COLUMNS[field]
        cells[header] = figure(summary[field], decimals)
        if field == "cm":
            cells["T 95%"] = figures(interval(scenes, model, "cm"), 1)
    return cells


def change_cells(scenes: Sequence[SceneResults], model: str, baseline: str) -> dict[str, str]:
    cells = {}
    for name, header in HEADLINES.items():
        found = change(scenes, model, baseline, name)
        cells[f"{header} W/N"] = f"{found.wins} of {found.scenes}"
        cells[f"{header} change"] = figure(found.mean, 1)
        cells[f"{header} change 95%"] = figures(found.interval, 1)
    return cells


def summary_table(title: str, scenes: Sequence[SceneResults], models: Sequence[str], note: str) -> ResultTable:
    groups = [(scene.name, [scene]) for scene in scenes]
    if len(scenes) > 1:
        groups.append(("Average", list(scenes)))
    rows = [
        {"Scene": name, "Model": model, "Frames": str(sum(len(scene.records[model]) for scene in group))}
        | summary_cells(group, model)
        for name, group in groups
        for model in models
    ]
    legend = "T and R are medians. Acc in: within 5 cm and 5 deg; out: 25 cm and 2 deg; Acc: the scene's own."
    return ResultTable(title, rows, f"{legend}\n{note}")


def comparison_table(title: str, scenes: Sequence[SceneResults], rows: Mapping[str, str], baseline: str) -> ResultTable:
    """`rows` gives the model behind each row's name."""
    cells = [{"Model": name} | change_cells(scenes, model, baseline) for name, model in rows.items()]
    return ResultTable(title, cells, CHANGE_NOTE)


def frame_table(scenes: Sequence[SceneResults]) -> ResultTable:
    rows = [
        {"scene": scene.name, "model": model, "time": seconds_text(record["t_us"])}
        | {name: f"{record[name]:.6g}".replace("nan", "") for name in MEASURES}
        for scene in scenes
        for model, records in scene.records.items()
        for record in records
    ]
    return ResultTable("Every frame", rows)
