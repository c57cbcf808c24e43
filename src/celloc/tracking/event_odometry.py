"""Odometry from the events' texture and the map's depth: each slice is aligned to a keyframe."""

import math
from collections import deque
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.geometry.poses import both_axes, change_between, invert, moved, skew
from celloc.maps.point_map import PointMap
from celloc.tracking.alignment import MOTION, SCALE, SURFACE_POSE, UNKNOWNS, Alignment, align
from celloc.tracking.event_image import GRID_STRIDE, event_image, optics_of
from celloc.tracking.kalman import Factor, Jacobians, KalmanFilter, Transition, block_diagonal
from celloc.tracking.keyframe import FeatureMatches, Keyframe, corners, follow, ghost_share, warp_field
from celloc.tracking.motion import (
    POSE,
    VELOCITY,
    Movement,
    as_step,
    chained,
    diagonal,
    earlier_pose,
    held_pose,
    relative_pose,
    stepped,
)
from celloc.tracking.schedule import Overdue, never_overdue
from celloc.tracking.settings import EventOdometrySettings
from celloc.tracking.stillness import activity
from celloc.tracking.streams import Streams
from celloc.tracking.surfaces import surfaces_at

KEYFRAME = "keyframe"
_SURFACE_BIAS = "surface bias"
_DEPTH_SCALE = "depth scale"
_DRIFT = "drift"
_VIEW_SCALE = "scale of the view"
# The share of the depth by which a typical point's image moves, for each metre that the camera does.
_PARALLAX = 0.5
_PYRAMID_REACH_PIXELS = (6.0, 14.0)
_WELL_PREDICTED_PIXELS = 3.0
_MOST_REFINEMENTS = 2
_LEAST_INLIER_SHARE = 0.4
_LEAST_COVERAGE = 0.12
_STALE_SURFACES_PIXELS = 4.0
_FADED_ACTIVITY = 0.25
_CLEAR_ACTIVITY = 3.0
_RECENT_LINKS = 3
_KEYFRAME_PATIENCE = 6
_MANOEUVRE_SURPRISE = 30.0
_LOOSE_PREDICTION = (0.02, 0.02)


class Sight(Enum):
    FOLLOWED = auto()
    UNCLEAR = auto()
    """Too little to follow, but nothing speaks against its being the same view."""
    INTERRUPTED = auto()
    """A view with enough to follow could not be followed, though it looks much the same."""
    BROKEN = auto()
    """The view that was being followed has given way to another."""


class Outcome(NamedTuple):
    sight: Sight
    movement: Movement | None = None


@dataclass(frozen=True, eq=False)
class Slice:
    events: Events
    t_us: int
    """The mean time of its events, at which an error in the velocity shifts its image least."""
    activity: float


class _Start(NamedTuple):
    T_keyframe_camera: Array
    velocity: Array
    reach_pixels: float
    """How far off it may be."""


class _Attempt(NamedTuple):
    image: Array
    matches: FeatureMatches
    found: Alignment | None


@dataclass(eq=False)
class _Progress:
    """What has become of the keyframe."""

    activity: float
    keyframe_end_us: int
    last_us: int
    T_keyframe_last: Array
    first_inliers: int = 0
    failures: int = 0


