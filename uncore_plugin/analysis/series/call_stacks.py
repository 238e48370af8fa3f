"""A trace's call-stack samples. Some were taken by time, and others at every so many events of their thread."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.series.data_objects import DataObjects
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.trace.format.objects import NO_SERIES
from uncore_plugin.trace.format.sources import SourceFile
from uncore_plugin.trace.read.contexts import Context, Generator, Sampling
from uncore_plugin.trace.read.definitions import Location

_STEADY = 4
"""Samples by count can stand for time if eight in ten of their gaps lie within this factor, as those of cycles do."""


@dataclass(frozen=True, eq=False)
class CallStacks:
    threads: Mapping[Location, NDArray[np.void]] = field(default_factory=dict)
    """Each thread's `STACK_SAMPLE`s, of all generators."""
    contexts: Mapping[int, Context] = field(default_factory=dict)
    generators: Mapping[int, Generator] = field(default_factory=dict)
    """One that is not defined is taken to go by time."""
    sampling: Mapping[Location, Sampling] = field(default_factory=dict)
    sources: Mapping[str, SourceFile] = field(default_factory=dict)
    tick_s: float = 0.0
    """The resolution of the trace's clock."""
    objects: DataObjects | None = None

    def of(self, threads: Mapping[Location, NDArray[np.void]]) -> CallStacks:
        """With those threads, and only the contexts that they are in."""
        used: set[int] = set()
        objects = self.objects and self.objects.of(threads)
        innermost = [number for samples in threads.values() for number in np.unique(samples["context"]).tolist()]
        for number in (*innermost, *(each.site for each in (objects.contexts.values() if objects else ()))):
            while number is not None and number not in used:
                used.add(number)
                number = self.contexts[number].parent
        return replace(
            self, threads=threads, objects=objects, contexts={number: self.contexts[number] for number in sorted(used)}
        )

    @cached_property
    def events(self) -> Mapping[str, list[int]]:
        """The generators that go by count, by their event's name. One event may have several periods."""
        found = defaultdict(list)
        for number, generator in self.generators.items():
            if generator.by_count and generator.name not in NO_SERIES:
                found[generator.name].append(number)
        return dict(found)

    def of_event(self, name: str, samples: NDArray[np.void]) -> tuple[NDArray[np.bool_], Floats]:
        """Which of a thread's samples are those of an event, and how many events each of these stands for."""
        numbers = np.sort(self.events[name])
        chosen = np.isin(samples["generator"], numbers)
        periods = np.array([self.generators[number].period or 1.0 for number in numbers.tolist()])
        return chosen, periods[np.searchsorted(numbers, samples["generator"][chosen])]

    @cached_property
    def _by_count(self) -> list[int]:
        return [number for number, generator in self.generators.items() if generator.by_count]

    @cached_property
    def has_clock(self) -> bool:
        """Whether anything was sampled by time, even if that gave no sample."""
        return len(self._by_count) < len(self.generators) or any(
            not np.isin(samples["generator"], self._by_count).all() for samples in self.threads.values()
        )

    @cached_property
    def stand_in(self) -> str | None:
        """Without a clock, the event whose samples come at so steady a pace that they can stand for time."""
        for name, numbers in () if self.has_clock else self.events.items():
            gaps = self._gaps(np.isin(each["generator"], numbers) for each in self.threads.values())
            if len(gaps) and np.quantile(gaps, 0.9) < _STEADY * np.quantile(gaps, 0.1):
                return name
        return None

    def _gaps(self, chosen: Iterator[NDArray[np.bool_] | slice]) -> Floats:
        pairs = zip(self.threads.values(), chosen, strict=True)
        gaps: Floats = np.concatenate([[], *(np.diff(samples["time"][own]) for samples, own in pairs)])
        return gaps[gaps > 0]

    def by_time(self, samples: NDArray[np.void]) -> NDArray[np.bool_] | slice:
        """Which of a thread's samples stand for its time."""
        if self.stand_in is not None:
            return np.isin(samples["generator"], self.events[self.stand_in])
        return ~np.isin(samples["generator"], self._by_count) if self._by_count else slice(None)

    @cached_property
    def period_s(self) -> float:
        """The CPU time that a sample by time stands for. Where the trace does not say, it is their median gap."""
        used = max([np.empty(0), *(each["generator"][self.by_time(each)] for each in self.threads.values())], key=len)
        clock = self.generators.get(int(used[0])) if len(used) else None
        if clock and not clock.by_count and clock.period:
            return clock.period
        gaps = self._gaps(map(self.by_time, self.threads.values()))
        return float(np.median(gaps)) if len(gaps) else self.tick_s

    @property
    def notes(self) -> list[str]:
        if self.has_clock or not self.events:
            return []
        if self.stand_in is None:
            return ["The call stacks were sampled by count only, so the trace does not say how long any function ran."]
        return [
            f"The call stacks were sampled on {self.stand_in} and not by time. The functions' times are estimated from "
            "the usual gap between those samples."
        ]
