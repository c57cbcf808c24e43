"""From the flags of `celloc evaluate` to its tables and files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from celloc.datasets.find import find_scenes
from celloc.datasets.frames import Frames
from celloc.datasets.scene import Scene
from celloc.datasets.settings import DataSettings
from celloc.errors import InputError
from celloc.evaluation.curves import save_error_curves
from celloc.evaluation.protocol import Protocol
from celloc.evaluation.queries import Queries, conditions, queries_of, tested_scenes
from celloc.evaluation.result_table import ResultTable, write_markdown
from celloc.evaluation.results import SceneResults
from celloc.evaluation.scoring import GUESS, score_models
from celloc.evaluation.tables import comparison_table, frame_table, summary_table
from celloc.files import locked
from celloc.localizer import Estimate, guess_covariance
from celloc.methods.base import Method, Sample
from celloc.methods.checkpoint import BEST, model_hash, split_changes, with_changes
from celloc.report.album import Footage
from celloc.report.page import About, write_page
from celloc.report.results import Frame, Results
from celloc.training.models import load_to_estimate


@dataclass(frozen=True)
class Evaluation:
    scenes: list[SceneResults]
    tables: list[ResultTable]


def evaluate(
    data: DataSettings,
    models: Sequence[str],
    protocol: Protocol,
    out: Path | None = None,
    method: str | None = None,
    device: str = "cpu",
) -> Evaluation:
    """Earlier results in `out` stay as they are until the last frame is scored."""
    if not models or len(set(models)) < len(models):
        raise InputError("--model must name at least one model, and each only once.")
    guess_covariance(*protocol.init_error)
    scenes = tested_scenes(find_scenes(data), protocol)
    checkpoints = {scene.name: {name: _checkpoint(name, scene) for name in models} for scene in scenes}
    with _staged(out) if out else nullcontext() as staging:
        results = []
        sources = {}
        for scene in scenes:
            files = checkpoints[scene.name]
            loaded = {name: load_to_estimate(file, method) for name, file in files.items()}
            queries = queries_of(scene, protocol)
            sources[scene.name] = {"offsets": queries.origin, "models": {n: model_hash(f) for n, f in files.items()}}
            results.append(_scored(scene, loaded, queries, device, staging))
        origins = ", ".join(dict.fromkeys(str(source["offsets"]) for source in sources.values()))
        note = f"{conditions(scenes, protocol)}\nOffsets: {origins}."
        evaluation = Evaluation(results, _tables(results, models, note))
        if staging:
            facts = {"version": version("celloc"), "data": data, "protocol": protocol, "scenes": sources}
            _write(staging, evaluation, [GUESS, *models], facts)
    return evaluation


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """A folder whose files move into `out` if the block ends without an error."""
    with locked(out), TemporaryDirectory(prefix=".partial-", dir=out) as staging:
        yield Path(staging)
        for file in [path for path in Path(staging).rglob("*") if path.is_file()]:
            target = out / file.relative_to(staging)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)


def _checkpoint(name: str, scene: Scene) -> str:
    given, changes = split_changes(name)
    if given == "fast":
        return name
    for path in (Path(given), Path(given, scene.family, BEST), Path(given, BEST)):
        if path.is_file():
            return with_changes(path.absolute(), changes)
    raise InputError(f"{given}: no model for {scene.name} here. Give fast, a checkpoint, or the --out of celloc train.")


def _scored(
    scene: Scene, models: Mapping[str, Method], queries: Queries, device: str, folder: Path | None
) -> SceneResults:
    answers: dict[str, list[Frame]] = {name: [] for name in models}

    def keep(name: str, sample: Sample, estimate: Estimate) -> None:
        answers[name].append(Frame(estimate, sample.T_map_guess).light())

    records = score_models(models, queries, device, keep)
    if folder:
        for number, (name, frames) in enumerate(answers.items(), 1):
            path = folder / "report.html"
            path = folder / "reports" / f"{scene.name}-{number}.html" if path.exists() else path
            _write_report(path, frames, queries.frames, About(scene.name, "evaluate", {"Model": name}))
    return SceneResults(scene.name, scene.indoor, records, queries.protocol.published)


def _write_report(path: Path, answers: list[Frame], data: Frames, about: About) -> None:
    """Where each frame has a map of its own, the first one's is shown from above."""
    maps = data.point_map
    footage = Footage(data.camera, data.events.source.window, maps if callable(maps) else lambda _: maps)
    write_page(path, Results(answers, data.truth), footage, footage.map_at(answers[0].estimate.t_us), about)


def _tables(results: list[SceneResults], models: Sequence[str], note: str) -> list[ResultTable]:
    baseline, *others = models if len(models) > 1 else (GUESS, *models)
    return [
        summary_table("Results", results, [GUESS, *models], note),
        comparison_table(f"Against {baseline}", results, {name: name for name in others}, baseline),
    ]


def _write(folder: Path, evaluation: Evaluation, labels: Sequence[str], facts: Mapping[str, object]) -> None:
    write_markdown(folder / "results.md", evaluation.tables)
    tables = [*evaluation.tables, frame_table(evaluation.scenes)]
    for name, table in zip(("results", "comparison", "errors"), tables, strict=True):
        table.write_csv(folder / f"{name}.csv")
    save_error_curves(folder / "curves.png", evaluation.scenes, labels)
    (folder / "evaluation.json").write_bytes(msgspec.json.format(msgspec.json.encode(facts, enc_hook=str)))
