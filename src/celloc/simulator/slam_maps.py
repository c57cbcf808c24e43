"""Maps as SLAM makes them: the sweeps of a run along a route, a little out of place, with the trails of traffic."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from celloc.arrays import Array
from celloc.simulator.layout import Route
from celloc.simulator.lidar import Lidar, echo_points
from celloc.simulator.raycast import Tracer
from celloc.simulator.traffic import Traffic

_TRAFFIC_CHANCE = 0.55
_RAYS_OUTDOORS = 800_000
_RAYS_INDOORS = 400_000
_ROAD_START_METRES = -20.0
# Beams that meet the ground nearer than this fill their voxels many times over, so most of them are left out.
_SATURATED_METRES = 14.0


def merged_sweeps(tracer: Tracer, route: Route, rng: np.random.Generator) -> Array:
    """(N, 4) points with intensity, not yet thinned. A road is mapped where a camera on its first metres looks."""
    lidar = _mapping_lidar(route, rng)
    traffic = Traffic(int(rng.integers(1 << 32)), route) if rng.random() < _TRAFFIC_CHANCE else None
    stations = _stations(route, rng)
    rays = (_RAYS_INDOORS if route.indoors else _RAYS_OUTDOORS) * rng.uniform(0.5, 1) / len(stations)
    mount = [0, rng.normal(0, 0.3), rng.uniform(-0.2, 0.4)]
    sway = rng.uniform(0.03, 0.25) if route.indoors else 0.003 * 10 ** rng.random() ** 2
    misplacement = (0.012 if route.indoors else 0.035) * rng.random() ** 2

    sweeps = []
    for metres, position, heading in zip(stations, *route.at(stations), strict=True):
        origin = position + mount
        directions = _worthwhile_directions(lidar, route, metres, rays, rng)
        directions = directions @ Rotation.from_euler("xyz", [*rng.normal(0, sway, 2), heading]).as_matrix().T
        echoes = lidar.measure(tracer, origin, directions, rng)
        if traffic:
            _add_traffic(echoes, lidar, Tracer(traffic.solids_at(metres)), origin, directions, rng)
        twist = Rotation.from_rotvec(rng.normal(0, misplacement / 20, 3)).as_matrix()
        sweeps.append(echo_points(origin + rng.normal(0, misplacement, 3), directions @ twist, echoes))
    points = np.concatenate(sweeps)
    return points if route.indoors else points[points[:, 0] > -2]


def _mapping_lidar(route: Route, rng: np.random.Generator) -> Lidar:
    lidar = Lidar.random(rng, route.indoors)
    if route.indoors:
        return replace(lidar, highest_degrees=rng.uniform(12, 45), lowest_degrees=-rng.uniform(15, 45))
    lidar = replace(lidar, reach=rng.uniform(45, 120))
    # The scanners of cars barely look up, so their maps end a few metres above the road.
    return replace(lidar, highest_degrees=rng.uniform(1.5, 4)) if rng.random() < 0.45 else lidar


def _stations(route: Route, rng: np.random.Generator) -> Array:
    """How far along the route each sweep is taken."""
    if route.radius:
        return np.linspace(0, 2 * np.pi * route.radius, rng.integers(10, 40))
    end = rng.uniform(15, 45) if rng.random() < 0.3 else rng.uniform(45, 75)
    return np.arange(_ROAD_START_METRES, end, rng.uniform(1, 2.5))


def _worthwhile_directions(lidar: Lidar, route: Route, metres: float, rays: float, rng: np.random.Generator) -> Array:
    """About this many of a sweep's rays, chosen to fill as many voxels as they can."""
    half_turn = np.pi if route.radius or metres > 5 else np.pi / 2
    step_degrees = np.degrees(2 * half_turn) * lidar.beams / rays / (1 if route.indoors else 1.7)
    directions = replace(lidar, azimuth_step_degrees=step_degrees).directions(rng, (-half_turn, half_turn))
    if route.indoors:
        return directions
    ground_metres = route.height / np.maximum(-directions[:, 2], 1e-3)
    return directions[rng.random(len(directions)) < np.maximum(ground_metres / _SATURATED_METRES, 0.3)]


def _add_traffic(
    echoes: Array, lidar: Lidar, traffic: Tracer, origin: Array, directions: Array, rng: np.random.Generator
) -> None:
    from_traffic = lidar.measure(traffic, origin, directions, rng)
    nearer = np.isfinite(from_traffic[:, 0]) & ~(echoes[:, 0] < from_traffic[:, 0])
    echoes[nearer] = from_traffic[nearer]
