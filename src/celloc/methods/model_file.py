"""A checkpoint on disk: one safetensors file. Nothing is pickled, and reading it needs no PyTorch.

Its metadata holds the method's name, settings and judge. Its tensors are the method's `state_dict` and, since format 2,
ONNX graphs as bytes. A graph holds no weights: it names those of the `state_dict`, so each is stored once.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import safetensors

from celloc.errors import InputError
from celloc.files import replacing
from celloc.methods.judge import Judge
from celloc.methods.migrations import migrate

FORMAT_VERSION = 2
_GRAPH_PREFIX = "onnx/"
_BATCH_STATISTICS = (".running_mean", ".running_var", ".num_batches_tracked")


@dataclass(frozen=True)
class Header:
    method: str
    settings: dict[str, Any]
    judge: Judge
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True, eq=False)
class ModelFile:
    header: Header
    weights: dict[str, Any]
    """NumPy arrays or PyTorch tensors."""
    graphs: dict[str, bytes]


def write_model_file(path: Path, model: ModelFile) -> None:
    """The weights must be tensors."""
    import safetensors.torch
    import torch

    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.weights.items()}
    for name, graph in model.graphs.items():
        tensors[_GRAPH_PREFIX + name] = torch.frombuffer(bytearray(graph), dtype=torch.uint8)
    # A limit may be infinite, which `json` keeps and msgspec would write as null.
    metadata = {"celloc": json.dumps(msgspec.to_builtins(model.header))}
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, metadata))


def read_model_file(path: Path, framework: Literal["numpy", "pt"] = "numpy") -> ModelFile:
    header = read_header(path)
    with safetensors.safe_open(path, framework) as file:
        weights = {name: file.get_tensor(name) for name in file.offset_keys()}
    graph_names = [name for name in weights if name.startswith(_GRAPH_PREFIX)]
    graphs = {name.removeprefix(_GRAPH_PREFIX): np.asarray(weights.pop(name)).tobytes() for name in graph_names}
    return ModelFile(header, weights, graphs)


def count_parameters(path: Path) -> int:
    with safetensors.safe_open(path, "numpy") as file:
        names = [name for name in file.offset_keys() if not name.startswith(_GRAPH_PREFIX)]
        names = [name for name in names if not name.endswith(_BATCH_STATISTICS)]
        return sum(math.prod(file.get_slice(name).get_shape()) for name in names)


def read_header(path: Path) -> Header:
    if not path.is_file():
        raise InputError(
            f"{path}: no such model file. Give fast, a .safetensors checkpoint, or the --out of celloc train."
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            fields = json.loads((file.metadata() or {})["celloc"])
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: this model was saved by a newer celloc. Upgrade celloc.")
        migrate(fields)
        return msgspec.convert(fields, Header)
    except (safetensors.SafetensorError, msgspec.MsgspecError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: not a celloc model, or cut short. Copy it again; convert a .pth with `celloc import-model`."
        ) from error
