"""Writing a camera's mount, as `--extrinsic` reads it."""

from pathlib import Path

import numpy as np
import yaml

from celloc.arrays import Array
from celloc.files import replacing

MOUNT_HEADER = "# T_body_camera takes points from the camera to the body, in metres. Give this file as --extrinsic.\n"
_DECIMALS = 9


def write_mount(path: Path, T_body_camera: Array, **facts: object) -> None:
    """`facts` follow it, for people to read."""
    document = {"T_body_camera": np.round(T_body_camera, _DECIMALS).tolist(), **facts}
    with replacing(path) as partial:
        partial.write_text(MOUNT_HEADER + yaml.safe_dump(document, default_flow_style=None, sort_keys=False, width=200))
