"""One query: events, a map and a guess go to a method, and its evidence goes to the judge."""

import copy
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from celloc.arrays import Array
from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import checked_pose, invert, sigmas, transform
from celloc.limits import DEFAULT_INIT_ERROR, MAX_RADIANS_A_SECOND
from celloc.maps.point_map import PointMap
from celloc.methods.base import Matches, Method, NoPose, NothingInView, Prior, Solution
from celloc.methods.causes import sparse_map, unseen_map, window_fault
from celloc.methods.checkpoint import load_model
from celloc.methods.intrinsics import IntrinsicsFit, corrected
from celloc.methods.judge import chance_within_limits, scene_depth, share_of_limits

Status = Literal["ok", "uncertain", "failed", "coasting", "lost"]


@dataclass(frozen=True, eq=False)
class Estimate:
    """The answer for one time. Without a pose, `T_map_camera` and `covariance` are None."""

    t_us: int
    status: Status
    reason: str = ""
    T_map_camera: Array | None = None
    covariance: Array | None = None
    """6x6: position, then rotation about the camera's centre, both in map axes."""
    evidence: dict[str, float] = field(default_factory=dict)
    matches: Matches | None = None
    solve_ms: float = 0.0
    stage_ms: dict[str, float] = field(default_factory=dict)
    velocity: Array | None = None
    """Of a track: linear in m/s, then angular in rad/s, both in the camera's axes."""
    velocity_covariance: Array | None = None
    probability: float | None = None
    """That the pose is not wrong; the verdict rests on it."""
    since_confirmed_s: float | None = None
    """Of a track: the time since the map last confirmed it."""
    fit_probability: float | None = None
    """Of a match: that the events fit the map at this place, even if, as in a corridor, they leave the pose loose."""
    depth_m: float | None = None
    """Of a match: the typical depth of its points, which sets how large an error is wrong."""
    intrinsics: IntrinsicsFit | None = None
    """Of a match: what it says of the camera's calibration."""

    @property
    def trusted(self) -> bool:
        return self.status == "ok"

    @property
    def fits_map(self) -> bool:
        """Of a match: whether it is more likely at the right place than not."""
        return self.trusted if self.fit_probability is None else self.fit_probability > 0.5

    @property
    def sigma_m(self) -> float | None:
        return None if self.covariance is None else sigmas(self.covariance)[0]

    @property
    def sigma_deg(self) -> float | None:
        return None if self.covariance is None else float(np.degrees(sigmas(self.covariance)[1]))


class Localizer:
    """Finds a camera's pose in a map. The same query and seed give the same answer, whatever was asked before."""

    def __init__(
        self,
        point_map: PointMap,
        camera: Camera,
        model: str | Path | Method = "fast",
        device: str = "cpu",
        seed: int = 0,
    ) -> None:
        if seed < 0:
            raise InputError(f"The seed is {seed}. Give one that is 0 or more.")
        self.point_map = point_map
        self.camera = camera
        self.seed = seed
        self.method = (model if isinstance(model, Method) else load_model(model)).on_device(device)
        self._intrinsics_covariance: Array | None = None

    def recalibrated(self, error: Array, covariance: Array) -> Self:
        """A copy whose camera is corrected by this error of its intrinsics, and whose sigmas cover what is left."""
        other = copy.copy(self)
        other.camera = corrected(self.camera, error)
        other._intrinsics_covariance = covariance
        return other

    def localize(
        self,
        events: Events,
        T_map_camera_guess: ArrayLike,
        init_error: tuple[float, float] = DEFAULT_INIT_ERROR,
        prior_covariance: ArrayLike | None = None,
        angular_velocity: ArrayLike | None = None,
    ) -> Estimate:
        """Solve for the end of a window of events.

        `init_error` bounds the guess on each axis, in metres and degrees; `prior_covariance` takes its place.
        `angular_velocity`, in rad/s and the camera's axes, lets a method take a fast turn out of the events.
        """
        started = time.perf_counter()
        covariance = guess_covariance(*init_error) if prior_covariance is None else _checked(prior_covariance)
        events.check_fits(self.camera.width, self.camera.height)
        turning = None if angular_velocity is None else _checked_velocity(angular_velocity)
        estimate = self._solve(events, Prior(checked_pose(T_map_camera_guess, "The guess"), covariance, turning))
        return replace(estimate, solve_ms=1000 * (time.perf_counter() - started))

    def _solve(self, events: Events, prior: Prior) -> Estimate:
        if fault := window_fault(events):
            return Estimate(events.end_us, "failed", fault)
        try:
            found = self.method.estimate(events, self.point_map, self.camera, prior, np.random.default_rng(self.seed))
        except NothingInView:
            return Estimate(events.end_us, "failed", unseen_map(self.point_map, self.camera, prior))
        except NoPose as failure:
            return Estimate(events.end_us, "failed", str(failure))
        return self._judged(events.end_us, found)

    def _judged(self, t_us: int, found: Solution) -> Estimate:
        judge = self.method.judge
        covariance = found.covariance * judge.sigma_scale**2
        if found.intrinsics is not None and self._intrinsics_covariance is not None:
            per_error = found.intrinsics.pose_per_error
            covariance += per_error @ self._intrinsics_covariance @ per_error.T
        depth = scene_depth(transform(invert(found.T_map_camera), found.matches.points_map)[:, 2])
        doubt = judge.verdict(found.evidence, covariance, depth)
        if doubt and (sparse := sparse_map(self.point_map, found.matches.points_map, depth)):
            doubt = f"{sparse}, and {doubt}"
        probability = judge.probability(found.evidence)
        if probability is not None:
            probability = min(probability, chance_within_limits(share_of_limits(covariance, depth)))
        return Estimate(
            t_us,
            "uncertain" if doubt else "ok",
            doubt,
            found.T_map_camera,
            covariance,
            found.evidence,
            found.matches,
            stage_ms=found.stage_ms,
            probability=probability,
            fit_probability=judge.fit_probability(found.evidence),
            depth_m=depth,
            intrinsics=found.intrinsics,
        )


def guess_covariance(metres: float, degrees: float) -> Array:
    """The covariance of a guess whose error is uniform within these bounds on each axis."""
    if not (0 < metres < np.inf and 0 < degrees <= 180):
        raise InputError(f"The initial error {metres} m, {degrees} degrees must be positive, and at most 180 degrees.")
    return np.diag(np.repeat([metres, np.radians(degrees)], 3) ** 2 / 3)


def _checked_velocity(angular_velocity: ArrayLike) -> Array:
    vector = np.asarray(angular_velocity, np.float64)
    if vector.shape != (3,) or not np.linalg.norm(vector) <= MAX_RADIANS_A_SECOND:
        raise InputError(
            f"The angular velocity must be three numbers in rad/s, of length {MAX_RADIANS_A_SECOND} at most."
        )
    return vector


def _checked(covariance: ArrayLike) -> Array:
    matrix = np.asarray(covariance, np.float64)
    symmetric = matrix.shape == (6, 6) and np.isfinite(matrix).all() and np.allclose(matrix, matrix.T)
    if not symmetric or np.linalg.eigvalsh(matrix)[0] <= 0:
        raise InputError("The prior covariance must be a symmetric, positive definite 6x6 matrix.")
    return matrix
