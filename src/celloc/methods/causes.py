"""Causes of failure that lie in a query's inputs, whatever the method."""

import numpy as np

from celloc.arrays import Array
from celloc.events.packet import Events
from celloc.geometry.camera import Camera
from celloc.maps.point_map import PointMap
from celloc.maps.render import render
from celloc.maps.thinning import pitch_at
from celloc.maps.tiles import TILE_METRES
from celloc.methods.base import Prior
from celloc.methods.judge import REASONS, WRONG_PLACE

_MIN_EVENTS = 100
# Each of these spans before a window's end must hold this share of its events. Some sensors stamp theirs only every
# 5 ms. The second span finds a loss that ended too late for the events after it to show much.
_LAST_SPANS_US = ((6_000, 0), (11_000, 3_000))
_LEAST_SHARE_AT_THE_END = 0.001
_THUMBNAIL = (64, 48)
_LEAST_SHARE_IN_VIEW = 0.03
_SPACING_PROBES = 12
_SPARSE_SHARE_OF_DEPTH = 0.022
# Close to the camera any map is coarse.
_LEAST_SPARSE_METRES = 0.07


def window_fault(events: Events) -> str:
    """Why a window cannot give the pose at its end; empty if it can."""
    if len(events) < _MIN_EVENTS:
        return f"only {len(events)} events in the window: the camera is still, covered or not recording"
    ages = events.end_us - events.t_us[events.t_us >= events.end_us - _LAST_SPANS_US[-1][0]]
    fewest = min(np.count_nonzero((ages <= oldest) & (ages > newest)) for oldest, newest in _LAST_SPANS_US)
    if fewest < _LEAST_SHARE_AT_THE_END * len(events):
        # The match would be a good one, for the time at which the events stop.
        return "the events stop before the window ends: packets were lost, or the time is past the recording's end"
    return ""


def unseen_map(point_map: PointMap, camera: Camera, prior: Prior) -> str:
    """Why a search came to a pose from which it saw next to nothing of the map."""
    position = prior.T_map_camera[:3, 3]
    depth = render(point_map, camera.undistorted().resized(*_THUMBNAIL), prior.T_map_camera).depth
    if np.mean(depth > 0) >= _LEAST_SHARE_IN_VIEW:
        return REASONS[WRONG_PLACE]
    low, high = point_map.bounds
    if (position < low - TILE_METRES).any() or (position > high + TILE_METRES).any():
        return "the map has almost no points in view, as the guess is outside it: check that both are in one frame"
    return "the map has almost no points in view, though the guess is within its bounds: it may not cover that way"


def sparse_map(point_map: PointMap, points_map: Array, depth: float) -> str:
    """Says so if the map's points, around these that were in view, are too far apart for their depth."""
    spacing = _spacing(
        point_map, points_map[:: len(points_map) // _SPACING_PROBES + 1], _SPARSE_SHARE_OF_DEPTH * depth / 2
    )
    if not spacing > max(_SPARSE_SHARE_OF_DEPTH * depth, _LEAST_SPARSE_METRES):
        return ""
    # One digit, so that a run's frames share their reason.
    return f"the map is too sparse here, with points about {spacing:.1g} m apart"


def _spacing(point_map: PointMap, places: Array, finest: float) -> float:
    """The median distance from the map's points at these places to their neighbours: on a grid, its pitch."""
    if not len(places):
        return np.nan
    tiles = point_map.tiles_over(places[:, :2].min(axis=0), places[:, :2].max(axis=0))
    origins = point_map.origins[tiles]
    spacings = []
    for place in places:
        points = point_map.points(finest, tiles[((origins <= place) & (place < origins + TILE_METRES)).all(axis=1)])
        spacings.append(pitch_at(points, place))
    spacings = [spacing for spacing in spacings if spacing < np.inf]
    return float(np.median(spacings)) if spacings else np.nan
