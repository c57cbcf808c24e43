"""Tables I to VII. The figures of the paper that stand beside them are for real data and its full-size networks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from celloc.evaluation.result_table import ResultTable, figure, figures
from celloc.evaluation.results import SceneResults, average, change
from celloc.evaluation.scoring import GUESS
from celloc.evaluation.study.design import LONG, SELECTIONS, SHIPPED
from celloc.evaluation.tables import CHANGE_NOTE, change_cells, comparison_table, summary_cells, summary_table

Scenes = Sequence[SceneResults]
_POSE = ("cm", "deg", "accuracy")
_FLOW = ("epe_mean", "epe_median")


def main_results(scenes: Scenes, note: str) -> list[ResultTable]:
    models = [name for name in (GUESS, "evloc", "lear", "cell", LONG, SHIPPED) if name in scenes[0].records]
    paper = (
        "Paper, T cm / R deg. M3ED: EVLoc 18.53 / 1.21, LEAR 15.72 / 1.052, CELL 14.00 / 0.971. "
        "DSEC: 7.49 / 0.35, 6.80 / 0.318, 6.37 / 0.305."
    )
    others = {name: name for name in models if name not in (GUESS, "lear")}
    return [
        summary_table("Table I: the three systems", scenes, models, f"{note}\n{paper}"),
        comparison_table("Table I: against LEAR", scenes, others, "lear"),
    ]


def supervision(scene: SceneResults) -> ResultTable:
    paper = {"flow error": "15.69 / 1.59 / 4.3 / 7.04", "pose": "7.74 / 0.83 / 22.4 / 5.92"}
    rows = [
        {"Supervision": name}
        | summary_cells([scene], name, (*_POSE, "kept_depth_m"))
        | _step(scene, name, "flow error")
        | {"Paper": published}
        for name, published in paper.items()
    ]
    return ResultTable(f"Table II: what teaches the confidence ({scene.name}, sparse depth, top 10%)", rows)


def selection(scenes: Scenes) -> ResultTable:
    table = comparison_table(
        "Table III: selection, unrefined, against LEAR", scenes, {r: r for r in SELECTIONS}, "lear"
    )
    paper = ("-7.1 / -2.1 / +2.4", "-7.5 / -3.2 / +2.8", "-7.2 / -2.5 / +2.5", "-5.2 / -3.0 / +2.4")
    return replace(table, rows=[row | {"Paper": f"({it})"} for row, it in zip(table.rows, paper, strict=True)])


def edge_weighting(scenes: Scenes) -> ResultTable:
    paper = {"uniform": "83.18 / +3.06 / +0.26", "confidence": "83.21 / +3.09 / +0.29", "cell": "83.24 / +3.12 / +0.32"}
    rows = []
    for name, published in paper.items():
        over_lear, over_unrefined = (change(scenes, name, baseline, "accuracy") for baseline in ("lear", "floor0"))
        row = {"Weights": "both" if name == "cell" else name, "Acc %": figure(average(scenes, name).accuracy, 2)}
        for header, gain in (("Over LEAR", over_lear), ("Over unrefined", over_unrefined)):
            row |= {header: figure(gain.mean, 2), f"{header} 95%": figures(gain.interval, 2)}
        rows.append(row | {"At least LEAR": f"{over_lear.wins + over_lear.ties} of {len(scenes)}", "Paper": published})
    return ResultTable("Table IV: the weights of the edge refinement", rows)


def completion(scene: SceneResults) -> ResultTable:
    paper = {
        "sparse": "20 / 23.15 / 51.1 / 8.74 / 6.06",
        "full": "99.8 / 23.26 / 50.6 / 10.23 / 6.42",
        "all": "68 / 20.80 / 57.6 / 8.08 / 5.78",
    }
    rows = [
        {"Depth": "partial" if name == "all" else name}
        | summary_cells([scene], name, ("valid_depth", "cm", "accuracy", *_FLOW))
        | _step(scene, name, "sparse")
        | {"Paper": published}
        for name, published in paper.items()
    ]
    return ResultTable(f"Table V: depth completion ({scene.name}, all correspondences)", rows)


def ablation(scene: SceneResults) -> ResultTable:
    steps = {
        "lear": ("LEAR", "23.61 / 1.186 / 48.8"),
        "lear-partial": ("with partial depth", "22.65 / 1.240 / 51.1"),
        "all": ("and confidence training", "20.80 / 1.080 / 57.6"),
        "floor0": ("and selection", "20.06 / 1.027 / 58.9"),
        "cell": ("and edge refinement", "19.84 / 1.000 / 59.2"),
    }
    lines = [(before, name, *steps[name]) for before, name in pairwise(["lear", *steps])]
    rows = [
        {"Configuration": label}
        | summary_cells([scene], name, (*_POSE, *_FLOW))
        | _step(scene, name, before)
        | {"Paper": published}
        for before, name, label, published in [*lines, ("lear", "cell", "net", steps["cell"][1])]
    ]
    return ResultTable(
        f"Table VI: one part at a time ({scene.name})",
        rows,
        "Each change is from the row above; net is from the first.",
    )


def halved_iterations(groups: dict[str, Scenes]) -> ResultTable:
    rows = [{"Scenes": name} | change_cells(scenes, "halved", "lear") for name, scenes in groups.items()]
    paper = "Paper, all 22 scenes: T 13 of 22, -3.2; R 13 of 22, -1.7; Acc 12 of 22, +1.2."
    return ResultTable("Table VII: CELL at half the iterations, against LEAR", rows, f"{CHANGE_NOTE}\n{paper}")


def _step(scene: SceneResults, model: str, baseline: str) -> dict[str, str]:
    cells = change_cells([scene], model, baseline)
    return {header: "" if model == baseline else cells[header] for header in ("T change", "T change 95%")}
