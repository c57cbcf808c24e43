"""`fast` as it runs on a robot: from a checkpoint's graphs, without PyTorch."""

from typing import Any

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.extras import require
from celloc.geometry.camera import Camera
from celloc.maps.point_map import PointMap
from celloc.methods.base import Method, Prior, Solution
from celloc.methods.fast.onnx_encoders import OnnxEncoders
from celloc.methods.fast.settings import FastSettings
from celloc.methods.fast.solve import solve
from celloc.methods.fast.trust import REGRESSIONS
from celloc.methods.judge import Judge


class ExportedFast(Method):
    regressions = REGRESSIONS

    def __init__(
        self, settings: FastSettings, judge: Judge, weights: dict[str, Array], graphs: dict[str, bytes]
    ) -> None:
        self.settings = settings
        self.judge = judge
        self.encoders = OnnxEncoders(graphs, weights)
        self._weights = weights
        self._graphs = graphs

    @property
    def apparent_lag_s(self) -> float:
        return self.settings.lead_us / 1e6

    def estimate(
        self, events: Events, point_map: PointMap, camera: Camera, prior: Prior, rng: np.random.Generator
    ) -> Solution:
        return solve(self.encoders, self.settings, events, point_map, camera, prior, rng)

    def on_device(self, device: str) -> Method:
        if device == "cpu":
            return self
        require("train", f"The device {device!r}")
        from celloc.methods.fast.method import Fast

        return Fast.restored(self.settings, self.judge, self._weights, self._graphs).on_device(device)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for another process, starts sessions of its own."""
        return type(self), (self.settings, self.judge, self._weights, self._graphs)
