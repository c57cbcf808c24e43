"""How many threads a query uses."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cache
from typing import TypeVar

import cv2
import numba
from threadpoolctl import OpenBLASController, ThreadpoolController

First = TypeVar("First")
Second = TypeVar("Second")


def thread_count() -> int:
    """`OMP_NUM_THREADS`, or else the cores that this process may run on."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    return numba.config.NUMBA_DEFAULT_NUM_THREADS  # type: ignore[attr-defined]


def at_once(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """Run two jobs side by side, unless there is only one thread."""
    if thread_count() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()


class _SerialBlas(ContextDecorator):
    """Holds OpenBLAS to one thread while any thread is inside, and then gives it back the threads that it had.

    The products here are small. Its helpers spin while they wait, which beside busy programs triples a query's time.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._counts_before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._counts_before = [library.num_threads for library in _openblas_libraries()]
                _set_openblas_threads([1] * len(self._counts_before))
                # OpenCV alone does not read OMP_NUM_THREADS.
                if cv2.getNumThreads() > thread_count():
                    cv2.setNumThreads(thread_count())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                _set_openblas_threads(self._counts_before)


@cache
def _openblas_libraries() -> list[OpenBLASController]:
    """Those with one pool for the whole process, as NumPy's has."""
    libraries = ThreadpoolController().select(internal_api="openblas").lib_controllers
    return [library for library in libraries if library.threading_layer == "pthreads"]


def _set_openblas_threads(counts: list[int]) -> None:
    for library, count in zip(_openblas_libraries(), counts, strict=True):
        library.set_num_threads(count)
    # Otherwise only this thread could set them again, and the last query to end may be another's.
    OpenBLASController.clear_controlling_thread()


serial_blas = _SerialBlas()
