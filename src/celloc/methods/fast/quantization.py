"""An encoder's graph with its convolutions in int8.

The graph holds only scales and biases. ONNX Runtime rounds the checkpoint's float32 weights as it loads them.
"""

import logging
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array

from celloc.arrays import Array
from celloc.methods.fast.onnx_encoders import new_session

from onnxruntime import quantization  # isort: skip (`onnx_encoders` must be the first to load it)

MAX_ERROR = 0.1
"""Of each output, as a share of its standard deviation. Beyond it, the graph stays in float32."""
_INTEGER_OPERATORS = ["Conv", "Relu", "Add", "Resize", "Transpose"]


def quantized(model: onnx.ModelProto, images: Sequence[Array]) -> onnx.ModelProto | None:
    """Each activation gets the range that it has on these images. None if the outputs would suffer."""
    folded = deepcopy(model)
    factors = _fold_batch_norms(folded.graph)
    integer = _with_integer_operators(folded, images)
    _compute_folded_weights(integer.graph, model.graph, factors)
    return integer if _agrees(integer, model, images) else None


def _fold_batch_norms(graph: onnx.GraphProto) -> dict[str, Array]:
    """Merge each into the convolution before it. Gives the factors on the weights, by their old names."""
    values = {each.name: to_array(each) for each in graph.initializer}
    convolutions = {node.output[0]: node for node in graph.node if node.op_type == "Conv"}
    factors = {}
    for norm in [node for node in graph.node if node.op_type == "BatchNormalization" and node.input[0] in convolutions]:
        convolution = convolutions[norm.input[0]]
        gain, shift, mean, variance = (values[name] for name in norm.input[1:])
        factor = gain / np.sqrt(variance + np.float32(onnx.helper.get_node_attr_value(norm, "epsilon")))
        name = convolution.input[1]
        bias = values[convolution.input[2]] if len(convolution.input) > 2 else 0
        factors[name] = factor[:, None, None, None]
        graph.initializer.append(from_array(values[name] * factors[name], f"{name}/folded"))
        graph.initializer.append(from_array(shift + factor * (bias - mean), f"{name}/bias"))
        convolution.input[1:] = [f"{name}/folded", f"{name}/bias"]
        convolution.output[0] = norm.output[0]
        graph.node.remove(norm)
    _keep_initializers(graph, {name for node in graph.node for name in node.input})
    return factors


def _compute_folded_weights(graph: onnx.GraphProto, original: onnx.GraphProto, factors: dict[str, Array]) -> None:
    """Replace each stored product by its two factors, of which the checkpoint already holds the large one."""
    _keep_initializers(graph, {each.name for each in graph.initializer} - {f"{name}/folded" for name in factors})
    graph.initializer.extend(each for each in original.initializer if each.name in factors)
    for name, factor in factors.items():
        graph.initializer.append(from_array(factor, f"{name}/factor"))
        graph.node.insert(0, onnx.helper.make_node("Mul", [name, f"{name}/factor"], [f"{name}/folded"]))
    del graph.value_info[:]


def _keep_initializers(graph: onnx.GraphProto, names: set[str]) -> None:
    for tensor in [each for each in graph.initializer if each.name not in names]:
        graph.initializer.remove(tensor)


class _Images(quantization.CalibrationDataReader):
    def __init__(self, images: Sequence[Array]) -> None:
        self._feeds = ({"image": image[None]} for image in images)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def _with_integer_operators(model: onnx.ModelProto, images: Sequence[Array]) -> onnx.ModelProto:
    # The few layers after the last convolution cost little, and keep their precision.
    last = max(index for index, node in enumerate(model.graph.node) if node.op_type == "Conv")
    with TemporaryDirectory() as folder:
        path = Path(folder, "integer.onnx")
        logging.disable(logging.WARNING)  # It advises steps that have been done here.
        try:
            quantization.quantize_static(
                model,
                path,
                _Images(images),
                op_types_to_quantize=_INTEGER_OPERATORS,
                nodes_to_exclude=[node.name for node in model.graph.node[last:] if node.op_type == "Add"],
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                # With 8-bit weights, the sums of x86 processors without VNNI saturate.
                reduce_range=True,
                extra_options={"AddQDQPairToWeight": True},
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(str(path))


def _agrees(model: onnx.ModelProto, reference: onnx.ModelProto, images: Sequence[Array]) -> bool:
    pairs = zip(_outputs(model, images), _outputs(reference, images), strict=True)
    return all(np.mean((found - exact) ** 2) <= MAX_ERROR**2 * np.var(exact) for found, exact in pairs)


def _outputs(model: onnx.ModelProto, images: Sequence[Array]) -> list[Array]:
    session = new_session(model.SerializeToString(), weights={})
    by_image = [session.run(None, {"image": image[None]}) for image in images]
    return [np.concatenate(output) for output in zip(*by_image, strict=True)]
