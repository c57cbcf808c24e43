"""Writing a camera as Kalibr does."""

from pathlib import Path

import yaml

from celloc.files import replacing
from celloc.formats.parts import FileName
from celloc.geometry.camera import Camera


def write_camera(path: FileName, camera: Camera) -> None:
    """A radtan lens with more than Kalibr's four coefficients keeps them all, in OpenCV's order."""
    entry = {
        "camera_model": "pinhole",
        "intrinsics": camera.intrinsics.tolist(),
        "distortion_model": "none" if camera.lens == "pinhole" else camera.lens,
        "distortion_coeffs": list(camera.distortion),
        "resolution": [int(camera.width), int(camera.height)],
    }
    with replacing(Path(path)) as partial_path:
        partial_path.write_text(yaml.safe_dump({"cam0": entry}, default_flow_style=None, sort_keys=False, width=200))
