"""The device that a method runs on."""

import ctypes
import platform

import torch

from celloc.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def checked_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} is not available here. Use 'cpu', or 'cuda' with a GPU.") from error
    return device


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. Otherwise each image is mapped afresh; page faults take a quarter of the time.

    This holds for the whole process, so only the command line calls it.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)
