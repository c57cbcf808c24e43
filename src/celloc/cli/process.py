"""Settings that hold for the whole process, which is why only the command line makes them."""

import atexit
import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def keep_numpy_on_one_thread() -> None:
    """Before NumPy is imported. Its products here are small, and its idle threads spin on cores that others need."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def collect_garbage_seldom() -> None:
    """PyTorch and Numba make objects by the hundred thousand as they load, and each full collection visits them all."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """Have glibc reuse blocks. Otherwise each image is mapped afresh; page faults take a quarter of the time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        # The largest are given back, or the holes that they leave would double the heap.
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        # One heap for all threads, so that each reuses what the others have freed.
        mallopt(_M_ARENA_MAX, 1)
