"""Loading and saving models. Only what needs PyTorch imports it."""

import hashlib
import os
import re
import shlex
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from celloc.errors import InputError
from celloc.extras import require
from celloc.methods.base import Method
from celloc.methods.changes import changed, settings_fields
from celloc.methods.model_file import Header, ModelFile, read_header, read_model_file, write_model_file

if TYPE_CHECKING:
    from celloc.methods.trainable import Batch, TrainableMethod

SHIPPED_MODEL = Path(__file__).with_name("fast") / "weights.safetensors"
BEST = "best.safetensors"
"""The checkpoint that a training folder stands for."""
BUILT_IN = {"fast": "celloc.methods.fast.method:Fast", "cell": "celloc.methods.cell.method:Cell"}


def load_model(model: str | Path = "fast", method_type: "type[TrainableMethod] | None" = None) -> Method:
    """Load a model to estimate with: "fast", a checkpoint or a training folder, with `#name=value` settings after it.

    A `fast` model runs on ONNX Runtime. A file never chooses code to import: the checkpoint of a method from outside
    the package needs its `method_type`.
    """
    path = model_path(model)
    header = read_header(path)
    if header.method != "fast" or method_type is not None:
        return load_trainable(model, method_type)
    from celloc.methods.fast.exported import ExportedFast
    from celloc.methods.fast.settings import FastSettings

    stored = _exported_now(model) if header.format_version == 1 or split_changes(model)[1] else read_model_file(path)
    try:
        settings = msgspec.convert(stored.header.settings, FastSettings)
        weights = {name: np.asarray(weight, order="C") for name, weight in stored.weights.items()}
        return ExportedFast(settings, header.judge, weights, stored.graphs)
    except (msgspec.MsgspecError, ValueError) as error:
        raise _misfit(path, header) from error


def load_trainable(model: str | Path = "fast", method_type: "type[TrainableMethod] | None" = None) -> "TrainableMethod":
    """Like `load_model`, but always a PyTorch module."""
    path = model_path(model)
    header = read_header(path)
    if method_type is None and header.method not in BUILT_IN:
        raise InputError(f"{path}: this model is for {header.method!r}, a method from outside celloc. Name that class.")
    require("train", f"{path}: this {header.method} model runs in PyTorch, which")
    method_type = method_type or method_class(header.method)
    changes = split_changes(model)[1]
    try:
        settings = changed(msgspec.convert(header.settings, method_type.settings_type), changes)
        stored = read_model_file(path, "pt")
        return method_type.restored(settings, header.judge, stored.weights, stored.graphs)
    except msgspec.MsgspecError as error:
        raise _misfit(path, header) from error
    except RuntimeError as error:
        if changes:
            raise InputError(
                f"{' '.join(changes)} would change the network itself. Train a model with that."
            ) from error
        raise _misfit(path, header) from error


def save_model(method: "TrainableMethod", path: str | Path, examples: "Sequence[Batch]" = ()) -> None:
    """With some training batches as `examples`, a `fast` model is saved to run in int8.

    It stays so through loading and saving, for as long as its weights do not change.
    """
    write_model_file(Path(path), _model_file(method, examples))


def split_changes(model: str | Path) -> tuple[str, list[str]]:
    """What `--model` names, and the `#name=value` settings that follow it."""
    if Path(model).exists():
        return os.fspath(model), []
    name, *changes = re.split(r"#(?=[\w.-]+=)", os.fspath(model))
    return name, changes


def with_changes(model: str | Path, changes: Sequence[str]) -> str:
    """The inverse of `split_changes`."""
    return "#".join([os.fspath(model), *changes])


def model_path(model: str | Path) -> Path:
    """The file that `--model` names."""
    name = split_changes(model)[0]
    if name == "fast" and isinstance(model, str):
        return SHIPPED_MODEL
    path = Path(name)
    if not path.is_dir():
        return path
    # A run on a data set has a folder for each family of scenes.
    found = [path / BEST] if (path / BEST).exists() else sorted(path.glob(f"*/{BEST}"))
    if len(found) > 1:
        raise InputError(f"{path}: it holds several models. Name one of: {', '.join(map(str, found))}.")
    return found[0] if found else path / BEST


def model_hash(model: str | Path) -> str:
    with model_path(model).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def method_class(name: str) -> "type[TrainableMethod]":
    """Import a method that the user names: a built-in one, or `module:Class`."""
    from celloc.methods.trainable import TrainableMethod

    module, _, attribute = BUILT_IN.get(name, name).partition(":")
    try:
        found = getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"The method {name!r} cannot be imported ({error}). Name it as module:Class.") from error
    if not (isinstance(found, type) and issubclass(found, TrainableMethod)):
        raise InputError(f"{name} cannot be trained. Derive it from celloc.methods.trainable.TrainableMethod.")
    return found


def method_name(method_type: "type[TrainableMethod]") -> str:
    path = f"{method_type.__module__}:{method_type.__qualname__}"
    return next((name for name, built_in in BUILT_IN.items() if built_in == path), path)


def _model_file(method: "TrainableMethod", examples: "Sequence[Batch]" = ()) -> ModelFile:
    header = Header(method_name(type(method)), settings_fields(method.settings), method.judge)
    return ModelFile(header, method.state_dict(), method.current_graphs(examples))


def _exported_now(model: str | Path) -> ModelFile:
    """For a checkpoint that has no graphs yet, or whose graphs might not fit the changed settings."""
    cause = "has changed settings" if split_changes(model)[1] else "was saved by celloc 0.1"
    command = shlex.join(["celloc", "import-model", os.fspath(model), "--out", "converted.safetensors"])
    require("train", f"{model} {cause}. Convert it once, on any machine, with `{command}`. That")
    return _model_file(load_trainable(model))


def _misfit(path: Path, header: Header) -> InputError:
    return InputError(f"{path}: its weights or settings do not fit {header.method}. Save it again.")
