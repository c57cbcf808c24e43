"""The parts of celloc that the base install leaves out."""

from importlib.util import find_spec

from celloc.errors import InputError

_MODULES = {"train": ("torch", "onnx", "tensorboard"), "odometry": ("kiss_icp",)}


def require(extra: str, needed_by: str) -> None:
    """Raise an `InputError` that says what to install, unless this extra is there. Nothing is imported."""
    if not all(map(find_spec, _MODULES[extra])):
        raise InputError(
            f"{needed_by} needs the `{extra}` extra. In celloc's source folder, run: pip install '.[{extra}]'"
        )
