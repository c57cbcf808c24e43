"""When the map is matched, from where, and how widely."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.poses import both_axes, moved
from celloc.limits import DEFAULT_INIT_ERROR, wrong_metres
from celloc.localizer import Estimate, Localizer, guess_covariance
from celloc.maps.occlusion import visible_depth
from celloc.maps.render import depth_points
from celloc.methods.fast.motions import motion_metric
from celloc.methods.fast.views import VGA_DIAGONAL
from celloc.methods.judge import share_of_limits
from celloc.tracking.kalman import block_diagonal
from celloc.tracking.motion import PARTS, diagonal
from celloc.tracking.settings import SearchSettings

_THUMBNAIL_DIAGONAL = 50
# The side and the camera's axis of each displacement in turn. Roads and corridors are most alike along the view.
# The turns are odd in number, so that no side always meets the same one of a model's alternating passes.
_PROBES = ((1, 2), (-1, 2), (1, 0), (-1, 0), (1, 2), (1, 1), (-1, 1), (-1, 2), (1, 2))


class Probe(NamedTuple):
    """How a narrow search's start is displaced from the prediction."""

    axis: int
    """Of the camera."""
    displacement: Array
    """A six-entry change."""


@dataclass(frozen=True, eq=False)
class MatchRequest:
    """One call of the localizer. It shares nothing with the track, so it may run in another thread."""

    events: Events
    T_map_start: Array
    covariance: Array
    probe: Probe | None = None
    """A wide search has none."""
    angular_velocity: Array | None = None

    @property
    def wide(self) -> bool:
        return self.probe is None

    def run(self, localizer: Localizer) -> Estimate:
        return localizer.localize(
            self.events, self.T_map_start, prior_covariance=self.covariance, angular_velocity=self.angular_velocity
        )


class Prospect(NamedTuple):
    """What a track expects of its next match."""

    T_map_camera: Array
    covariance: Array
    depth: float
    confirmed: bool
    following: bool
    """Whether the events' odometry carries it."""
    lost: bool


