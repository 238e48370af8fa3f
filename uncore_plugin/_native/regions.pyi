from collections.abc import Callable
from typing import Any, TypeVar

from uncore_plugin._native.thread_log import LogSupply, ThreadLog

_Function = TypeVar("_Function", bound=Callable[..., Any])

class Region:
    """A context manager and a decorator."""

    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...
    def __call__(self, function: _Function) -> _Function: ...

class Library:
    def __init__(self, path: bytes, decorate: Callable[[Region, Any], Any], by_name: bool) -> None:
        """With `by_name`, a library of that name which is loaded already is taken instead."""

    @property
    def reaches_sessions(self) -> bool:
        """False for another release's, which cannot be observed."""

    def region(self, name: str) -> Region: ...
    def add_work(self, region: Region, amount: float, unit: bytes, model_bytes: float) -> None: ...
    def name_memory(self, address: int, size: int, name: bytes) -> None: ...
    def set_paused(self, paused: bool) -> None: ...

class Recorder:
    @property
    def active(self) -> bool:
        """It is between `start` and `stop`. Otherwise regions do nothing."""

    @property
    def supply(self) -> LogSupply: ...
    @property
    def without_log(self) -> int:
        """Markers that were lost because too many new threads called them at once."""

    @property
    def bad_handles(self) -> int: ...
    @property
    def bad_work(self) -> int: ...
    def __init__(
        self,
        supply: LogSupply,
        check: Callable[[object], tuple[str, int]],
        attach: Callable[[], ThreadLog | None],
        decorate: Callable[[Region, Any], Any],
    ) -> None:
        """`check` sees each new name and gives its number, and `attach` gives the calling thread's log."""

    def start(self) -> None:
        """Raises OverflowError if too many run already."""

    def stop(self) -> None: ...
    def log_of(self, thread: int) -> ThreadLog: ...
    def adopt(self) -> list[ThreadLog]:
        """The logs that threads have got since the last call."""

    def forget(self, log: ThreadLog) -> None:
        """Its thread has ended, and another may get its id."""

    def region(self, name: str) -> Region: ...

def marker_of(key: int) -> tuple[str | None, str, str | None]:
    """A marker's name, its kind (`plain`, `kernel` or `work`) and its unit. None is a name beyond the limit."""

def is_own_thread(thread: int) -> bool: ...
