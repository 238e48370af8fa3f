"""A queue to a thread that writes, so that a slow reader or terminal never holds up a recording."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Handover(Generic[Item]):
    """Beyond `capacity`, in the sizes that `put` is given, the oldest items are dropped. The latest always stays."""

    def __init__(self, capacity: int = 0) -> None:
        self._capacity = capacity
        self._items: deque[tuple[Item, int]] = deque()
        self._size = 0
        self._closed = False
        self._changed = threading.Condition()

    def put(self, item: Item, size: int = 1) -> int:
        """Never waits. Returns how many items were dropped for this one."""
        dropped = 0
        with self._changed:
            self._size += size
            while self._items and self._size > self._capacity:
                self._size -= self._items.popleft()[1]
                dropped += 1
            self._items.append((item, size))
            self._changed.notify()
        return dropped

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def __iter__(self) -> Iterator[Item]:
        """Waits for each item, and ends when the queue is closed and empty."""
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closed)
                if not self._items:
                    return
                item, size = self._items.popleft()
                self._size -= size
            yield item
