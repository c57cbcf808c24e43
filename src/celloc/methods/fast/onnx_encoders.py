"""The network on ONNX Runtime, which needs no PyTorch."""

import os

from celloc.arrays import Array
from celloc.methods.threads import thread_count

# As it loads, ONNX Runtime would otherwise store an identifier of the machine and start reporting to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime  # noqa: E402

_MAX_THREADS = 4
_LOG_ONLY_FATAL = 4


class OnnxEncoders:
    def __init__(self, graphs: dict[str, bytes], weights: dict[str, Array]) -> None:
        """Raises a `ValueError` if the graphs are damaged, or do not fit the weights."""
        try:
            self._events = new_session(graphs["events"], weights)
            self._depth = new_session(graphs["depth"], weights)
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise ValueError(f"The graphs cannot be run: {error}") from error

    def events(self, image: Array) -> tuple[Array, Array]:
        coarse, fine = self._events.run(None, {"image": image[None]})
        return coarse[0], fine[0]

    def depth(self, image: Array) -> tuple[Array, Array, Array]:
        coarse, fine, weights = self._depth.run(None, {"image": image[None]})
        return coarse[0], fine[0], weights[0]


def new_session(graph: bytes, weights: dict[str, Array]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL
    # The two encoders run side by side, so each gets half of the threads.
    options.intra_op_num_threads = min(max(1, thread_count() // 2), _MAX_THREADS)
    # A thread that spins while it waits takes the core from the one that it waits for.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Its own pool of memory would only grow, where malloc's is shared with the rest of a query.
    options.enable_cpu_mem_arena = False
    names = [name for name in weights if _is_external(name, graph)]
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(weights[name]) for name in names]
    options.add_external_initializers(names, values)
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _is_external(name: str, graph: bytes) -> bool:
    """Whether the graph has the entry `location: name`, as protobuf writes it. The base install cannot parse it."""
    return b"location\x12" + bytes([len(name)]) + name.encode() in graph
