"""What a method offers to the localizer and to the training loop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.maps.point_map import PointMap
from celloc.methods.judge import Judge

Batch = dict[str, torch.Tensor]


@dataclass(frozen=True, eq=False)
class Prior:
    """A guess and its 6x6 covariance, which tells the method how widely to search."""

    T_map_camera: Array
    covariance: Array


@dataclass(frozen=True, eq=False)
class Matches:
    """The points that a pose rests on."""

    points_map: Array
    """(N, 3)"""
    pixels: Array
    """(N, 2): where the method found each point in the events, in the pixels of `view`."""
    weights: Array
    """(N,), on a scale of the method's own."""
    view: Camera
    depth_share: float
    """The share of the view's pixels that had a depth."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A measurement. Its covariance holds none of the prior's information, so a filter may fuse the two."""

    T_map_camera: Array
    covariance: Array
    evidence: dict[str, float]
    matches: Matches
    stage_ms: dict[str, float] = field(default_factory=dict)


class NoPose(Exception):
    """A method could not solve; the message is the reason that the user sees."""


@dataclass(frozen=True, eq=False)
class Sample:
    """A query with its answer. Only training and scoring read `T_map_camera`."""

    events: Events
    point_map: PointMap
    camera: Camera
    T_map_camera: Array
    T_map_guess: Array


class Method(torch.nn.Module, ABC):
    """A network with its input recipe. `settings`, a frozen dataclass, is all that is needed to build it again."""

    settings_type: ClassVar[type]
    judge: Judge

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings = settings

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def estimate(
        self, events: Events, point_map: PointMap, camera: Camera, prior: Prior, rng: np.random.Generator
    ) -> Solution:
        """Solve one query, or raise `NoPose`."""

    @abstractmethod
    def prepare(self, sample: Sample, rng: np.random.Generator) -> Batch:
        """One augmented training example, as CPU tensors whose shapes are the same for every sample."""

    @abstractmethod
    def loss(self, batch: Batch, step: int) -> Batch:
        """Scalars for a stack of examples: "loss" is minimized, and the others are logged."""

    @abstractmethod
    def optimizer(self, steps: int) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
        """The optimizer and its schedule for a run of this many steps."""
