"""Long work in short slices, so that its caller can do other things between them, or give it up."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from celloc.methods.threads import on_threads, own_threads

Item = TypeVar("Item")
Result = TypeVar("Result")
Sliced = Generator[None, None, Result]
"""Each `next` does a fraction of a second of the work. The result comes with the `StopIteration`."""

_BATCHES_FOR_A_THREAD = 4


def finish(work: Sliced[Result]) -> Result:
    """Do all that is left."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value


def each_of(function: Callable[[Item], Result], items: Sequence[Item], batch: int = 1) -> Sliced[list[Result]]:
    """The function of each item, on all threads, which take `batch` items at a time. None runs between the slices."""
    threads = own_threads()
    batches = [items[first : first + batch] for first in range(0, len(items), batch)]
    in_a_slice = threads * _BATCHES_FOR_A_THREAD
    results: list[Result] = []

    def of_a_batch(some: Sequence[Item]) -> list[Result]:
        return on_threads(threads // len(batches), lambda: list(map(function, some)))

    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(batches), in_a_slice):
            for done in pool.map(of_a_batch, batches[first : first + in_a_slice]):
                results += done
            yield
    return results
