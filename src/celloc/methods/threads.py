"""How many threads a query uses."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack
from typing import TypeVar

import cv2
import numba
from threadpoolctl import ThreadpoolController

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
        self._libraries: ThreadpoolController | None = None
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._libraries is None:
                self._libraries = ThreadpoolController().select(internal_api="openblas")
                # OpenCV alone does not read OMP_NUM_THREADS.
                if cv2.getNumThreads() > thread_count():
                    cv2.setNumThreads(thread_count())
            if self._users == 0:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()


serial_blas = _SerialBlas()
