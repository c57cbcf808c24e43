"""The `fast` method in PyTorch, as it is trained. `exported.py` runs it without."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch

from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.maps.point_map import PointMap
from celloc.methods.base import Prior, Sample, Solution
from celloc.methods.fast.examples import training_example
from celloc.methods.fast.export import weightless_graph
from celloc.methods.fast.loss import matching_loss
from celloc.methods.fast.network import DepthEncoder, EventEncoder
from celloc.methods.fast.settings import FastSettings
from celloc.methods.fast.solve import solve
from celloc.methods.fast.torch_encoders import DepthInference, EventInference, TorchEncoders
from celloc.methods.fast.trust import CAUTIOUS_JUDGE, REGRESSIONS
from celloc.methods.muon import Muon
from celloc.methods.trainable import Batch, TrainableMethod

_WARM_UP_STEPS = 60
_DECAY_SHARE = 0.7
_CALIBRATION_IMAGES = 32


class Fast(TrainableMethod):
    settings_type = FastSettings
    usual_simulated_share = 0.25
    settings: FastSettings
    regressions = REGRESSIONS

    def __init__(self, settings: FastSettings) -> None:
        super().__init__(settings)
        self.event_encoder = EventEncoder(settings)
        self.depth_encoder = DepthEncoder(settings)
        self.judge = CAUTIOUS_JUDGE
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def encoders(self) -> TorchEncoders:
        return TorchEncoders(self.event_encoder, self.depth_encoder)

    @property
    def apparent_lag_s(self) -> float:
        return self.settings.lead_us / 1e6

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.modules():
            if self.settings.fixed_statistics and isinstance(module, torch.nn.BatchNorm2d):
                module.eval()
        return self

    def estimate(
        self, events: Events, point_map: PointMap, camera: Camera, prior: Prior, rng: np.random.Generator
    ) -> Solution:
        return solve(self.encoders, self.settings, events, point_map, camera, prior, rng)

    def onnx_graphs(self, examples: Sequence[Batch] = ()) -> dict[str, bytes]:
        modules = {"events": EventInference(self.event_encoder), "depth": DepthInference(self.depth_encoder)}
        graphs = {}
        for name, module in modules.items():
            images = [image.float().cpu().numpy() for batch in examples for image in batch[name]]
            graphs[name] = weightless_graph(module, images[:_CALIBRATION_IMAGES])
        return graphs

    def prepare(self, sample: Sample, rng: np.random.Generator) -> Batch:
        return training_example(sample, self.settings, rng)

    def loss(self, batch: Batch, step: int) -> Batch:
        return matching_loss(self.event_encoder, self.depth_encoder, batch)

    def optimizer(self, steps: int) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
        optimizer = Muon(self.parameters(), self.settings.learning_rate)

        def hold_then_decay(step: int) -> float:
            return min((step + 1) / _WARM_UP_STEPS, 1, (1 - step / steps) / _DECAY_SHARE + 0.005)

        return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, hold_then_decay)
