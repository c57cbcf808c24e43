"""A run's files. The map comes last, so that mistakes in the others show at once."""

from celloc.formats.parts import Address
from celloc.formats.read import read_map
from celloc.localizer import Localizer, guess_covariance
from celloc.methods.checkpoint import load_model
from celloc.methods.threads import at_once
from celloc.runs.recording import CalibratedRecording
from celloc.runs.settings import CommonSettings
from celloc.runs.start import check_upright


class Inputs(CalibratedRecording):
    def __init__(self, settings: CommonSettings) -> None:
        if settings.init_error is not None:
            guess_covariance(*settings.init_error)
        given = (getattr(settings, flag, None) for flag in ("init", "odometry", "truth"))
        body_poses = next((poses for poses in given if poses and Address.parse(poses).path.exists()), None)
        super().__init__(settings.events, settings.camera, settings.extrinsic, settings.time_offset, body_poses)
        self.settings = settings
        self.truth = self.poses_during(settings.truth)

    def localizer(self) -> Localizer:
        settings = self.settings
        model, point_map = at_once(lambda: load_model(settings.model), lambda: read_map(settings.map))
        check_upright(settings.init, point_map)
        return Localizer(point_map, self.camera, model, settings.device, settings.seed)
