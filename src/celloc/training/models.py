"""The model that a command names: new, from a checkpoint, or with some settings changed."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import torch

from celloc.errors import InputError
from celloc.methods.cell.settings import Preset
from celloc.methods.changes import changed
from celloc.methods.checkpoint import load_trainable, method_class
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
    outside = named_class(method) if method and ":" in method else None
    try:
        return load_trainable(checkpoint)
    except InputError:
        if outside is None:
            raise
        return load_trainable(checkpoint, outside)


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


def with_changes(model: TrainableMethod, changes: Sequence[str]) -> TrainableMethod:
    """The same weights under other settings."""
    if not changes:
        return model
    other = type(model)(changed(model.settings, changes))
    try:
        other.load_state_dict(model.state_dict())
    except RuntimeError as error:
        raise InputError(f"{' '.join(changes)} would change the network itself. Train a model with that.") from error
    other.judge = model.judge
    return other.eval()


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
