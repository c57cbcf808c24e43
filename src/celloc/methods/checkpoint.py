"""A model as one safetensors file, whose metadata holds its method, settings and judge. Nothing is pickled."""

import hashlib
import json
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch

from celloc.errors import InputError
from celloc.files import replacing
from celloc.methods.base import Method
from celloc.methods.judge import Judge
from celloc.methods.trainable import TrainableMethod

FORMAT_VERSION = 1
SHIPPED_MODEL = Path(__file__).with_name("fast") / "weights.safetensors"
_BUILT_IN = {"fast": "celloc.methods.fast.method:Fast", "cell": "celloc.methods.cell.method:Cell"}


@dataclass(frozen=True)
class _Header:
    format_version: int
    method: str
    settings: dict[str, Any]
    judge: Judge


def model_path(model: str | Path) -> Path:
    """The file that `--model` names."""
    return SHIPPED_MODEL if model == "fast" else Path(model)


def model_hash(model: str | Path) -> str:
    with model_path(model).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def method_class(name: str) -> type[TrainableMethod]:
    """Import a method that the user names: a built-in one, or `module:Class`."""
    module, _, attribute = _BUILT_IN.get(name, name).partition(":")
    try:
        found = getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"The method {name!r} cannot be imported ({error}). Name it as module:Class.") from error
    if not (isinstance(found, type) and issubclass(found, TrainableMethod)):
        raise InputError(f"{name} is not a method. Derive it from celloc.methods.trainable.TrainableMethod.")
    return found


def method_name(method_type: type[TrainableMethod]) -> str:
    path = f"{method_type.__module__}:{method_type.__qualname__}"
    return next((name for name, built_in in _BUILT_IN.items() if built_in == path), path)


def save_model(method: TrainableMethod, path: str | Path) -> None:
    header = _Header(FORMAT_VERSION, method_name(type(method)), msgspec.to_builtins(method.settings), method.judge)
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in method.state_dict().items()}
    # A limit may be infinite, which `json` keeps and msgspec would write as null.
    metadata = {"celloc": json.dumps(msgspec.to_builtins(header))}
    with replacing(Path(path)) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, metadata))


def load_model(model: str | Path = "fast", method_type: type[TrainableMethod] | None = None) -> Method:
    """Load "fast", the shipped model, or a checkpoint, to estimate with."""
    return load_trainable(model, method_type)


def load_trainable(model: str | Path = "fast", method_type: type[TrainableMethod] | None = None) -> TrainableMethod:
    """Load "fast" or a checkpoint as a PyTorch module.

    A file never chooses code to import: the checkpoint of a method from outside the package needs its `method_type`.
    """
    path = model_path(model)
    header = _read_header(path)
    if method_type is None and header.method not in _BUILT_IN:
        raise InputError(f"{path}: this model is for {header.method!r}, a method from outside celloc. Name that class.")
    method_type = method_type or method_class(header.method)
    try:
        method = method_type(msgspec.convert(header.settings, method_type.settings_type))
        method.load_state_dict(safetensors.torch.load_file(path))
    except (msgspec.MsgspecError, RuntimeError) as error:
        raise InputError(f"{path}: its weights or settings do not fit {header.method}. Save it again.") from error
    method.judge = header.judge
    return method.eval()


def _read_header(path: Path) -> _Header:
    if not path.is_file():
        raise InputError(f"{path}: no such model file. Give 'fast' or the path of a .safetensors checkpoint.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            fields = json.loads((file.metadata() or {})["celloc"])
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: this model was saved by a newer celloc. Upgrade celloc.")
        return msgspec.convert(fields, _Header)
    except (safetensors.SafetensorError, msgspec.MsgspecError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: not a celloc model, or cut short. Copy it again; convert a .pth with `celloc import-model`."
        ) from error