class MatchPlan:
    def __init__(self, localizer: Localizer, T_map_guess: Array, t_us: int, settings: SearchSettings) -> None:
        self._localizer = localizer
        self._settings = settings
        self._requested_us: float = -np.inf
        self._searched_us: float = -np.inf
        """The time of the last wide search."""
        self._fruitless_searches = 0
        self._is_first = True
        self._narrow_searches = 0
        self._T_map_placed = T_map_guess
        self.placed_us = t_us
        """When a strong match last agreed with the track."""
        self.may_have_stood = False
        """Whether there has since been a time when nothing measured the motion."""

    def is_due(self, t_us: int, prospect: Prospect) -> bool:
        settings = self._settings
        tight = share_of_limits(prospect.covariance, prospect.depth) < settings.relaxed_share
        interval_us = settings.interval_us
        if prospect.confirmed and prospect.following:
            interval_us = settings.relaxed_interval_us if tight else settings.carried_interval_us
        return t_us - self._requested_us >= interval_us

    def request(self, window: Events, prospect: Prospect) -> MatchRequest | None:
        """Wide searches are dear. After a few that find nothing they are spaced out, and a vague track waits."""
        settings = self._settings
        t_us = window.end_us
        share, radians = settings.sharp_sigma
        sharp = _fits(prospect.covariance, diagonal(share * prospect.depth, radians))
        holding = sharp or (prospect.following and prospect.confirmed)
        interval_us = settings.audit_interval_us if holding and prospect.confirmed else settings.doubt_interval_us
        eager = not holding and self._fruitless_searches < settings.eager_searches
        if prospect.lost and not (holding or eager):
            interval_us = settings.lost_interval_us
        if self._is_first and share_of_limits(prospect.covariance, prospect.depth) <= 1:
            # A known pose needs no wide search, which could only find a look-alike.
            self.searched(t_us)
        if (eager and t_us != self._searched_us) or t_us - self._searched_us >= interval_us:
            request = self._wide(window, prospect, sharp)
            self._searched_us = t_us
            self._fruitless_searches += 1
        elif sharp or self._searched_us == t_us or (prospect.following and not prospect.lost):
            request = self._narrow(window, prospect)
        else:
            return None
        self._requested_us = t_us
        return request

    def placed(self, T_map_camera: Array, t_us: int) -> None:
        self._T_map_placed = T_map_camera
        self.placed_us = t_us
        self.may_have_stood = False

    def searched(self, t_us: int) -> None:
        """The start is known at this time, or a search of the map has found it. A wide search would add nothing."""
        self._is_first = False
        self._searched_us = t_us

    def try_afresh(self) -> None:
        self._fruitless_searches = 0

    def match_at_once(self) -> None:
        self._requested_us = -np.inf

    def search_next(self) -> None:
        self._searched_us = -np.inf

    def _narrow(self, window: Events, prospect: Prospect) -> MatchRequest:
        """A network matches best near the pose that the map was rendered from, so an answer that agrees with its start
        proves nothing. Start beside the prediction instead, and leave room wherever the image would hardly change."""
        settings = self._settings
        limit = wrong_metres(prospect.depth)
        metric = self._image_metric(prospect)
        each_axis = settings.narrow_pixels**2 / 6
        room = np.linalg.inv(metric / each_axis + np.linalg.inv(diagonal(settings.room * limit, settings.widest_turn)))

        side, axis = _PROBES[self._narrow_searches % len(_PROBES)]
        self._narrow_searches += 1
        least, most = np.multiply(settings.displacement, limit)
        shift = side * np.clip(np.sqrt(room[axis, axis]), least, most) * np.eye(3)[axis]
        turn = room[3:, :3] @ np.linalg.solve(room[:3, :3], shift)
        to_map = both_axes(prospect.T_map_camera[:3, :3])
        probe = Probe(axis, to_map @ np.concatenate([shift, turn]))
        covariance = to_map @ room @ to_map.T
        return MatchRequest(window, moved(prospect.T_map_camera, probe.displacement), covariance, probe)

    def _image_metric(self, prospect: Prospect) -> Array:
        """The mean square motion of the image, in pixels of a VGA's size, for a motion in the camera's axes."""
        camera = self._localizer.camera.undistorted()
        view, thumbnail = (
            camera.resized(*(max(1, round(scale * side)) for side in (camera.width, camera.height)))
            for scale in np.divide([VGA_DIAGONAL, _THUMBNAIL_DIAGONAL], np.hypot(camera.width, camera.height))
        )
        _, points = depth_points(visible_depth(self._localizer.point_map, thumbnail, prospect.T_map_camera), thumbnail)
        if not len(points):
            points = prospect.depth * thumbnail.rays(thumbnail.pixel_grid().reshape(-1, 2))
        return motion_metric(points, view)

    def _wide(self, window: Events, prospect: Prospect, sharp: bool) -> MatchRequest:
        """As wide as the track needs and one query can search, and never so narrow that it could be an echo."""
        settings = self._settings
        metres, degrees = DEFAULT_INIT_ERROR
        usual = guess_covariance(float(np.clip(prospect.depth / 10, settings.least_wide_metres, metres)), degrees)
        widest = guess_covariance(float(np.clip(prospect.depth / 4, *settings.widest_metres)), settings.widest_degrees)
        if self._is_first:
            self._is_first = False
            widest = np.maximum(widest, prospect.covariance)
        # After a time without any sensor, every other search is where the camera was last placed.
        stood_long = window.end_us - self.placed_us > settings.likely_stop_us
        at_the_old_place = self.may_have_stood and not sharp and self._fruitless_searches % 2 != stood_long
        T_map_start = self._T_map_placed if at_the_old_place else prospect.T_map_camera
        return MatchRequest(window, T_map_start, _clipped(prospect.covariance, usual, widest))


def _fits(covariance: Array, bound: Array) -> bool:
    return all(np.linalg.eigvalsh(covariance[part, part])[-1] <= bound[part, part][0, 0] for part in PARTS)


def _clipped(covariance: Array, least: Array, most: Array) -> Array:
    """Hold the position and the rotation blocks between those of two round covariances."""
    blocks = []
    for part in PARTS:
        variances, axes = np.linalg.eigh(covariance[part, part])
        blocks.append(axes * np.clip(variances, least[part, part][0, 0], most[part, part][0, 0]) @ axes.T)
    return block_diagonal(*blocks)
