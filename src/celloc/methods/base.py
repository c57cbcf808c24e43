"""What a method is asked, and what it answers. Nothing here needs PyTorch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.maps.point_map import PointMap
from celloc.methods.intrinsics import IntrinsicsFit
from celloc.methods.judge import Judge, Regression


@dataclass(frozen=True, eq=False)
class Prior:
    """A guess and its 6x6 covariance, which tells the method how widely to search."""

    T_map_camera: Array
    covariance: Array
    angular_velocity: Array | None = None
    """In rad/s, in the camera's axes, if it is known."""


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
    reprojected: bool = False
    """The method matches no single points, and `pixels` are only where its pose puts them."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A measurement. Its covariance holds none of the prior's information, so a filter may fuse the two."""

    T_map_camera: Array
    covariance: Array
    evidence: dict[str, float]
    matches: Matches
    stage_ms: dict[str, float] = field(default_factory=dict)
    intrinsics: IntrinsicsFit | None = None
    """What this query says of the calibration, if the method measures that."""


class NoPose(Exception):
    """A method could not solve; the message is the reason that the user sees."""


class NothingInView(NoPose):
    """Too little of the map is in view from some pose of the search. The localizer finds out why."""

    def __init__(self, reason: str = "the map has almost no points in view") -> None:
        super().__init__(reason)


@dataclass(frozen=True, eq=False)
class Sample:
    """A query with its answer. Only training and scoring read `T_map_camera`."""

    events: Events
    point_map: PointMap
    camera: Camera
    T_map_camera: Array
    T_map_guess: Array
    is_cutout: bool = False
    """Whether it was simulated for training alone: its camera is a small part of a larger one, with a random sensor."""


class Method(ABC):
    """Estimates poses. One that also learns is a `TrainableMethod`."""

    judge: Judge
    regressions: tuple[Regression, ...] = ()
    """The judge's checks that calibration fits."""

    @abstractmethod
    def estimate(
        self, events: Events, point_map: PointMap, camera: Camera, prior: Prior, rng: np.random.Generator
    ) -> Solution:
        """Solve one query, or raise `NoPose`."""

    @property
    def apparent_lag_s(self) -> float:
        """How late its poses seem to a fit of the time offset, which goes by the changes of velocity alone."""
        return 0.0

    def as_published(self) -> "Method":
        """This method with the mistakes of its authors' code, to stand beside their tables."""
        return self

    def on_device(self, device: str) -> "Method":
        """This method, ready to estimate on a device such as "cpu" or "cuda"."""
        if device != "cpu":
            raise InputError(f"{type(self).__name__} cannot run on the device {device!r}. Use 'cpu'.")
        return self
