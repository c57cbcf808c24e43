"""What the node is asked to do. The fields are the command line's flags, so nothing heavy is imported."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class RosSettings:
    map: Path
    """The point cloud, in metres."""
    camera: Path | None = None
    """The calibration. By default it comes from the topic camera_info."""
    init: str | None = None
    """Where the camera starts, as for `celloc track`. Without it, the whole map is searched."""
    init_error: tuple[float, float] | None = None
    """How far the start may be off on each axis, in metres and degrees, as for `celloc track`."""
    model: str = "fast"
    """The shipped model, a checkpoint, or the --out of `celloc train`."""
    device: str = "cpu"
    """Where the network runs: cpu, cuda, cuda:1 and so on."""
    rate: float = 50.0
    """Poses a second."""
    extrinsic: str | None = None
    """A file with T_body_camera, or "forward", for the body of --init and of odom. By default it is in /tf_static."""
    imu_extrinsic: Path | None = None
    """A file with T_imu_camera. By default it is in /tf_static."""
    map_frame: str = "map"
    """The name of the map's frame."""
    tf: bool = True
    """Publish to /tf. Switch it off if a filter of yours takes ~/odometry and does that."""
