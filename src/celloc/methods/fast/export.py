"""From the PyTorch network to the ONNX graphs of a checkpoint."""

import io
import warnings
from collections.abc import Sequence
from copy import deepcopy

import onnx
import torch
from onnx.helper import make_node, make_tensor
from torch import nn

from celloc.arrays import Array

_OPSET = 18
_TRACED_SIZE = (64, 96)


def weightless_graph(module: nn.Module, images: Sequence[Array] = ()) -> bytes:
    """A graph that names its weights as the module's `state_dict` does, and holds none of them.

    With typical images, its convolutions are in int8, unless that changes their outputs too much.
    """
    model = _traced(module)
    if len(images):
        from celloc.methods.fast.quantization import quantized

        model = quantized(model, images) or model
    _softplus_in_double(model.graph)
    stored = module.state_dict()
    for weight in model.graph.initializer:
        if weight.name in stored:
            onnx.external_data_helper.set_external_data(weight, location=weight.name)
            weight.ClearField("raw_data")
    return model.SerializeToString()


def _softplus_in_double(graph: onnx.GraphProto) -> None:
    """ONNX Runtime's own rounds otherwise where one thread's share ends, so the threads would change the poses."""
    for node in [node for node in graph.node if node.op_type == "Softplus"]:
        logits, odds, one, sums, logs = (f"{node.name}/{name}" for name in ("logits", "odds", "one", "sums", "logs"))
        graph.initializer.append(make_tensor(one, onnx.TensorProto.DOUBLE, [], [1.0]))
        graph.node.extend(
            [
                make_node("Cast", node.input, [logits], to=onnx.TensorProto.DOUBLE),
                make_node("Exp", [logits], [odds]),
                make_node("Add", [odds, one], [sums]),
                make_node("Log", [sums], [logs]),
                make_node("Cast", [logs], node.output, to=onnx.TensorProto.FLOAT),
            ]
        )
        graph.node.remove(node)


def _traced(module: nn.Module) -> onnx.ModelProto:
    module = deepcopy(module).cpu().eval()
    stem = next(layer for layer in module.modules() if isinstance(layer, nn.Conv2d))
    image = torch.zeros(1, *_TRACED_SIZE, stem.in_channels)
    file = io.BytesIO()
    # Tracing takes 0.15 s. The newer exporter takes 8 s, and training saves often.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            module,
            (image,),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=_OPSET,
            input_names=["image"],
            dynamic_axes={"image": {1: "height", 2: "width"}},
            do_constant_folding=False,
            # Otherwise weights that happen to be equal are merged.
            keep_initializers_as_inputs=True,
        )
    model = onnx.load_from_string(file.getvalue())
    del model.graph.input[1:]
    return model
