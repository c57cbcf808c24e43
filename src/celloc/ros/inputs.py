"""The node's files, read and checked before it joins the graph. The map comes last, so that mistakes show at once."""

from dataclasses import dataclass

import numpy as np

from celloc.events.packet import WINDOW_US, Events
from celloc.formats.read import read_camera, read_extrinsic, read_imu_mount, read_map, read_poses
from celloc.geometry.camera import Camera
from celloc.limits import DEFAULT_INIT_ERROR
from celloc.localizer import Localizer, guess_covariance
from celloc.maps.point_map import PointMap
from celloc.methods.base import Method
from celloc.methods.checkpoint import load_model
from celloc.ros.live_track import Start
from celloc.ros.rig import Rig
from celloc.ros.settings import RosSettings
from celloc.runs.start import check_upright, is_typed, typed_start
from celloc.tracking.tracker import Tracker

_REHEARSAL_CAMERA = Camera(400, 300, 300.0, 300.0, 199.5, 149.5)
_REHEARSAL_TURN = (0.0, 3.0, 0.0)
_REHEARSAL_POINTS = 50_000


@dataclass(frozen=True, eq=False)
class Inputs:
    settings: RosSettings
    point_map: PointMap
    camera: Camera | None
    method: Method
    start: Start
    rig: Rig


def read_inputs(settings: RosSettings) -> Inputs:
    guess_covariance(*(settings.init_error or DEFAULT_INIT_ERROR))
    camera = None if settings.camera is None else read_camera(settings.camera)
    T_body_camera = None if settings.extrinsic is None else read_extrinsic(settings.extrinsic)
    rig = Rig(settings.map_frame, T_body_camera, read_imu_mount(settings.imu_extrinsic, settings.camera))
    if settings.init is None:
        guess = None
    elif is_typed(settings.init):
        guess = typed_start(settings.init, T_body_camera)
    else:
        first = read_poses(settings.init).poses[0]
        guess = first if T_body_camera is None else first @ T_body_camera
    method = load_model(settings.model).on_device(settings.device)
    point_map = read_map(settings.map)
    check_upright(settings.init, point_map)
    if point_map.patches:
        # So that their loops are compiled before the stream begins, as the others are below.
        point_map.patches.points(tiles=np.array([0]), counts=np.array([2]))
    _rehearse(Localizer(_cloud_like(point_map), _REHEARSAL_CAMERA, method, settings.device), settings.rate)
    return Inputs(settings, point_map, camera, method, Start(guess, settings.init_error), rig)


def _cloud_like(point_map: PointMap) -> PointMap:
    rng = np.random.default_rng(0)
    points = rng.uniform([-3, -2, 5], [3, 2, 5.2], (_REHEARSAL_POINTS, 3))
    return PointMap(points, None if point_map.intensity is None else rng.random(len(points)), denoise=False)


def _rehearse(localizer: Localizer, rate: float) -> None:
    """Load the compiled loops now, or compile them, and not while the robot drives away from its start."""
    rng = np.random.default_rng(0)
    camera = localizer.camera
    t_us = np.arange(0, WINDOW_US, 5)
    x, y, on = (rng.integers(0, top, len(t_us)) for top in (camera.width, camera.height, 2))
    localizer.localize(Events(t_us, x, y, on), np.eye(4), angular_velocity=_REHEARSAL_TURN)
    Tracker(localizer, np.eye(4), WINDOW_US, rate=rate, live=True).close()
