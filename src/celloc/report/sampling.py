"""Keeping the report's memory and time small in a run of any length."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

Item = TypeVar("Item")


class EvenSample(Generic[Item]):
    """At most `capacity` items, spread over a stream whose length is not known."""

    def __init__(self, capacity: int) -> None:
        self.items: list[Item] = []
        self._capacity, self._gap, self._passed = capacity, 1, 0

    def wants_next(self) -> bool:
        """Ask once for each item of the stream. It goes on wanting one until it is given one."""
        self._passed += 1
        return self._passed >= self._gap

    def keep(self, item: Item) -> None:
        self.items.append(item)
        self._passed = 0
        if len(self.items) > self._capacity:
            self.items, self._gap = self.items[::2], 2 * self._gap


class Allowance:
    """Side work may take a share of the time since this was made."""

    def __init__(self, share: float) -> None:
        self._share, self._spent_s, self._started = share, 0.0, time.perf_counter()

    def covers(self, seconds: float = 0.0) -> bool:
        return self._spent_s + seconds < self._share * (time.perf_counter() - self._started)

    @contextmanager
    def spending(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._spent_s += time.perf_counter() - started
