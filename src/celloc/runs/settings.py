"""What a run over files is asked to do. The fields are the command line's flags, so nothing heavy is imported."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class CommonSettings:
    map: Path
    """The point cloud, in metres."""
    events: Path
    """The recording. Where a file holds several cameras or topics, name one after #: drive.bag#/left/events."""
    camera: Path | None = None
    """The calibration. May be left out where the recording holds it."""
    out: Path
    """The folder for the results."""
    model: str | Path = "fast"
    """The shipped model, a checkpoint, or the --out of celloc train. Settings may follow: fast#name=value."""
    init_error: tuple[float, float] | None = None
    """How far a guess may be off on each axis, in metres and degrees. By default 0.5 5; for a position alone, 5 m."""
    device: str = "cpu"
    """Where the network runs: cpu, cuda, cuda:1 and so on."""
    seed: int = 0
    """The same seed gives the same poses."""
    extrinsic: str | Path | None = None
    """A file with T_body_camera, or "forward". Pose files are then the body's, and body.tum is written too."""
    time_offset: float | None = None
    """Seconds to add to the times in pose files, to put them on the events' clock. By default calibrate's, or 0."""
    truth: Path | None = None
    """True poses, used only to score the results."""
    rerun: bool = False
    """Show the run as it goes, in the Rerun viewer."""
    init: str | Path | None


@dataclass(frozen=True, kw_only=True)
class RunSettings(CommonSettings):
    init: str | Path
    """A file of rough poses, "x y z yaw_degrees" (a level body, x forward, z up), or "x y z qx qy qz qw"."""


@dataclass(frozen=True, kw_only=True)
class TrackSettings(CommonSettings):
    init: str | Path | None = None
    """A file of rough poses, "x y", "x y z yaw_degrees" or "x y z qx qy qz qw". Without it, the map is searched."""
    odometry: Path | None = None
    """Poses in any fixed frame, at any rate. Only their changes are used."""
    imu: Path | None = None
    """An IMU's samples: a bag, AEDAT4, M3ED or EuRoC text. It may be the file of --events."""
    imu_extrinsic: str | Path | None = None
    """A file with T_imu_camera, or "forward". By default the recording's or the calibration's, else identity."""
    rate: float = 10.0
    """Poses for each second of the recording."""
    times: Path | None = None
    """Give the poses at these times instead: any pose file, or a column of seconds."""
    causal: bool = False
    """Keep what a live tracker would have said, and do not smooth the track at the end."""
    recover: bool = True
    """When the track is lost, search the map for the camera. The first search of a whole map must index it."""
