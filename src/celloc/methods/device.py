"""The device and the threads that a method runs on."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from celloc.errors import InputError

First = TypeVar("First")
Second = TypeVar("Second")


def checked_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} is not available here. Use 'cpu', or 'cuda' with a GPU.") from error
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Natively: emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def at_once(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """Run two jobs, each on half of PyTorch's threads: that keeps the cores busy while one is in a serial loop."""
    threads = torch.get_num_threads()
    if threads == 1:
        return first(), second()
    torch.set_num_threads(threads // 2)
    try:
        with ThreadPoolExecutor(1) as pool:
            other = pool.submit(second)
            return first(), other.result()
    finally:
        torch.set_num_threads(threads)
