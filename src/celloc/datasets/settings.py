"""Which data to use. The fields are the command line's flags, so nothing heavy is imported."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    data: tuple[Path, ...] = ()
    """An M3ED or DSEC folder, or folders that each hold files named events, map, camera and truth."""
    scene: tuple[str, ...] = ()
    """Scenes or sequences of M3ED or DSEC. By default, those of M3ED that are there, or the whole split of DSEC."""
    events: Path | None = None
    """In place of --data: a recording of your own."""
    map: Path | None = None
    """Its point cloud."""
    camera: Path | None = None
    """Its calibration. May be left out where the recording holds it."""
    truth: Path | None = None
    """Its true poses."""
    extrinsic: Path | None = None
    """A file with T_body_camera, or "forward", if your true poses are a body's."""
    time_offset: float | None = None
    """Seconds to add to your true poses' times, to put them on the events' clock. By default calibrate's, or 0."""
    indoor: bool = False
    """Compare models on your recordings by the indoor accuracy."""

    @property
    def simulated(self) -> bool:
        """`--data simulated` asks for endless fresh scenes, unless there is a folder of that name."""
        return self.data == (Path("simulated"),) and not self.data[0].is_dir()