def warm_up(point_map: PointMap, camera: Camera) -> None:
    """Load the compiled loops, and make the camera's tables, before a live stream has to wait for them."""
    optics = optics_of(camera)
    rng = np.random.default_rng(0)
    x, y = (rng.integers(side, size=camera.width * camera.height // 4) for side in (camera.width, camera.height))
    events = Events(np.zeros_like(x), x, y, x % 2)
    image = event_image(events, optics, 0, np.zeros(6), np.ones(optics.grid_rays.shape[:2], np.float32))
    pixels = corners(image, optics)
    pose = stepped(np.eye(4), np.zeros(6))
    keyframe = Keyframe(0, image, pixels, surfaces_at(point_map, optics, pose, pixels))
    align(keyframe, follow(keyframe, image, optics, pose, 1), optics.view, pose, np.zeros(7), np.eye(UNKNOWNS))


class EventOdometry:
    def __init__(
        self, estimator: KalmanFilter, point_map: PointMap, camera: Camera, settings: EventOdometrySettings
    ) -> None:
        self._estimator = estimator
        self._point_map = point_map
        self._camera = camera
        self._settings = settings
        self._optics = optics_of(camera)
        self._keyframe: Keyframe | None = None
        self._progress = _Progress(0.0, -(2**62), 0, np.eye(4))
        self._recent_inliers: deque[int] = deque(maxlen=_RECENT_LINKS)
        self._resemblance: float | None = None
        """Of the last slice that was followed; None until a view has been, and once it has broken."""
        self.ghosts = 0.0
        """How much of the view has lately been hidden, in the map, by near things that are not there."""
        spread_out = self._optics.view.project(self._optics.grid_rays[2::4, 2::4].reshape(-1, 3).astype(np.float64))
        self._first_depth = surfaces_at(point_map, self._optics, estimator[POSE], spread_out).depth
        estimator.add(_SURFACE_BIAS, np.zeros(6), np.eye(6))
        for name in (_DEPTH_SCALE, _VIEW_SCALE):
            estimator.add(name, np.zeros(1), np.eye(1))
        estimator.add(_DRIFT, np.zeros(6), np.eye(6))

    @property
    def depth(self) -> float:
        return self._keyframe.surfaces.depth if self._keyframe else self._first_depth

    def image_speed(self) -> float:
        """Pixels a second, as the estimator predicts."""
        return self._pixels(*np.linalg.norm(self._estimator[VELOCITY].reshape(2, 3), axis=1))

    def slice_times(self, start_us: int, end_us: int) -> list[tuple[int, int]]:
        """The faster the image moves, or may move, the more slices an interval is cut into."""
        doubt = self._sigma_pixels(self._estimator.covariance(VELOCITY))
        pixels = (self.image_speed() + doubt) * (end_us - start_us) / 1e6
        count = min(max(math.ceil(pixels / self._settings.slice_pixels[1]), 1), self._settings.most_slices)
        return list(pairwise(start_us + (end_us - start_us) * i // count for i in range(count + 1)))

    def slice(self, streams: Streams, start_us: int, end_us: int) -> Slice | None:
        """The events of an interval, and earlier ones too if the image has moved too little in it."""
        settings = self._settings
        # Events that the keyframe shares would only show the motion that was predicted.
        earliest_us = max(end_us - settings.longest_slice_us, self._progress.keyframe_end_us)
        events = streams.events_between(earliest_us, end_us)
        doubt = self._sigma_pixels(self._estimator.covariance(VELOCITY))
        wanted_us = 1e6 * settings.slice_pixels[0] / (self.image_speed() + doubt + 1)
        own, wanted = len(events) - np.searchsorted(events.t_us, [start_us, end_us - round(wanted_us)])
        least, most = (share * self._camera.width * self._camera.height for share in settings.slice_events_a_pixel)
        if not own:
            return None
        events = events[-max(own, int(np.clip(wanted, least, most))) :]
        sample = events.t_us[:: len(events) // 1000 + 1]
        return Slice(events, end_us + round((sample - end_us).mean()), activity(events, self._camera))

    def travelled(self, depths: float) -> None:
        """Let the errors that belong to a place fade, as the view changes by this many of its depths."""
        self.ghosts *= math.exp(-depths / self._settings.ghosts_last_depths)
        self._estimator.fade(_SURFACE_BIAS, depths / self._settings.surface_lasts_depths)
        self._estimator.fade(_VIEW_SCALE, depths / self._settings.view_scale_lasts_depths)
        for name in (_DEPTH_SCALE, _DRIFT):
            self._estimator.fade(name, depths / self._settings.scale_lasts_depths)

    def fuse(self, piece: Slice, now_us: int, overdue: Overdue = never_overdue) -> Outcome:
        """Align a slice that is no newer than the estimator's time, and update the estimator."""
        age_s = (now_us - piece.t_us) / 1e6
        if self._keyframe is None:
            self._new_keyframe(piece, self._image(piece, self._estimator[VELOCITY], None), age_s)
            return Outcome(Sight.UNCLEAR)
        if piece.t_us <= self._progress.last_us:
            return Outcome(Sight.UNCLEAR)
        keyframe = self._refreshed(self._keyframe)
        motion = self._expected_motion(age_s)
        image, matches, found = self._aligned(keyframe, piece, motion, overdue)
        if found is None:
            return Outcome(self._failed(piece, image, matches, age_s))

        seen = ghost_share(keyframe, matches, self._optics.view, found.T_keyframe_camera)
        self.ghosts = max(self.ghosts, seen - self._settings.harmless_ghost_share)
        progress = self._progress
        T_last_camera = invert(progress.T_keyframe_last) @ found.T_keyframe_camera
        covariance = 2 * self._settings.variance_scale * found.covariance[MOTION, MOTION]
        movement = Movement(progress.last_us, piece.t_us, T_last_camera, covariance)
        self._update(keyframe, found, motion, movement)
        progress.last_us = piece.t_us
        progress.T_keyframe_last = found.T_keyframe_camera
        progress.first_inliers = progress.first_inliers or int(found.inliers.sum())
        progress.failures = 0
        if self._is_spent(found, piece) or self._resemblance is None:
            self._new_keyframe(piece, image, age_s)
        self._recent_inliers.append(int(found.inliers.sum()))
        self._resemblance = matches.resemblance
        return Outcome(Sight.FOLLOWED, movement)

    def _expected_motion(self, age_s: float) -> Transition:
        """What the features should show since the keyframe. Near things that blur or occlude bend it a little."""
        estimator = self._estimator
        motion = relative_pose(held_pose(estimator, KEYFRAME), earlier_pose(estimator, age_s))
        shift = motion.value[:3, 3]
        sideways, turning = self._settings.drift_sigma
        by_drift = block_diagonal(sideways * skew(shift), turning * np.linalg.norm(shift) / self.depth * np.eye(3))
        return Transition(moved(motion.value, by_drift @ estimator[_DRIFT]), {**motion.jacobians, _DRIFT: by_drift})

    def _aligned(self, keyframe: Keyframe, piece: Slice, motion: Transition, overdue: Overdue) -> _Attempt:
        """From the prediction; failing that, with a deeper pyramid; failing that, as if the camera had not moved."""
        seconds = (piece.t_us - self._progress.last_us) / 1e6
        errors = self._depth_errors(keyframe)
        of_motion = self._estimator.spread(motion.jacobians)
        loose = 4 * of_motion + diagonal(_LOOSE_PREDICTION[0] * self.depth, _LOOSE_PREDICTION[1])
        prior = block_diagonal(loose, self._estimator.spread(errors.jacobians))
        reaches = (3 * self._sigma_pixels(of_motion), np.inf)
        starts = [_Start(motion.value, self._estimator[VELOCITY], reach) for reach in reaches]
        if self.image_speed() * seconds > _WELL_PREDICTED_PIXELS:
            # A velocity that has gone wrong would otherwise blur every image to come.
            starts.append(_Start(self._progress.T_keyframe_last, np.zeros(6), np.inf))

        failures = []
        for start in starts:
            attempt = self._attempt(keyframe, piece, start, errors.value, prior)
            for _ in range(_MOST_REFINEMENTS):
                if attempt.found is None or overdue():
                    break
                # An answer far from its start came from an image that was blurred and warped wrongly.
                miss = as_step(invert(start.T_keyframe_camera) @ attempt.found.T_keyframe_camera)
                if self._pixels(*np.linalg.norm(miss.reshape(2, 3), axis=1)) < _WELL_PREDICTED_PIXELS:
                    break
                start = _Start(attempt.found.T_keyframe_camera, start.velocity + miss / seconds, _WELL_PREDICTED_PIXELS)
                attempt = self._attempt(keyframe, piece, start, errors.value, prior)
            if attempt.found and self._is_convincing(keyframe, piece, attempt.matches, attempt.found):
                return attempt
            failures.append(attempt._replace(found=None))
            if overdue():
                break
        return failures[0]

    def _attempt(self, keyframe: Keyframe, piece: Slice, start: _Start, errors: Array, prior: Array) -> _Attempt:
        image = self._image(piece, start.velocity, start.T_keyframe_camera)
        levels = 1 + int(np.searchsorted(_PYRAMID_REACH_PIXELS, start.reach_pixels))
        matches = follow(keyframe, image, self._optics, start.T_keyframe_camera, levels)
        if len(matches.features) < self._settings.least_inliers:
            return _Attempt(image, matches, None)
        found = align(keyframe, matches, self._optics.view, start.T_keyframe_camera, errors, prior, start.reach_pixels)
        return _Attempt(image, matches, found if found.inliers.sum() >= self._settings.least_inliers // 2 else None)

    def _is_convincing(self, keyframe: Keyframe, piece: Slice, matches: FeatureMatches, found: Alignment) -> bool:
        """Enough features agree, and they are spread more widely than one passer-by's would be."""
        count = int(found.inliers.sum())
        view = self._optics.view
        if count < max(self._settings.least_inliers, _LEAST_INLIER_SHARE * len(found.inliers)):
            return False
        # A few features fit by chance in another view of the same room.
        usual = min(self._recent_inliers, default=0)
        if self._is_as_rich(piece) and count < self._settings.collapsed_inlier_share * usual:
            return False
        if self._is_as_rich(piece) and self._has_lost_half_the_view(count, matches):
            return False
        hull = cv2.convexHull(keyframe.pixels[matches.features[found.inliers]].astype(np.float32))
        return cv2.contourArea(hull) > _LEAST_COVERAGE * view.width * view.height

    def _has_lost_half_the_view(self, inliers: int, matches: FeatureMatches) -> bool:
        """Since the last slice. The half that is left may be a tiled floor, which fits at any place."""
        if not self._recent_inliers or self._resemblance is None:
            return False
        is_unlike = matches.resemblance < self._settings.kept_resemblance * self._resemblance
        return is_unlike and 2 * inliers < self._recent_inliers[-1]

    def _update(self, keyframe: Keyframe, found: Alignment, motion: Transition, movement: Movement) -> None:
        estimator = self._estimator
        settings = self._settings
        strengths, directions = np.linalg.eigh(found.information)
        observed = strengths > 1e-12 * strengths[-1]
        root = np.sqrt(strengths[observed])[:, None] * directions[:, observed].T
        errors = self._depth_errors(keyframe)
        offset = np.concatenate(
            [change_between(found.T_keyframe_camera, motion.value), errors.value - found.depth_errors]
        )
        residual = root @ found.gradient / strengths[observed] - root @ offset

        jacobians = chained(root[:, MOTION], motion.jacobians)
        by_errors, common = self._common_errors(keyframe, found.T_keyframe_camera, errors.jacobians)
        for name, jacobian in chained(root[:, MOTION.stop :], by_errors).items():
            jacobians[name] = jacobians.get(name, 0) + jacobian
        factor = Factor(residual, jacobians, settings.variance_scale * np.eye(len(root)) + root @ common @ root.T)

        if estimator.surprise(factor) > _MANOEUVRE_SURPRISE:
            # The features are surer than the prediction: the camera has jolted, and no other state is to blame.
            sizes = np.linalg.norm(offset[MOTION].reshape(2, 3), axis=1)
            estimator.disturb(POSE, diagonal(*sizes) / 3)
            estimator.disturb(VELOCITY, diagonal(*sizes) / ((movement.end_us - movement.start_us) / 1e6) ** 2)
        estimator.update(factor)

    def _common_errors(
        self, keyframe: Keyframe, T_keyframe_camera: Array, by_errors: Jacobians
    ) -> tuple[Jacobians, Array]:
        """The derivatives that may be relied on, and the covariance of the errors that all features share.

        Surfaces can hold a pose that is known, but not find one: further off, the features meet other surfaces, or the
        next pillar's. So the keyframe's loose directions count as noise.
        """
        settings = self._settings
        covariance = self._estimator.covariance(KEYFRAME)
        variances, axes = np.linalg.eigh(covariance[:3, :3])
        known = variances < (settings.holding_sigma * self.depth) ** 2
        # One loose direction does no harm: along a corridor, every place has the same surfaces.
        share, radians = settings.rough_sigma
        known[:2] |= variances[:2] < (share * self.depth) ** 2
        rough = variances[1] > (share * self.depth) ** 2 or np.linalg.eigvalsh(covariance[3:, 3:])[-1] > radians**2
        held = (
            np.zeros((6, 6))
            if rough or self.ghosts > settings.harmless_ghost_share
            else block_diagonal(axes[:, known] @ axes[:, known].T, np.eye(3))
        )

        metres, radians = np.linalg.norm(as_step(T_keyframe_camera).reshape(2, 3), axis=1)
        shares = np.array(settings.rough_step_sigma if rough else settings.step_sigma)
        shares += self.ghosts
        common = np.zeros((UNKNOWNS, UNKNOWNS))
        common[MOTION, MOTION] = diagonal(
            shares[0] * metres, shares[1] * metres / self.depth + settings.step_sigma[1] * radians
        )
        common[SURFACE_POSE, SURFACE_POSE] = self._surface_sigmas(keyframe) ** 2 / 2
        common[SCALE, SCALE] = settings.step_scale_sigma**2
        common[MOTION.stop :, MOTION.stop :] += self._estimator.spread(
            {KEYFRAME: by_errors[KEYFRAME] @ (np.eye(6) - held)}
        )
        return {**by_errors, KEYFRAME: by_errors[KEYFRAME] @ held}, common

    def _depth_errors(self, keyframe: Keyframe) -> Transition:
        """How far the keyframe seems to be from where its surfaces were rendered, and the scale of their depths."""
        T_map_rendered = keyframe.surfaces.T_map_camera
        into_pose, into_scale = np.split(np.eye(7), [6], axis=1)
        by_keyframe = into_pose @ both_axes(T_map_rendered[:3, :3].T)
        biases = {
            _SURFACE_BIAS: into_pose @ self._surface_sigmas(keyframe),
            _DEPTH_SCALE: into_scale * self._settings.scale_sigma,
            _VIEW_SCALE: into_scale * self._settings.view_scale_sigma,
        }
        value = by_keyframe @ change_between(T_map_rendered, self._estimator[KEYFRAME])
        value += sum(jacobian @ self._estimator[name] for name, jacobian in biases.items())
        return Transition(value, {KEYFRAME: by_keyframe, **biases})

    def _surface_sigmas(self, keyframe: Keyframe) -> Array:
        share, radians = self._settings.surface_sigma
        return np.sqrt(diagonal(share * keyframe.surfaces.depth, radians))

    def _failed(self, piece: Slice, image: Array, matches: FeatureMatches, age_s: float) -> Sight:
        progress = self._progress
        progress.failures += 1
        least = self._settings.least_resemblance
        if rich := self._is_as_rich(piece):
            least = max(least, self._settings.kept_resemblance * (self._resemblance or 0))
        another_view = piece.activity > _CLEAR_ACTIVITY and matches.resemblance < least
        if not (another_view or rich or progress.failures > _KEYFRAME_PATIENCE):
            return Sight.UNCLEAR
        self._new_keyframe(piece, image, age_s)
        was_following = bool(self._recent_inliers)
        self._recent_inliers.clear()
        if another_view and self._resemblance is not None:
            self._resemblance = None
            return Sight.BROKEN
        return Sight.INTERRUPTED if was_following and rich else Sight.UNCLEAR

    def _is_spent(self, found: Alignment, piece: Slice) -> bool:
        settings = self._settings
        if np.linalg.norm(found.T_keyframe_camera[:3, 3]) > settings.keyframe_baseline * self.depth:
            return True
        thinned = found.inliers.sum() < settings.keyframe_inlier_share * self._progress.first_inliers
        return bool(thinned and self._is_as_rich(piece))

    def _is_as_rich(self, piece: Slice) -> bool:
        """A camera that halts keeps its last good keyframe, to know the view again when it sets off."""
        return piece.activity >= min(_FADED_ACTIVITY * self._progress.activity, 4 * _CLEAR_ACTIVITY)

    def _new_keyframe(self, piece: Slice, image: Array, age_s: float) -> None:
        pose = earlier_pose(self._estimator, age_s)
        pixels = corners(image, self._optics)
        self._estimator.add(KEYFRAME, pose.value, np.zeros((6, 6)), pose.jacobians)
        surfaces = surfaces_at(self._point_map, self._optics, pose.value, pixels)
        self._keyframe = Keyframe(piece.t_us, image, pixels, surfaces)
        self._progress = _Progress(piece.activity, piece.events.end_us, piece.t_us, np.eye(4))

    def _refreshed(self, keyframe: Keyframe) -> Keyframe:
        """Render the surfaces again if a match has since moved the keyframe."""
        T_map_keyframe = self._estimator[KEYFRAME]
        change = change_between(keyframe.surfaces.T_map_camera, T_map_keyframe)
        if self._pixels(*np.linalg.norm(change.reshape(2, 3), axis=1)) > _STALE_SURFACES_PIXELS:
            surfaces = surfaces_at(self._point_map, self._optics, T_map_keyframe, keyframe.pixels)
            keyframe = self._keyframe = replace(keyframe, surfaces=surfaces)
        return keyframe

    def _image(self, piece: Slice, velocity: Array, T_keyframe_camera: Array | None) -> Array:
        optics = self._optics
        if self._keyframe is None or T_keyframe_camera is None:
            inverse_depth: Array = np.full(optics.grid_rays.shape[:2], 1 / self.depth, np.float32)
        else:
            inverse_depth = self._keyframe.surfaces.grid
            back = warp_field(optics, inverse_depth, invert(T_keyframe_camera)) / np.float32(GRID_STRIDE)
            flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
            inverse_depth = cv2.remap(inverse_depth, back, None, flags, borderMode=cv2.BORDER_REPLICATE)
        return event_image(piece.events, optics, piece.t_us, velocity, inverse_depth)

    def _pixels(self, metres: float, radians: float) -> float:
        """About how far a motion moves the image."""
        return float(self._optics.view.fx * (_PARALLAX * metres / self.depth + radians))

    def _sigma_pixels(self, covariance: Array) -> float:
        return self._pixels(*np.sqrt(np.diag(covariance).reshape(2, 3).max(axis=1)))
