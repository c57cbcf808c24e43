"""The study's training runs, and the rows that are scored with each."""

from typing import NamedTuple

from celloc.methods.cell.settings import Selection


class Run(NamedTuple):
    preset: str
    changes: tuple[str, ...] = ()


class Row(NamedTuple):
    run: str
    changes: tuple[str, ...] = ()
    """Settings for test time."""


def _solved(run: str, selection: str, refinement: str = "off") -> Row:
    return Row(run, (f"inference.selection={selection}", f"inference.refinement={refinement}"))


LONG = "cell-long"
SHIPPED = "fast"
RUNS = {
    "evloc": Run("evloc"),
    "lear": Run("lear"),
    "cell": Run("cell"),
    LONG: Run("cell"),
    "lear-partial": Run("lear", ("inputs.completion=partial",)),
    "cell-sparse": Run("cell", ("inputs.completion=sparse",)),
    "cell-full": Run("cell", ("inputs.completion=full",)),
    "cell-flow-error": Run("cell", ("inputs.completion=sparse", "training.supervision=flow_error")),
}
SELECTIONS: tuple[Selection, ...] = ("all", "floor0", "floor0.5", "median")


def rows_of_every_scene(iterations: int, long_run: bool) -> dict[str, Row]:
    runs = ["evloc", "lear", "cell", LONG] if long_run else ["evloc", "lear", "cell"]
    rows = {name: Row(name) for name in (*runs, SHIPPED)}
    rows |= {rule: _solved("cell", rule) for rule in SELECTIONS}
    rows |= {weights: _solved("cell", "floor0", weights) for weights in ("uniform", "confidence")}
    return rows | {"halved": Row("cell", (f"inference.iterations={max(1, iterations // 2)}",))}


# These tables need runs of their own, so the paper makes each on one scene.
SUPERVISION_SCENE = "falcon_indoor_flight"
ABLATION_SCENE = "falcon_outdoor_day_penno_parking"
SUPERVISION_ROWS = {"flow error": _solved("cell-flow-error", "top10"), "pose": _solved("cell-sparse", "top10")}
ABLATION_ROWS = {
    "sparse": _solved("cell-sparse", "all"),
    "full": _solved("cell-full", "all"),
    "lear-partial": Row("lear-partial"),
}
