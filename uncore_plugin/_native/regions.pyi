from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from uncore_plugin._native.thread_counters import ThreadCounters

_Function = TypeVar("_Function", bound=Callable[..., Any])

class Region:
    """A context manager and a decorator."""

    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...
    def __call__(self, function: _Function) -> _Function: ...

class ThreadLog:
    """One thread's records. Any thread may call its methods."""

    counters: ThreadCounters | None
    @property
    def uncounted(self) -> int:
        """How many regions it entered without counters."""

    def entries_by_package(self) -> dict[int, int]:
        """How many regions it entered on each."""

    def leave_all(self) -> None: ...
    def store_counts(self) -> None: ...
    def store_pause(self, since: int) -> None:
        """Mark a pause that began at the monotonic time `since`, and ends now."""

    def take(self) -> bytes:
        """The records since the last call."""

class Recorder:
    active: bool
    """While it is false, regions do nothing."""
    @property
    def names(self) -> list[str]:
        """The regions, by number."""

    @property
    def dropped(self) -> int:
        """Visits left out because `most_bytes` were waiting to be taken."""

    @property
    def split(self) -> int:
        """Visits cut in two because a region around them ended first."""

    def __init__(
        self,
        most_bytes: int,
        package_of: dict[int, int],
        check: Callable[[object], str],
        attach: Callable[[], ThreadLog | None],
        list_logs: Callable[[], Iterable[ThreadLog]],
        decorate: Callable[[Region, Any], Any],
    ) -> None:
        """`package_of` is by CPU. `check` sees each new name, and `attach` gives the calling thread's log."""

    def new_log(self) -> ThreadLog: ...
    def region(self, name: str) -> Region: ...

def is_own_thread(thread: int) -> bool: ...
