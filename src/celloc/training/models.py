"""The model that a command names: new, from a checkpoint, or with some settings changed."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import torch

from celloc.errors import InputError
from celloc.methods.base import Method
from celloc.methods.cell.settings import Preset
from celloc.methods.changes import changed
from celloc.methods.checkpoint import BUILT_IN, load_model, load_trainable, method_class, method_name, model_path
from celloc.methods.model_file import read_header
from celloc.methods.trainable import TrainableMethod

PRESETS = get_args(Preset)


def named_class(method: str) -> type[TrainableMethod]:
    """`fast`, a preset, or `module:Class`, whose module may lie in the working folder."""
    if method not in (*PRESETS, "fast") and ":" not in method:
        raise InputError(f"The method {method!r} is not known. Use fast, {', '.join(PRESETS)} or module:Class.")
    if ":" in method and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return method_class("cell" if method in PRESETS else method)


def load(checkpoint: str | Path, method: str | None = None) -> TrainableMethod:
    """A checkpoint of a built-in method opens as that method; any other opens as `method`."""
    return load_trainable(checkpoint, _outside_class(checkpoint, method))


def load_to_estimate(checkpoint: str | Path, method: str | None = None) -> Method:
    """Like `load`, but on the runtime that `localize` would use."""
    return load_model(checkpoint, _outside_class(checkpoint, method))


def _outside_class(checkpoint: str | Path, method: str | None) -> type[TrainableMethod] | None:
    is_built_in = read_header(model_path(checkpoint)).method in BUILT_IN
    return named_class(method) if method and ":" in method and not is_built_in else None


def deployed(checkpoint: Path, method_type: type[TrainableMethod]) -> Method:
    """A run's own checkpoint, on the runtime that `localize` would use."""
    return load_model(checkpoint, None if method_name(method_type) in BUILT_IN else method_type)


def starting_model(
    method: str | None, start: str | None, changes: Sequence[str], recipe: str | None, seed: int
) -> TrainableMethod:
    """A new model with the paper's settings for `recipe`, or one with the settings and weights of `start`."""
    source = load(start, method) if start else None
    method_type = named_class(method or "fast") if method or source is None else type(source)
    inherited = source.settings if source is not None and source.settings_type is method_type.settings_type else None
    settings = method_type.starting_settings(method, recipe, inherited)
    torch.manual_seed(seed)
    model = method_type(changed(settings, changes))
    if source is not None:
        _take_weights(model, source, str(start))
    return model


def _take_weights(model: TrainableMethod, source: TrainableMethod, name: str) -> None:
    """Layers that the source lacks, such as a new head, keep their random start."""
    own = model.state_dict()
    fitting = {key: value for key, value in source.state_dict().items() if key in own and own[key].shape == value.shape}
    if sum(value.numel() for value in fitting.values()) < 0.1 * sum(value.numel() for value in own.values()):
        raise InputError(f"{name}: its weights are for another network. Leave out --from, or --method and --set.")
    widened = {
        key: _with_silent_inputs(value, own[key])
        for key, value in source.state_dict().items()
        if key in own and _has_more_inputs(own[key], value)
    }
    model.load_state_dict(fitting | widened, strict=False)
    if len(fitting) < len(own):
        print(f"{len(own) - len(fitting)} of {len(own)} tensors are not in {name}, and start at random.")
    elif isinstance(model, type(source)):
        model.judge = source.judge


def _has_more_inputs(own: torch.Tensor, given: torch.Tensor) -> bool:
    same_otherwise = own.shape[:1] + own.shape[2:] == given.shape[:1] + given.shape[2:]
    return own.ndim == 4 and same_otherwise and own.shape[1] > given.shape[1]


def _with_silent_inputs(given: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
    """A convolution that has gained input channels starts by ignoring them."""
    widened = torch.zeros_like(own)
    widened[:, : given.shape[1]] = given
    return widened
