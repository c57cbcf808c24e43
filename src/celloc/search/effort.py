"""Long work in short slices, so that its caller can do other things between them, or give it up."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from celloc.methods.threads import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")
Sliced = Generator[None, None, Result]
"""Each `next` does a fraction of a second of the work. The result comes with the `StopIteration`."""

_ITEMS_FOR_A_THREAD = 4


def finish(work: Sliced[Result]) -> Result:
    """Do all that is left."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value


def each_of(function: Callable[[Item], Result], items: Sequence[Item]) -> Sliced[list[Result]]:
    """The function of each item, on all threads. None of them runs between the slices."""
    threads = thread_count()
    in_a_slice = threads * _ITEMS_FOR_A_THREAD
    results: list[Result] = []
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(items), in_a_slice):
            results += pool.map(function, items[first : first + in_a_slice])
            yield
    return results
