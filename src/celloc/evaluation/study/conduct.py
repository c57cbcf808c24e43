"""Training and scoring every row of the study. What is on the disk already is not done again."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from celloc.arrays import Array
from celloc.datasets.find import find_scenes
from celloc.datasets.frames import spread
from celloc.datasets.scene import Scene, families, require_files
from celloc.datasets.settings import DataSettings
from celloc.evaluation.curves import save_error_curves
from celloc.evaluation.protocol import Protocol
from celloc.evaluation.queries import Queries, conditions, queries_of, tested_scenes
from celloc.evaluation.result_table import ResultTable, write_markdown
from celloc.evaluation.results import SceneResults
from celloc.evaluation.scoring import GUESS, score_models
from celloc.evaluation.study import design, tables
from celloc.evaluation.study.figures import save_figures
from celloc.evaluation.study.runtime import runtime
from celloc.files import locked, replacing
from celloc.localizer import guess_covariance
from celloc.methods.base import Method, NoPose
from celloc.methods.cell.method import Cell
from celloc.methods.cell.settings import preset
from celloc.methods.changes import changed
from celloc.methods.checkpoint import BEST, load_model, model_hash, with_changes
from celloc.training.data import recorded_data
from celloc.training.job import train_model
from celloc.training.process_group import ProcessGroup, joined_group
from celloc.training.settings import LoopSettings, ModelSettings

_TIMED_FRAMES = 8


@dataclass(frozen=True)
class Study:
    data: DataSettings
    loop: LoopSettings
    protocol: Protocol
    out: Path
    changes: tuple[str, ...] = ()
    """Settings for every run."""
    long_steps: int | None = None

    def conduct(self) -> list[ResultTable]:
        """The tables; none in the processes that only help with the training."""
        guess_covariance(*self.loop.init_error)
        scenes = find_scenes(self.data)
        tested = tested_scenes(scenes, self.protocol)
        require_files(sequence for scene in scenes for sequence in scene.train)
        common = design.rows_of_every_scene(self._iterations(), self.long_steps is not None)
        rows = {scene.name: dict(common) for scene in tested}
        supervised, ablated = (
            name if name in rows else tested[0].name for name in (design.SUPERVISION_SCENE, design.ABLATION_SCENE)
        )
        rows[supervised] |= design.SUPERVISION_ROWS
        rows[ablated] |= design.ABLATION_ROWS
        with joined_group(self.loop.device) as group:
            for family in families(scenes).values():
                self._train(family, {row.run for scene in family for row in rows.get(scene.name, {}).values()}, group)
        if not group.is_main:
            return []
        with locked(self.out):
            return self._report(tested, rows, common, supervised, ablated, group)

    def _report(
        self,
        tested: list[Scene],
        rows: Mapping[str, Mapping[str, design.Row]],
        common: Mapping[str, design.Row],
        supervised: str,
        ablated: str,
        group: ProcessGroup,
    ) -> list[ResultTable]:
        results = {scene.name: self._score(scene, rows[scene.name]) for scene in tested}
        every = list(results.values())
        dsec = [results[scene.name] for scene in tested if scene.family == "dsec"]
        splits = {"M3ED and others": [scene for scene in every if scene not in dsec], "DSEC": dsec}
        made = [
            *tables.main_results(every, f"{conditions(tested, self.protocol)}\n{self._scale()}"),
            tables.supervision(results[supervised]),
            tables.selection(every),
            tables.edge_weighting(every),
            tables.completion(results[ablated]),
            tables.ablation(results[ablated]),
            tables.halved_iterations({**(splits if all(splits.values()) else {}), "All": every}),
            self._look_closely(next(scene for scene in tested if scene.name == supervised), common, group),
        ]
        write_markdown(self.out / "study.md", made)
        for table, number in zip(made, ("1", "1-comparison", *"2345678"), strict=True):
            table.write_csv(self.out / f"table-{number}.csv")
        save_error_curves(
            self.out / "curves.png", every, [GUESS, *(name for name in common if common[name].run == name)]
        )
        return made

    def _iterations(self) -> int:
        return changed(preset("cell"), self.changes).inference.iterations

    def _scale(self) -> str:
        length = f"{self.loop.steps} steps" if self.loop.steps else "100 epochs"
        long_run = f"; {design.LONG} for {self.long_steps} steps" if self.long_steps else ""
        settings = f" Settings: {' '.join(self.changes)}." if self.changes else ""
        return f"Each row was trained once, for {length}{long_run}. fast was not trained on these scenes.{settings}"

    def _train(self, family: Sequence[Scene], names: set[str], group: ProcessGroup) -> None:
        data = recorded_data(family, self.loop.init_error)
        for name, run in design.RUNS.items():
            if name in names:
                model = ModelSettings(method=run.preset, changes=(*self.changes, *run.changes))
                loop = replace(self.loop, steps=self.long_steps) if name == design.LONG else self.loop
                train_model(model, data, family[0].recipe, loop, self._folder(family[0], name), group)

    def _folder(self, scene: Scene, run: str) -> Path:
        return self.out / "runs" / run / scene.family

    def _checkpoint(self, scene: Scene, row: design.Row) -> str | Path:
        return row.run if row.run == design.SHIPPED else self._folder(scene, row.run) / BEST

    def _model(self, scene: Scene, row: design.Row) -> Method:
        return load_model(with_changes(self._checkpoint(scene, row), row.changes))

    def _score(self, scene: Scene, rows: Mapping[str, design.Row]) -> SceneResults:
        queries = queries_of(scene, self.protocol)
        records = dict[str, Array]()
        for name, row in rows.items():
            path = self.out / "scores" / scene.name / f"{name}-{self._fingerprint(scene, row, queries)}.npz"
            if not path.exists():
                print(f"Scoring {name} on {scene.name}.", flush=True)
                scored = score_models({name: self._model(scene, row)}, queries, self.loop.device)
                with replacing(path) as partial:
                    np.savez(partial, guess=scored[GUESS], model=scored[name])
            with np.load(path) as stored:
                records |= {GUESS: stored["guess"], name: stored["model"]}
        return SceneResults(scene.name, scene.indoor, records, self.protocol.published)

    def _fingerprint(self, scene: Scene, row: design.Row, queries: Queries) -> str:
        """Changes with the weights, the settings and the queries, so that no stale score is used."""
        facts = repr((model_hash(self._checkpoint(scene, row)), row.changes, self.protocol, queries.frames.camera))
        return hashlib.sha256(
            facts.encode() + queries.frames.truth.poses.tobytes() + queries.offsets.tobytes()
        ).hexdigest()[:12]

    def _look_closely(self, scene: Scene, rows: Mapping[str, design.Row], group: ProcessGroup) -> ResultTable:
        """Draw the figures, and time the stages."""
        queries = queries_of(scene, self.protocol)
        samples = [queries.sample(index) for index in spread(len(queries), _TIMED_FRAMES)]
        models = {name: cast(Cell, self._model(scene, rows[name])) for name in ("lear", "cell", "halved")}
        drawn = cast(Cell, self._model(scene, rows.get(design.LONG, rows["cell"])))
        for sample in samples:
            with suppress(NoPose):
                save_figures(self.out, drawn, sample)
                break
        return runtime(models, samples, group.device)
