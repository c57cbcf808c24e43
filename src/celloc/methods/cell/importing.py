"""Weights that the authors' EVLoc, LEAR or CELL code saved, under the names and scales of our network."""

import re
import warnings
from pathlib import Path

import torch
from torch import Tensor

from celloc.errors import InputError
from celloc.methods.cell.method import Cell
from celloc.methods.cell.settings import CellSettings, Preset

Weights = dict[str, Tensor]

# Ours to theirs, applied in this order.
_RENAMES = [
    (r"^encoders\.depth\.", "fnet_lidar."),
    (r"^encoders\.events\.", "fnet_event."),
    (r"^encoders\.context\.", "cnet."),
    (r"^encoders\.edges\.stages\.(\d)", "fnet_lidar.edge_layer<>"),
    (r"^encoders\.edges\.to_depth\.(\d)", "fnet_lidar.fusion<>_flow"),
    (r"^encoders\.edges\.to_edges\.(\d)", "fnet_lidar.fusion<>_edge"),
    (r"\.stages\.(\d)", ".layer<>"),
    (r"\.(stem|first)\.0", ".conv1"),
    (r"\.(stem|first)\.1", ".norm1"),
    (r"\.(out|second\.0)\.", ".conv2."),
    (r"\.second\.1", ".norm2"),
    (r"\.skip\.", ".downsample."),
    (r"^updates\.motion\.with_edges", "enhance_corr_layer"),
    (r"^updates\.motion\.lookup_in", "update_block.encoder.convc1"),
    (r"^updates\.motion\.lookup_out", "update_block.encoder.convc2"),
    (r"^updates\.motion\.flow_in", "update_block.encoder.convf1"),
    (r"^updates\.motion\.flow_out", "update_block.encoder.convf2"),
    (r"^updates\.motion\.both", "update_block.encoder.conv"),
    (r"^updates\.flow_in", "update_block.flow_head.conv1"),
    (r"^updates\.flow_out", "update_block.flow_head.conv2"),
    (r"^updates\.gru", "update_block.gru"),
    (r"^updates\.edge_gru", "edge_update_block.gru"),
    *(
        (rf"\.{axis}\.{gate}", f".conv{letter}{number}")
        for number, axis in enumerate(("across", "down"), 1)
        for letter, gate in zip("zrq", ("update", "reset", "proposal"), strict=True)
    ),
    (r"^upsampler\.mix", "update_block.mask"),
    *(
        (rf"^edge_decoder\.scores\.{stage}", f"edge_detector.netScore{name}")
        for stage, name in enumerate(("One", "Two", "Thr", "Fou", "Fiv"))
    ),
    (r"^edge_decoder\.mix", "edge_detector.netCombine.0"),
    (r"^head\.0", "conf_head.conv1"),
    (r"^head\.2", "conf_head.conv2"),
]
# With the edge branch, their depth encoder numbers its parts in one series.
_FUSED_RENAMES = [
    (rf"^fnet_lidar\.{part}\.", f"fnet_lidar.flow_layer{number}.")
    for number, part in enumerate(("conv1", "layer1", "layer2", "layer3", "conv2"), 1)
]
# Their edge encoder reads depth times 255; ours reads depth, which trains at higher learning rates.
_FIRST_EDGE_LAYER = "encoders.edges.stages.0.0.weight"
_EDGE_INPUT_SCALE = 255
# Four snapshots, the context and the motion features, through 1x1 layers.
_PAPER_HEAD = [4, 1, 1, 1, 1]


def read_pth(path: Path) -> Weights:
    """Read tensors only: `weights_only` refuses a file that would run code."""
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give the .pth that the authors' code saved.")
    try:
        with warnings.catch_warnings(action="ignore"):
            loaded = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle or archive can raise nearly anything.
        raise InputError(
            f"{path}: not a PyTorch file of plain tensors; it is cut short, of another kind, or holds pickled objects, "
            "which are never run. Download it again, or save only model.state_dict()."
        ) from error
    if not isinstance(loaded, dict) or not all(isinstance(k, str) and torch.is_tensor(v) for k, v in loaded.items()):
        raise InputError(f"{path}: it holds more than a network's weights. Save only model.state_dict().")
    return {name.removeprefix("module."): tensor for name, tensor in loaded.items()}


def system_of(weights: Weights, path: Path) -> Preset:
    if not any(name.startswith("fnet_event.") for name in weights):
        raise InputError(f"{path}: these are not the weights of EVLoc, LEAR or CELL. Give a .pth of one of those.")
    if "conf_head.conv1.weight" in weights:
        return "cell"
    return "lear" if "enhance_corr_layer.weight" in weights else "evloc"


def imported(weights: Weights, settings: CellSettings, path: Path) -> Cell:
    model = Cell(settings)
    if settings.network.confidence and "conf_cfg" in weights and weights["conf_cfg"].tolist() != _PAPER_HEAD:
        raise InputError(f"{path}: its confidence head is not that of the paper. Add --system lear to leave it out.")
    state = {}
    for name, ours in model.network.state_dict().items():
        source = published_name(name, settings.network.edges)
        if source not in weights or weights[source].shape != ours.shape:
            raise InputError(
                f"{path}: {source} is missing or of another size than in the published network. "
                "Give a .pth of the unchanged EVLoc, LEAR or CELL code."
            )
        if not weights[source].isfinite().all():
            raise InputError(f"{path}: {source} holds numbers that are not finite. Use an earlier checkpoint.")
        state[name] = weights[source].to(ours.dtype) * (_EDGE_INPUT_SCALE if name == _FIRST_EDGE_LAYER else 1)
    model.network.load_state_dict(state)
    return model.eval()


def published_name(name: str, edges: bool) -> str:
    """The authors' name for one of our network's tensors."""
    for pattern, replacement in _RENAMES + (_FUSED_RENAMES if edges else []):
        if found := re.search(pattern, name):
            # They count from 1.
            text = replacement.replace("<>", str(int(found[1]) + 1)) if "<>" in replacement else replacement
            name = name[: found.start()] + text + name[found.end() :]
    return name
