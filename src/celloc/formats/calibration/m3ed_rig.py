"""Where M3ED's right event camera sits."""

from pathlib import Path

import h5py

from celloc.arrays import Array
from celloc.formats.parts import decoding, reading
from celloc.formats.poses.checked import matrix_pose


def read_right_camera_pose(data_path: Path) -> Array:
    """`T_left_right`, from a sequence's `_data.h5`."""
    with reading(data_path), decoding("HDF5"), h5py.File(data_path, "r") as file:
        return matrix_pose(file["prophesee/right/calib/T_to_prophesee_left"][()])
