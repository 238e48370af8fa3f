"""`Counters`: reading without a trace."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.api.open_counters import OpenCounters
from uncore_plugin.api.reading import Reading
from uncore_plugin.api.setup import Names, Setup, empty_setup, make_setup, names_of, request_of, tell
from uncore_plugin.events.select import select, split_events, split_metrics

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_NO_TICKS_NS = 3600 * 10**9
_states: weakref.WeakSet[_State] = weakref.WeakSet()


class _State:
    """What a fork changes."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.refusal = ""
        """Why the counters cannot be used any more."""
        _states.add(self)


def _leave_to_parent() -> None:
    for state in _states:
        state.lock = threading.RLock()
        state.refusal = "these counters belong to the parent process. Make new ones in the forked child."


os.register_at_fork(after_in_child=_leave_to_parent)


class Counters:
    """A set of events and metrics to start, stop, reset and read. docs/python.md is the reference.

    Where a method takes names, they are enabled events, metrics or their series, and none means all.
    """

    def __init__(
        self,
        *,
        events: Names | None = None,
        metrics: Names | None = None,
        backend: str = "auto",
        freeze: bool = False,
        simulate: str | None = None,
        event_dir: str | os.PathLike[str] | None = None,
        per_box: bool = False,
        system_wide: bool = False,
        force_counters: bool = False,
    ) -> None:
        """Opens the counters. They count from `start`; software and core events do so in the calling thread."""
        request = request_of(
            backend=backend,
            freeze=freeze,
            simulate=simulate,
            event_dir=event_dir,
            per_box=per_box,
            system_wide=system_wide,
            force_counters=force_counters,
        )
        self._blank = empty_setup(replace(request, interval_ns=_NO_TICKS_NS))
        self._thread = threading.get_native_id(), threading.current_thread().name
        self._events: dict[str, list[str]] = {}
        self._metrics: dict[str, list[str]] = {}
        """Like `_events`: the series of each."""
        self._state = _State()
        self._install(self._blank)
        tell(self._add(events, metrics))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Counters{', closed' if self._state.refusal else ''}: {', '.join(self.enabled)}>"

    def supported_events(self) -> list[str]:
        """The events that this machine has, in one spelling each."""
        from uncore_plugin.events.catalog import supported_events

        plan = self._blank.plan
        return supported_events(plan.machine, event_dir=plan.request.event_dir, direct=plan.request.direct)

    def supported_metrics(self) -> list[str]:
        from uncore_plugin.events.catalog import supported_metrics

        plan = self._blank.plan
        return supported_metrics(plan.machine, event_dir=plan.request.event_dir, direct=plan.request.direct)

    @property
    def enabled(self) -> tuple[str, ...]:
        """The events, then the metrics."""
        return (*self._events, *self._metrics)

    @property
    def labels(self) -> tuple[str, ...]:
        """The series, in the order in which `read_into` stores them."""
        return tuple(member.otf2_name for member in self._open.members)

    def enable(self, *, events: Names | None = None, metrics: Names | None = None) -> None:
        """Add to the set. The new series are stopped, and the others go on. If it fails, the set is unchanged."""
        tell(self._add(events, metrics))

    def disable(self, *names: str) -> None:
        """Take events and metrics out of the set, which frees their counters."""
        with self._state.lock:
            unwanted = {_match(name, self.enabled) for name in names} or set(self.enabled)
            self._change(
                {name: series for name, series in self._events.items() if name not in unwanted},
                {name: series for name, series in self._metrics.items() if name not in unwanted},
            )

    def start(self, *names: str) -> None:
        """Count on from the totals so far."""
        self._apply(OpenCounters.start, names)

    def stop(self, *names: str) -> None:
        self._apply(OpenCounters.stop, names)

    def reset(self, *names: str) -> None:
        """Set totals to zero. What is running runs on."""
        self._apply(OpenCounters.reset, names)

    def read(self, *names: str) -> Reading:
        """The totals."""
        with self._state.lock:
            reading = self._open.reading(self._settle(names), since_sample=False)
        tell(self._open.warnings())
        return reading

    def sample(self, *names: str) -> Reading:
        """The change in each series since it was last sampled or reset."""
        with self._state.lock:
            reading = self._open.reading(self._settle(names), since_sample=True)
        tell(self._open.warnings())
        return reading

    def read_into(self, out: NDArray[np.float64]) -> None:
        """Store the totals in the order of `labels`, with NaN for None. Nothing is allocated."""
        if self._state.refusal:
            raise UsageError(self._state.refusal)
        if not self._open.totals.read_into(out):
            raise UsageError(f"read_into takes a writable one-dimensional float64 array of length {len(self.labels)}.")

    def close(self) -> None:
        """Release the counters and restore the registers. A second call does nothing."""
        with self._state.lock:
            self._state.refusal = self._state.refusal or "these counters are closed. Make new ones."
            self._release()

    def _apply(self, action: Callable[[OpenCounters, int], None], names: tuple[str, ...]) -> None:
        with self._state.lock:
            for index in self._settle(names):
                action(self._open, index)

    def _settle(self, names: tuple[str, ...]) -> list[int]:
        """Brings the totals up to now, and returns the indices of the series that `names` stand for."""
        if self._state.refusal:
            raise UsageError(self._state.refusal)
        members = self._open.members
        if not members:
            raise UsageError("no event or metric is enabled. Name some, or call enable().")
        groups = {member.name: [member.name] for member in members} | self._events | self._metrics
        wanted = {series for name in names for series in groups[_match(name, tuple(groups))]}
        self._open.settle()
        return [index for index, member in enumerate(members) if not names or member.name in wanted]

    def _add(self, events: Names | None, metrics: Names | None) -> list[str]:
        """Returns the notes that are new."""
        new_events = {name: self._series_of((name,), ()) for name in split_events(names_of(events, "events"))}
        new_metrics = {name: self._series_of((), (name,)) for name in split_metrics(names_of(metrics, "metrics"))}
        with self._state.lock:
            told = self._open.setup.plan.notes
            self._change(self._events | new_events, self._metrics | new_metrics)
            return [note for note in self._open.setup.plan.notes if note not in told]

    def _series_of(self, events: tuple[str, ...], metrics: tuple[str, ...]) -> list[str]:
        plan = self._blank.plan
        selection = select(plan.machine, events, metrics, event_dir=plan.request.event_dir, direct=plan.request.direct)
        return [series.name for series in selection.series]

    def _change(self, events: dict[str, list[str]], metrics: dict[str, list[str]]) -> None:
        """The old counters go before the new ones come, as a box cannot be programmed twice."""
        if self._state.refusal:
            raise UsageError(self._state.refusal)
        if (events, metrics) == (self._events, self._metrics):
            return
        request = replace(self._blank.plan.request, events=tuple(events), metrics=tuple(metrics))
        setup, earlier = make_setup(request) if events or metrics else self._blank, self._open
        earlier.settle()
        self._release()
        try:
            self._install(setup)
        except UncoreError:
            self._state.refusal = "these counters are closed, as they could not be opened again. Make new ones."
            self._install(earlier.setup)
            self._state.refusal = ""
            raise
        else:
            self._events, self._metrics = events, metrics
        finally:
            self._open.take_over(earlier)

    def _install(self, setup: Setup) -> None:
        self._open = OpenCounters(setup, *self._thread)
        self._release = weakref.finalize(self, self._open.close)


def _match(name: str, choices: tuple[str, ...]) -> str:
    alike = [choice for choice in choices if choice.lower() == str(name).strip().lower()]
    if not alike:
        raise UsageError(f"{name!r:.80} is not enabled here. The choices: {', '.join(choices) or 'none'}.")
    return name if name in alike else alike[0]
