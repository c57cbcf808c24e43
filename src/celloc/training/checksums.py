"""Knowing recordings by what they hold, so that a run never resumes on data that was corrected or replaced."""

import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from celloc.arrays import Array
from celloc.datasets.frames import Frames, spread
from celloc.maps.point_map import PointMap

# Reading every event of a large dataset would take longer than many a run.
_SAMPLED_FRAMES = 16
# Other machines round the last bits of a pose differently.
_POSE_DECIMALS = 6


def checksums(recordings: Sequence[Frames]) -> dict[str, str]:
    parts = {
        "the true poses with --extrinsic and --time-offset": _poses,
        "the calibration": _calibration,
        "the events": _events,
        "the map": _maps,
    }
    return {
        f"checksum of {name}": _crc(array for frames in recordings for array in arrays_of(frames))
        for name, arrays_of in parts.items()
    }


def _poses(frames: Frames) -> list[Array]:
    return [frames.truth.t_us, np.rint(frames.truth.poses * 10**_POSE_DECIMALS).astype(np.int64)]


def _calibration(frames: Frames) -> list[Array]:
    camera = frames.camera
    return [np.array([camera.width, camera.height, *camera.intrinsics, *camera.distortion])]


def _events(frames: Frames) -> Iterator[Array]:
    for t_us in _sampled_times(frames):
        window = frames.events.source.window(t_us)
        yield from (window.t_us, window.x, window.y, window.on)


def _maps(frames: Frames) -> Iterator[Array]:
    source = frames.point_map
    for point_map in [source] if isinstance(source, PointMap) else map(source, _sampled_times(frames)):
        yield from (point_map.origins, point_map.local)
        if point_map.intensity is not None:
            yield point_map.intensity


def _sampled_times(frames: Frames) -> list[int]:
    return frames.truth.t_us[spread(len(frames), _SAMPLED_FRAMES)].tolist()


def _crc(arrays: Iterable[Array]) -> str:
    value = 0
    for array in arrays:
        value = zlib.crc32(np.ascontiguousarray(array).data, value)
    return f"{value:08x}"
