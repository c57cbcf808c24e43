"""A run as it goes, in the Rerun viewer."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from celloc.errors import InputError
from celloc.events.packet import Events
from celloc.geometry.quaternions import matrix_quaternion
from celloc.localizer import Estimate, Localizer
from celloc.report.pictures import events_picture, picture_view

_MAX_MAP_POINTS = 2_000_000
_TRUSTED_COLOUR = (0, 114, 178)
_UNTRUSTED_COLOUR = (230, 159, 0)


@contextmanager
def viewing(localizer: Localizer, wanted: bool) -> Iterator[Callable[[Estimate, Events | None], None]]:
    """Gives a function that shows one frame, or does nothing."""
    if not wanted:
        yield lambda *_: None
        return
    with closing(Viewer(localizer)) as viewer:
        yield viewer.show


class Viewer:
    """Opens the viewer, or writes an .rrd file for it. Its numbers are float32, so the map's centre is its origin."""

    def __init__(self, localizer: Localizer, file: Path | None = None) -> None:
        try:
            import rerun
        except ImportError as error:
            raise InputError(
                "--rerun needs the Rerun viewer. Run pip install '.[rerun]' in celloc's folder, or leave the flag out."
            ) from error
        self._rerun = rerun
        self._camera = localizer.camera
        self._stream = rerun.RecordingStream("celloc")
        if file is not None:
            self._stream.save(file)
        else:
            try:
                self._stream.spawn()
            except RuntimeError as error:
                raise InputError(f"--rerun: the viewer did not start ({error}). Leave the flag out.") from error

        point_map = localizer.point_map
        view = picture_view(localizer.camera)
        self._origin = point_map.bounds.mean(axis=0)
        points = point_map.thinned(_MAX_MAP_POINTS)
        lens = rerun.Pinhole(
            focal_length=[view.fx, view.fy],
            principal_point=[view.cx + 0.5, view.cy + 0.5],
            resolution=[view.width, view.height],
        )
        self._stream.log("map/points", rerun.Points3D(points - self._origin, colors=(150, 150, 150)), static=True)
        self._stream.log("map/camera/events", lens, static=True)

    def show(self, estimate: Estimate, events: Events | None) -> None:
        rerun = self._rerun
        log = self._stream.log
        self._stream.set_time("time", timestamp=np.datetime64(int(estimate.t_us), "us"))
        log(
            "status",
            rerun.TextLog(f"{estimate.status} {estimate.reason}", level="INFO" if estimate.trusted else "WARN"),
        )
        if events is not None:
            log("map/camera/events", rerun.Image(events_picture(events, self._camera)).compress())
        if estimate.T_map_camera is None or estimate.covariance is None:
            log("map/two_sigma", rerun.Clear(recursive=False))
            return
        position = estimate.T_map_camera[:3, 3] - self._origin
        colour = _TRUSTED_COLOUR if estimate.trusted else _UNTRUSTED_COLOUR
        variances, axes = np.linalg.eigh(estimate.covariance[:3, :3])
        turn = matrix_quaternion(axes * np.sign(np.linalg.det(axes)))
        ellipsoid = rerun.Ellipsoids3D(
            centers=[position], half_sizes=[2 * np.sqrt(variances)], quaternions=[turn], colors=colour
        )
        log("map/two_sigma", ellipsoid)
        log("map/camera", rerun.Transform3D(translation=position, mat3x3=estimate.T_map_camera[:3, :3]))
        log("sigma/metres", rerun.Scalars(estimate.sigma_m))
        log("sigma/degrees", rerun.Scalars(estimate.sigma_deg))

    def close(self) -> None:
        self._stream.disconnect()
