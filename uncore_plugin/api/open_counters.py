"""One set of open counters behind `Counters`, and the account of each series."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from uncore_plugin._native.switched_totals import SwitchedTotals
from uncore_plugin.api.reading import Count, Reading, count_of
from uncore_plugin.api.setup import Setup
from uncore_plugin.record.counters.tasks import TaskCounters
from uncore_plugin.record.job.confinement import Confinement
from uncore_plugin.record.producers.counters import CounterProducer
from uncore_plugin.record.recording import Recording


class _Span(NamedTuple):
    total: int = 0
    elapsed: int = 0
    frozen: int = 0


@dataclass
class _Account:
    started: bool = False
    elapsed: int = 0
    frozen: int = 0
    sampled: _Span | None = field(default_factory=_Span)
    """Where the last sample ended. None if it had no value."""


class OpenCounters:
    """Series are addressed by their index in `members`."""

    def __init__(self, setup: Setup, thread_id: int, thread_name: str) -> None:
        self.setup, self._thread_name = setup, thread_name
        everything = (*setup.members, *setup.thread_members)
        sources = [index for index, member in enumerate(everything) if not member.role]
        self.members = [everything[index] for index in sources]
        self._clocks = [setup.frozen_index(member) for member in self.members]
        self._accounts = [_Account() for _ in sources]
        shared = CounterProducer(setup.plan)
        self._recording = Recording(setup.plan, [shared]) if setup.members else None
        self._own = None
        self._confinement = Confinement(setup.plan, os.environ) if setup.members else None
        """Asked at the first reading, when the program's threads are there, and then dropped."""
        with ExitStack() as cleanup:
            if self._recording:
                self._recording.start()
                cleanup.callback(self._recording.stop)
            if setup.thread_lane:
                self._own = TaskCounters(setup.plan.machine, setup.thread_lane, thread_id)
                cleanup.callback(self._own.close)
                self._own.set_counting(True)
            self.close = cleanup.pop_all().close
        self.totals = SwitchedTotals(
            shared.read_into if self._recording else None,
            len(setup.members),
            self._own.native if self._own else None,
            sources,
            [float(member.scale) for member in self.members],
        )
        self._settled = time.monotonic_ns()
        self._frozen = [0] * len(sources)

    def settle(self) -> None:
        """Brings all totals and times up to now."""
        now = time.monotonic_ns()  # first, since getting the GIL back after the read can take milliseconds
        self.totals.update()
        frozen = [0 if clock is None else self.totals.raw_total(clock) for clock in self._clocks]
        for index, account in enumerate(self._accounts):
            if self.totals.running[index]:
                account.elapsed += now - self._settled
                account.frozen += frozen[index] - self._frozen[index]
        self._settled, self._frozen = now, frozen

    def take_over(self, earlier: OpenCounters) -> None:
        """The series that both have go on from where `earlier` was last settled."""
        self.settle()
        places = {member.otf2_name: index for index, member in enumerate(earlier.members)}
        for index, member in enumerate(self.members):
            if (place := places.get(member.otf2_name)) is not None:
                self._accounts[index] = earlier._accounts[place]
                self.totals.values[index] = earlier.totals.values[place]
                self.totals.running[index] = earlier.totals.running[place]
                self.totals.known[index] = earlier.totals.has_value(place)

    def start(self, index: int) -> None:
        self.totals.running[index] = True
        if not self._accounts[index].started:
            self._accounts[index].started = self.totals.known[index] = True

    def stop(self, index: int) -> None:
        self.totals.known[index] = self.totals.has_value(index)
        self.totals.running[index] = False

    def reset(self, index: int) -> None:
        self._accounts[index] = _Account(self._accounts[index].started)
        self.totals.values[index], self.totals.known[index] = 0, self._accounts[index].started

    def reading(self, indices: Iterable[int], since_sample: bool) -> Reading:
        counts: list[Count] = []
        spans: dict[str, int] = {}
        for index in indices:
            member, account, has_value = self.members[index], self._accounts[index], self.totals.has_value(index)
            now = _Span(self.totals.values[index], account.elapsed, account.frozen)
            before = account.sampled if since_sample else _Span()
            if since_sample:
                account.sampled = now if has_value or not account.started else None
            total, elapsed, frozen = (end - start for end, start in zip(now, before or now, strict=True))
            thread = self._thread_name if member.package is None else ""
            counts.append(count_of(member, total if has_value and before else None, max(elapsed - frozen, 0), thread))
            spans[member.name] = elapsed
        mismatched = [
            metric.name
            for metric in self.setup.plan.derived
            if len({spans.get(name) for name in metric.inputs.values()}) > 1
        ]
        return self.setup.reading(counts, mismatched)

    def warnings(self) -> list[str]:
        found = list(self._recording.status().warnings) if self._recording else []
        if confinement := self._confinement:
            self._confinement = None
            found += confinement.warnings()
        times = zip(self.setup.thread_members, self._own.times() if self._own else (), strict=True)
        if shared := [member.name for member, (enabled, running) in times if running < enabled]:
            found.append(f"{', '.join(shared)} had to take turns on the core's counters, so these are estimates.")
        return [warning for warning in found if warning not in self.setup.plan.notes]
