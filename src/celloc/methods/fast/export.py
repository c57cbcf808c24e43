"""From the PyTorch network to the ONNX graphs of a checkpoint."""

import io
import warnings
from copy import deepcopy

import onnx
import torch
from torch import nn

from celloc.methods.fast.network import DepthEncoder, EventEncoder
from celloc.methods.fast.torch_encoders import DepthInference, EventInference

_OPSET = 18
_TRACED_SIZE = (64, 96)


def encoder_graphs(event_encoder: EventEncoder, depth_encoder: DepthEncoder) -> dict[str, bytes]:
    """One graph for each method of `Encoders`. Their weights are left out, and named as in `Fast.state_dict`."""
    return {"events": _graph(EventInference(event_encoder)), "depth": _graph(DepthInference(depth_encoder))}


def _graph(module: nn.Module) -> bytes:
    module = deepcopy(module).cpu().eval()
    stem = next(layer for layer in module.modules() if isinstance(layer, nn.Conv2d))
    image = torch.zeros(1, *_TRACED_SIZE, stem.in_channels)
    traced = io.BytesIO()
    # Tracing takes 0.3 s. The newer exporter takes 15 s, and training saves often.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            module,
            (image,),
            traced,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=_OPSET,
            input_names=["image"],
            dynamic_axes={"image": {1: "height", 2: "width"}},
            do_constant_folding=False,
            # Otherwise weights that happen to be equal are merged.
            keep_initializers_as_inputs=True,
        )
    model = onnx.load_from_string(traced.getvalue())
    del model.graph.input[1:]
    for weight in model.graph.initializer:
        onnx.external_data_helper.set_external_data(weight, location="checkpoint")
        weight.ClearField("raw_data")
    return model.SerializeToString()
