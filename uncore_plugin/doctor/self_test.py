"""`doctor --self-test`: move a known number of bytes, and compare the uncore's and the cores' counts with it."""

from __future__ import annotations

import re
import time
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from uncore_plugin._errors import UncoreError
from uncore_plugin._units import quantity
from uncore_plugin.doctor.thread_counts import counting, sampled_by_default
from uncore_plugin.machine.limits import MEMORY_SERIES, THREAD_READS, THREAD_WRITES
from uncore_plugin.machine.machine import Machine
from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.producers.counters import CounterProducer
from uncore_plugin.record.recording import Recording
from uncore_plugin.trace.format.chunks import ABSENT

LOWEST, HIGHEST = 0.85, 1.25
"""The counted share that passes. The cache keeps a little of the buffer; prefetching and page walks add a little."""

Totals = Callable[[], dict[str, float]]
"""Gives the bytes of each series so far, over all packages."""

_SECONDS = 1.0
_SMALLEST_BUFFER = 256 << 20
_TIMES_THE_CACHE = 10


@dataclass(frozen=True)
class Comparison:
    series: str
    moved: int
    counted: float
    background: float
    """What the machine would have moved anyway in that time, going by an idle stretch."""

    @property
    def ratio(self) -> float:
        return (self.counted - self.background) / self.moved

    @property
    def quiet(self) -> bool:
        """Amid more traffic than this, a change in it could make wrong counters look right."""
        return self.background < self.moved / 2

    @property
    def passed(self) -> bool:
        return self.quiet and LOWEST <= self.ratio <= HIGHEST

    def __str__(self) -> str:
        counted, background = quantity(self.counted, "B"), quantity(self.background, "B")
        return (
            f"{self.series}: moved {quantity(self.moved, 'B')}, counted {counted} less {background} of background: "
            f"{f'{self.ratio:.1%}' if self.quiet else 'too much background to tell'}"
        )


def run_self_test(machine: Machine, backend: str) -> None:
    """The cores' own events decide the result only where there is no uncore. Beside one, their ratio is fitted."""
    size = buffer_size(machine.root)
    with ExitStack() as cleanup:
        sources, lacking = [], {}
        for what, open_source in (("uncore", partial(_open_uncore, backend=backend)), ("cores", _open_threads)):
            try:
                sources.append(open_source(machine, cleanup))
            except UncoreError as error:
                if what == "uncore" and backend != "auto":
                    raise
                lacking[what] = error
        if not sources:
            raise UncoreError(f"{lacking['uncore']}\nNor do the cores count their reads: {lacking['cores']}.")
        comparisons = compare(lambda: {name: total for source in sources for name, total in source().items()}, size)
    decisive = [each for each in comparisons if each.series in MEMORY_SERIES] or comparisons
    for each in comparisons:
        _print("ok" if each.passed else "problem" if each in decisive else "note", str(each))
    for text in _ratios_to_uncore(comparisons):
        _print("note", text)
    for what, cause in lacking.items():
        _print("note", f"Not tested: the {what}: {str(cause).splitlines()[0]}")
    if not all(comparison.passed for comparison in decisive):
        advice = "for hidden memory channels in `uncore-trace list boxes`"
        advice = "at what these events leave out, in `uncore-trace doctor`" if "uncore" in lacking else advice
        raise UncoreError(
            f"the self-test failed: the counters should show {LOWEST:.0%} to {HIGHEST:.0%} of the bytes moved.\n"
            f"Repeat it on an idle machine. If it still counts too little, look {advice}."
        )


def _print(verdict: str, text: str) -> None:
    print(f"{verdict:<8}{'self-test':<13}{text}", flush=True)


def _open_uncore(machine: Machine, cleanup: ExitStack, backend: str) -> Totals:
    plan = make_plan(Request(metrics=("memory",), backend=backend, interval_ns=10**8), machine)
    counters = CounterProducer(plan)
    recording = Recording(plan, [counters])
    recording.start()
    cleanup.callback(recording.stop)
    return lambda: _totals(counters)


def _open_threads(machine: Machine, cleanup: ExitStack) -> Totals:
    return cleanup.enter_context(counting(sampled_by_default(machine), machine))


def _ratios_to_uncore(comparisons: list[Comparison]) -> Iterator[str]:
    """The reads of both were counted in one run, and so were the writes."""
    by_name = {each.series: each for each in comparisons}
    for own, whole in (
        (THREAD_READS, MEMORY_SERIES[0]),
        (THREAD_READS, MEMORY_SERIES[2]),
        (THREAD_WRITES, MEMORY_SERIES[1]),
    ):
        if own in by_name and whole in by_name and by_name[whole].quiet and by_name[whole].ratio > 0:
            yield f"{own} is {by_name[own].ratio / by_name[whole].ratio:.1%} of {whole}"


def buffer_size(root: Path) -> int:
    """Large enough that nearly every line has left the cache when it is touched again."""
    sizes = (read_optional(path) or "" for path in root.glob("sys/devices/system/cpu/cpu*/cache/index[23]/size"))
    cache = max((int(size[:-1]) << 10 for size in sizes if re.fullmatch(r"\d+K", size)), default=0)
    size = max(_SMALLEST_BUFFER, _TIMES_THE_CACHE * cache)
    available = re.search(r"MemAvailable: *(\d+)", read_optional(root / "proc/meminfo") or "")
    if available and size > int(available[1]) << 10 >> 1:
        raise UncoreError(f"cannot run the self-test: it needs {quantity(2 * size, 'B')} of free memory.")
    return size


def compare(totals: Totals, size: int) -> list[Comparison]:
    buffer = np.ones(size // 8, np.uint64)
    idle, idle_seconds, _ = _measure(totals, lambda: time.sleep(_SECONDS / 4))
    work: dict[tuple[str, ...], Callable[[], object]] = {
        (MEMORY_SERIES[0], MEMORY_SERIES[2], THREAD_READS): buffer.sum,
        (MEMORY_SERIES[1], THREAD_WRITES): lambda: buffer.fill(
            2
        ),  # may read each line too, so only writes are compared
    }
    comparisons = []
    for names, step in work.items():
        if compared := [name for name in names if name in idle]:
            counted, seconds, passes = _measure(totals, step)
            comparisons += [
                Comparison(name, passes * size, counted[name], idle[name] * seconds / idle_seconds) for name in compared
            ]
    return comparisons


def _measure(totals: Totals, step: Callable[[], object]) -> tuple[dict[str, float], float, int]:
    before, start, passes = totals(), time.monotonic(), 0
    while not passes or time.monotonic() - start < _SECONDS:
        step()
        passes += 1
    after = totals()
    return {name: after[name] - before[name] for name in after}, time.monotonic() - start, passes


def _totals(counters: CounterProducer) -> dict[str, float]:
    members = counters.members
    raw = array("Q", [0]) * len(members)
    counters.read_into(raw)
    totals: dict[str, float] = defaultdict(float)
    for member, count in zip(members, raw, strict=True):
        if count == ABSENT:
            raise UncoreError(f"the self-test failed: {member.otf2_name} cannot be read.")
        totals[member.name] += float(count * member.scale)
    return totals
