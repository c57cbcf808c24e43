"""The paper's method: recurrent flow from depth to events, confidence, PnP and edge refinement."""

import math
from collections import Counter
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast, get_args

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.maps.point_map import PointMap
from celloc.methods.base import Prior, Sample, Solution
from celloc.methods.cell.examples import training_example
from celloc.methods.cell.inputs import Framing, depth_image
from celloc.methods.cell.losses import objective
from celloc.methods.cell.network import Network
from celloc.methods.cell.outline_search import fit_outlines
from celloc.methods.cell.prediction import Prediction
from celloc.methods.cell.settings import CellSettings, Inference, Preset, preset, scene_recipe
from celloc.methods.cell.solving import solve
from celloc.methods.cell.trust import JUDGE, REGRESSIONS, with_second_opinion
from celloc.methods.device import synchronize
from celloc.methods.judge import Judge, share_of_limits
from celloc.methods.muon import Muon
from celloc.methods.stopwatch import Stopwatch
from celloc.methods.trainable import Batch, TrainableMethod

_WARM_UP_SHARE = 0.05
_MIN_CONFIDENCE = 1e-30


class Cell(TrainableMethod):
    """CELL, LEAR or EVLoc, as the settings say. `settings.inference` may be replaced between queries."""

    settings_type = CellSettings
    settings: CellSettings
    regressions = REGRESSIONS
    usual_batch_size = 2
    usual_epochs = 100

    def __init__(self, settings: CellSettings) -> None:
        super().__init__(settings)
        self.judge = JUDGE
        self.network = Network(settings.network, self.confidence_head)

    @classmethod
    def starting_settings(cls, name: str | None, recipe: str | None, inherited: CellSettings | None) -> CellSettings:
        system = cast(Preset, name if name in get_args(Preset) else "cell")
        if inherited is None:
            return preset(system, scene_recipe(recipe) if recipe else None)
        wanted = preset(system, replace(inherited.inputs, completion="partial"), inherited.network.width)
        return inherited if name is None or wanted.network == inherited.network else wanted

    @classmethod
    def restored(cls, settings: CellSettings, judge: Judge, weights: dict[str, Any], graphs: dict[str, bytes]) -> Self:
        # celloc 0.1 gave every model one judge, which passed nothing and weighs evidence that no longer exists.
        is_obsolete = any("sigma_m" in check.weights for check in judge.checks)
        return super().restored(settings, JUDGE if is_obsolete else judge, weights, graphs)

    def as_published(self) -> Self:
        twin = copy(self)
        twin.settings = replace(self.settings, inference=replace(self.settings.inference, published_rounding=True))
        return twin

    def confidence_head(self, channels: int) -> nn.Module:
        """Eq. 1: from (B, channels, h, w) detached features to (B, 1, h, w) logits. A subclass may give its own."""
        hidden = self.settings.network.channels(256)
        return nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(inplace=True), nn.Conv2d(hidden, 1, 1))

    def estimate(
        self, events: Events, point_map: PointMap, camera: Camera, prior: Prior, rng: np.random.Generator
    ) -> Solution:
        inference = self.settings.inference
        T_map_camera = prior.T_map_camera
        stage_ms: Counter[str] = Counter()
        for _ in range(inference.passes):
            prediction = self.predict(events, point_map, camera, T_map_camera)
            stage_ms.update(prediction.stage_ms)
            solution = self.solve(prediction, rng)
            T_map_camera = solution.T_map_camera
        starts = [T_map_camera]
        if inference.follow_outlines and share_of_limits(prior.covariance, math.inf) < 1:
            # A tracker's guess is closer than a small network's answer.
            starts.append(prior.T_map_camera)
        fit = fit_outlines(events, point_map, camera, starts, rng)
        return replace(with_second_opinion(solution, fit, inference.follow_outlines), stage_ms=dict(stage_ms))

    @torch.inference_mode()
    def predict(self, events: Events, point_map: PointMap, camera: Camera, T_map_guess: Array) -> Prediction:
        """Run the network on one query."""
        settings = self.settings
        watch = Stopwatch(synchronize=partial(synchronize, self.device))
        framing = Framing(camera, settings.inputs)
        depth = framing.input_depth(point_map, T_map_guess)
        event_image = framing.crop(framing.event_image(events))
        images = (depth_image(depth, settings.inputs), event_image)
        inputs = [torch.from_numpy(image)[None].to(self.device) for image in images]
        watch.lap("inputs")
        output = self.network(*inputs, settings.inference.iterations, settings.training.iterations, lap=watch.lap)

        flow = output.flows[-1][0].permute(1, 2, 0).cpu().numpy()
        edges = confidence = None
        if output.edges:
            edges = output.edges[-1][0].cpu().numpy()
        if output.confidence_logits is not None:
            confidence = functional.softplus(output.confidence_logits[0]).clamp(min=_MIN_CONFIDENCE).cpu().numpy()
        return Prediction(framing.view, T_map_guess, depth, event_image, flow, edges, confidence, watch.stage_ms)

    def solve(self, prediction: Prediction, rng: np.random.Generator, inference: Inference | None = None) -> Solution:
        """Get a pose from a prediction, or raise `NoPose`. One prediction can be solved under many settings."""
        return solve(prediction, inference or self.settings.inference, rng)

    def prepare(self, sample: Sample, rng: np.random.Generator) -> Batch:
        return training_example(sample, self.settings, rng)

    def loss(self, batch: Batch, step: int) -> Batch:
        training = self.settings.training
        output = self.network(batch["depth"], batch["events"], training.iterations, training.iterations, sequence=True)
        with torch.autocast(self.device.type, enabled=False):
            return objective(output, batch, training, step)

    def optimizer(self, steps: int) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
        training = self.settings.training
        optimizer = (
            Muon(self.parameters(), training.learning_rate)
            if training.optimizer == "muon"
            else torch.optim.AdamW(self.parameters(), training.learning_rate, weight_decay=training.weight_decay)
        )
        rise = max(1.0, _WARM_UP_SHARE * steps)

        # OneCycleLR's shape, but defined for runs of a few steps, and at and after the last step.
        def one_cycle(step: int) -> float:
            return float(np.interp(step, [0, rise, max(steps, rise + 1)], [1 / 25, 1, 0]))

        return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, one_cycle)
