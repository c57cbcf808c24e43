"""What a reader of events offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from celloc.events.packet import WINDOW_US, Events


class EventSource(ABC):
    """A recording whose events are read only when they are asked for."""

    size: tuple[int, int] | None = None
    """Width and height, where the recording states them."""

    @property
    @abstractmethod
    def span_us(self) -> tuple[int, int]:
        """The times of the first and the last event."""

    @abstractmethod
    def between(self, start_us: int, end_us: int) -> Events:
        """The events in [start, end), in order of time, with their `end_us` set."""

    def window(self, end_us: int) -> Events:
        """The 100 ms of events that a query at `end_us` uses."""
        return self.between(int(end_us) - WINDOW_US, int(end_us))

    def packets(self, start_us: int | None = None) -> Iterator[Events]:
        """All the events from `start_us` on, in order, a bounded number at a time."""
        first, last = self.span_us
        for start in range(first if start_us is None else max(first, start_us), last + 1, WINDOW_US):
            yield self.between(start, start + WINDOW_US)


class EventsInMemory(EventSource):
    def __init__(self, events: Events, size: tuple[int, int] | None = None) -> None:
        self._events = events.in_order()
        self.size = size

    @property
    def span_us(self) -> tuple[int, int]:
        return int(self._events.t_us[0]), int(self._events.t_us[-1])

    def between(self, start_us: int, end_us: int) -> Events:
        return self._events.between(start_us, end_us)
