"""The network on ONNX Runtime, which needs no PyTorch."""

import os
from contextlib import suppress
from functools import cache, partial

import numpy as np

from celloc.arrays import Array
from celloc.methods.threads import own_threads

# As it loads, ONNX Runtime would otherwise store an identifier of the machine and start reporting to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime  # noqa: E402

_MAX_THREADS = 4
_LOG_ONLY_FATAL = 4
_LARGEST_REUSED_BYTES = 31 << 20


class OnnxEncoders:
    def __init__(self, graphs: dict[str, bytes], weights: dict[str, Array]) -> None:
        """Raises a `ValueError` if the graphs are damaged, or do not fit the weights."""
        _keep_images_on_the_heap()
        try:
            self._events = _Encoder(graphs["events"], weights)
            self._depth = _Encoder(graphs["depth"], weights)
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise ValueError(f"The graphs cannot be run: {error}") from error

    def events(self, image: Array) -> tuple[Array, Array]:
        coarse, fine = self._events(image)
        return coarse, fine

    def depth(self, image: Array) -> tuple[Array, Array, Array]:
        coarse, fine, weights = self._depth(image)
        return coarse, fine, weights


class _Encoder:
    """A session's threads are fixed, so there is one session for each number that a caller has had to spare."""

    def __init__(self, graph: bytes, weights: dict[str, Array]) -> None:
        self._session = cache(partial(new_session, graph, weights))
        self._session(1)

    def __call__(self, image: Array) -> list[Array]:
        session = self._session(min(own_threads(), _MAX_THREADS))
        return [output[0] for output in session.run(None, {"image": image[None]})]


def new_session(graph: bytes, weights: dict[str, Array], threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL
    options.intra_op_num_threads = threads
    # A thread that spins while it waits takes the core from the one that it waits for.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    _register_memory_pool()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.enable_mem_pattern = False
    names = [name for name in weights if _is_external(name, graph)]
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(weights[name]) for name in names]
    options.add_external_initializers(names, values)
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


@cache
def _register_memory_pool() -> None:
    """One for all sessions: a pool for each would take three times the memory, and malloc leaves holes."""
    cpu = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    # The program may have registered its own.
    with suppress(RuntimeError):
        onnxruntime.create_and_register_allocator(cpu, onnxruntime.OrtArenaCfg({}))


def _keep_images_on_the_heap() -> None:
    """Once glibc has freed a block of this size, it reuses smaller ones, and no longer maps each afresh (mallopt(3)).

    A query makes 30 MB of images, whose page faults would take a tenth of its time.
    """
    np.empty(_LARGEST_REUSED_BYTES, np.uint8)


def _is_external(name: str, graph: bytes) -> bool:
    """Whether the graph has the entry `location: name`, as protobuf writes it. The base install cannot parse it."""
    return b"location\x12" + bytes([len(name)]) + name.encode() in graph
