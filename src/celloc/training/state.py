"""All that a run needs to resume, in one safetensors file."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch

from celloc.errors import InputError
from celloc.files import replacing
from celloc.methods.trainable import TrainableMethod

FORMAT_VERSION = 2


@dataclass
class Progress:
    identity: dict[str, Any]
    """What must not change when the run resumes."""
    step: int = 0
    skipped: int = 0
    """Steps whose loss or gradient was not finite."""
    best_step: int = 0
    best_loss: float | None = None
    best_pose_error: float | None = None
    """Version 1 chose by the loss alone, and has none."""
    began_in_version: int = 1
    format_version: int = FORMAT_VERSION


def save_state(path: Path, method: TrainableMethod, optimizer: torch.optim.Optimizer, progress: Progress) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in method.state_dict().items()}
    plain = {}
    for index, entries in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in entries.items() if torch.is_tensor(value)}
        plain[index] = {name: value for name, value in entries.items() if not torch.is_tensor(value)}
    metadata = {"progress": msgspec.json.encode(progress).decode(), "optimizer": msgspec.json.encode(plain).decode()}
    with replacing(path) as partial:
        # `save_file` would report a full disk as an error of its own, which is no OSError.
        partial.write_bytes(
            safetensors.torch.save({name: t.cpu().contiguous() for name, t in tensors.items()}, metadata)
        )


def read_progress(path: Path, identity: dict[str, Any]) -> Progress:
    """Where the run in `path` stands; a new run if there is none. Another run's state is refused."""
    identity = msgspec.json.decode(msgspec.json.encode(identity))
    fresh = Progress(identity, began_in_version=FORMAT_VERSION)
    if not path.exists():
        return fresh
    try:
        progress = msgspec.json.decode(_metadata(path)["progress"], type=Progress)
    except (safetensors.SafetensorError, msgspec.MsgspecError, KeyError) as error:
        raise InputError(f"{path}: not a training state, or cut short. Train into another --out.") from error
    if progress.format_version > FORMAT_VERSION:
        raise InputError(f"{path}: this run was saved by a newer celloc. Upgrade celloc.")
    if progress.step == 0:
        return fresh
    if change := _first_change(progress.identity, identity):
        raise InputError(f"{path.parent}: holds another run ({change}). Repeat its command, or give another --out.")
    return replace(progress, identity=identity, format_version=FORMAT_VERSION)


def is_from_first_release(path: Path) -> bool:
    """Whether the run began under celloc 0.1. What is no training state is left for `read_progress` to refuse."""
    with suppress(OSError, safetensors.SafetensorError, msgspec.MsgspecError, KeyError):
        progress = msgspec.json.decode(_metadata(path)["progress"], type=Progress)
        return progress.step > 0 and progress.began_in_version == 1
    return False


def load_state(path: Path, method: TrainableMethod, optimizer: torch.optim.Optimizer) -> None:
    weights: dict[str, torch.Tensor] = {}
    state = msgspec.json.decode(_metadata(path)["optimizer"], type=dict[int, dict[str, Any]])
    for key, tensor in safetensors.torch.load_file(path).items():
        owner, _, name = key.partition("/")
        (weights if owner == "model" else state[int(owner)])[name] = tensor.clone()
    method.load_state_dict(weights)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _metadata(path: Path) -> dict[str, str]:
    with safetensors.safe_open(path, "pt") as file:
        return file.metadata() or {}


def _first_change(stored: dict[str, Any], given: dict[str, Any]) -> str:
    """Only stored keys count, so that a release may add a setting."""
    for name, old in stored.items():
        new = given.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            if change := _first_change(old, new):
                return change
        elif old != new:
            return f"its {name} is {old}, not {new}"
    return ""
