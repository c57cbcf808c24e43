"""The device that a method runs on."""

import torch

from celloc.errors import InputError


def checked_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} is not available here. Use 'cpu', or 'cuda' with a GPU.") from error
    return device
