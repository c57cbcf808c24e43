"""How many threads a query uses."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, suppress
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import cv2
import numba
from threadpoolctl import OpenBLASController, ThreadpoolController

First = TypeVar("First")
Second = TypeVar("Second")

_SHARE = ContextVar("threads", default=0)


def thread_count() -> int:
    """`OMP_NUM_THREADS`, or else the cores that this process may run on."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    return numba.config.NUMBA_DEFAULT_NUM_THREADS  # type: ignore[attr-defined]


def own_threads() -> int:
    """Those that the calling job may use: all, unless other jobs run beside it."""
    return _SHARE.get() or thread_count()


def on_threads(count: int, job: Callable[[], First]) -> First:
    """Run a job that may use only this many threads, or one."""
    before = _SHARE.set(max(count, 1))
    try:
        return job()
    finally:
        _SHARE.reset(before)


def at_once(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """Run two jobs side by side, each on half of the caller's threads; or in turn, if it has only one."""
    threads = own_threads()
    if threads == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(on_threads, threads // 2, second)
        return on_threads(threads // 2, first), other.result()


def background_worker(name: str, cores_left: int, niceness: int = 0) -> ThreadPoolExecutor:
    """A thread for long jobs, which leave some cores to the thread that gave them."""
    return ThreadPoolExecutor(1, name, _step_back, (max(own_threads() - cores_left, 1), niceness))


def _step_back(threads: int, niceness: int) -> None:
    _SHARE.set(threads)
    # Elsewhere, this would hold for the whole process.
    if sys.platform == "linux":
        with suppress(PermissionError):
            os.nice(niceness)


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
