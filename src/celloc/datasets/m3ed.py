"""M3ED as it is downloaded, with the paper's nine scenes and their splits."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from celloc.arrays import Array
from celloc.datasets.frames import EventFile, Frames
from celloc.datasets.scene import DataSequence, Scene, split_in_time
from celloc.errors import InputError
from celloc.formats.calibration.m3ed_rig import read_right_camera_pose
from celloc.formats.containers.hdf5 import read_m3ed_extrinsic
from celloc.formats.read import read_camera, read_map, read_poses
from celloc.geometry.poses import invert, transform
from celloc.geometry.trajectory import Trajectory
from celloc.maps.point_map import PointMap
from celloc.maps.tiles import TILE_METRES

DOWNLOADS = "https://m3ed-dist.s3.us-west-2.amazonaws.com/processed"
FILE_ENDINGS = ("_data.h5", "_pose_gt.h5", "_global.pcd")

# For each sequence, the poses left out at its start and its end. The last sequence of a scene is its test.
_MARGINS = {
    "car_forest_into_ponds": {"_long": (200, 30), "_short": (40, 180)},
    "car_urban_day_penno": {"_big_loop": (90, 48), "_small_loop": (70, 20)},
    "falcon_outdoor_day_penno_parking": {"_1": (100, 100), "_2": (100, 100)},
    "falcon_indoor_flight": {"_1": (70, 70), "_2": (70, 70), "_3": (70, 70)},
    "spot_indoor_building": {"_loop": (40, 20)},
    "spot_forest_road": {"_1": (35, 360), "_3": (115, 370)},
    "falcon_forest_into_forest": {"_2": (240, 230), "_4": (100, 380), "_1": (440, 480)},
    "spot_outdoor_day_penno": {"_short_loop": (31, 100)},
    "spot_outdoor_night_penno": {"_short_loop": (60, 240)},
}
_TRAINS_ON_BOTH_CAMERAS = {"falcon_outdoor_day_penno_parking", "falcon_indoor_flight", "spot_forest_road"}
# The corners, around the LiDAR, of the box to which the published code cuts the map.
_INDOOR_BOX = ((-1, -5), (10, 5))
_OUTDOOR_BOX = ((-1, -25), (100, 25))


def sequences_in(root: Path) -> dict[str, Path]:
    """The folder of each sequence that has a file in `root` or one level below."""
    return {
        path.name.removesuffix(ending): path.parent
        for ending in FILE_ENDINGS
        for path in sorted([*root.glob(f"*/*{ending}"), *root.glob(f"*{ending}")])
        if not path.name.startswith(".")
    }


def m3ed_scenes(root: Path, wanted: tuple[str, ...]) -> list[Scene]:
    """The scenes or single sequences that are named; by default all that `root` has files of."""
    folders = sequences_in(root)
    if not wanted and root in folders.values() and len(folders) == 1:
        wanted = tuple(folders)
    elif not wanted:
        owners = {scene + suffix: scene for scene, suffixes in _MARGINS.items() for suffix in suffixes}
        wanted = tuple(dict.fromkeys(owners.get(name, name) for name in [*owners, *folders] if name in folders))
    for name in wanted:
        if name not in _MARGINS and name not in folders:
            raise InputError(f"{root}: no scene {name!r}. Choose from {', '.join([*_MARGINS, *folders])}.")
    return [_scene(name, root, folders) for name in wanted]


def _scene(name: str, root: Path, folders: dict[str, Path]) -> Scene:
    def sequence_of(suffix: str, both_cameras: bool = False) -> DataSequence:
        sequence = name + suffix
        files = [folders.get(sequence, root / sequence) / f"{sequence}{ending}" for ending in FILE_ENDINGS]
        missing = [f"{DOWNLOADS}/{sequence}/{file.name} into {file.parent}" for file in files if not file.is_file()]
        margins = _MARGINS[name][suffix] if suffix else None
        return DataSequence(sequence, partial(_read, sequence, files, margins, both_cameras), tuple(missing))

    *training, testing = _MARGINS.get(name, [""])
    train = tuple(sequence_of(suffix, name in _TRAINS_ON_BOTH_CAMERAS) for suffix in training)
    test = sequence_of(testing)
    if not train:
        train, test = split_in_time(test)
    indoor = "indoor" in name
    return Scene(
        name, name, train, test, indoor, f"m3ed-{'indoor' if indoor else 'night' if 'night' in name else 'day'}"
    )


def _read(name: str, files: list[Path], margins: tuple[int, int] | None, both_cameras: bool) -> list[Frames]:
    data, poses, cloud = files
    events, truth = EventFile(f"{data}#prophesee/left"), read_poses(poses)
    camera = read_camera(events=events.source)
    # The paper's protocol takes the maps as they were published.
    point_map = read_map(cloud, denoise=False)
    T_map_lidar = Trajectory(truth.t_us, truth.poses @ read_m3ed_extrinsic(data))
    box = _INDOOR_BOX if "indoor" in name else _OUTDOOR_BOX
    left = Frames(name, events, camera, truth, point_map, partial(_boxed, point_map, T_map_lidar, np.array(box)))
    # The published sample i, for a < i < M - b, uses pose i + 1.
    left = left[margins[0] + 2 : max(len(left) - margins[1] + 1, 0)] if margins else left.with_whole_windows()
    if not both_cameras:
        return [left]
    events = EventFile(f"{data}#prophesee/right")
    truth = replace(left.truth, poses=left.truth.poses @ read_right_camera_pose(data))
    return [left, Frames(f"{name} (right)", events, read_camera(events=events.source), truth, point_map)]


def _boxed(point_map: PointMap, T_map_lidar: Trajectory, box: Array, t_us: int) -> PointMap:
    T_lidar_map = invert(T_map_lidar.at(t_us))

    def inside(points: Array, margin: float) -> Array:
        level = transform(T_lidar_map, points)[:, :2]
        return ((box[0] - margin < level) & (level < box[1] + margin)).all(axis=1)

    tiles = np.flatnonzero(inside(point_map.origins + TILE_METRES / 2, TILE_METRES))
    pieces = (point_map.local[slice(*point_map.starts[tile : tile + 2])] + point_map.origins[tile] for tile in tiles)
    points = np.concatenate([np.empty((0, 3)), *(piece[inside(piece, 0)] for piece in pieces)])
    # A map cannot be empty; the LiDAR's own position is a point that no view shows.
    return PointMap(points if len(points) else invert(T_lidar_map)[None, :3, 3], denoise=False)
