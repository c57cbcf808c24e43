"""The progress bar of all long work."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(
    items: Iterable[Any] | None, description: str, total: int | None = None, unit: str = "step", initial: int = 0
) -> "tqdm[Any]":
    """A bar on stderr that clears itself, and is silent in a pipe. Iterate over it, or `update` it inside `with`."""
    return tqdm(items, description, total, leave=False, disable=None, unit=unit, dynamic_ncols=True, initial=initial)
