"""Writing poses in the TUM format."""

from pathlib import Path

from celloc.arrays import Array
from celloc.files import replacing
from celloc.formats.parts import FileName
from celloc.formats.times import seconds_text
from celloc.geometry.quaternions import matrix_quaternion
from celloc.geometry.trajectory import Trajectory


def tum_header(frame: str = "camera") -> str:
    return (
        f"# T_map_{frame}: takes points from the {frame} to the map. Seconds, metres, quaternion with w last.\n"
        "# timestamp tx ty tz qx qy qz qw\n"
    )


def tum_row(t_us: int, pose: Array) -> str:
    """One line, with its end, for a file that grows pose by pose after `tum_header`."""
    values = (*pose[:3, 3], *matrix_quaternion(pose[:3, :3]))
    return f"{seconds_text(t_us)} {' '.join(f'{value:.9f}' for value in values)}\n"


def write_tum(path: FileName, trajectory: Trajectory, frame: str = "camera") -> None:
    with replacing(Path(path)) as partial, partial.open("w") as file:
        file.write(tum_header(frame))
        file.writelines(map(tum_row, trajectory.t_us, trajectory.poses))
