"""Ranks or threads that wait for others, from the time that each is busy and waits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uncore_plugin._units import percent, quantity
from uncore_plugin._words import listing
from uncore_plugin.analysis.evidence.arrays import sums_by
from uncore_plugin.analysis.evidence.labels import Labels
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.evidence.threads import Thread
from uncore_plugin.analysis.profile.activities import FIRST_WAIT, ThreadTimes
from uncore_plugin.analysis.profile.filters import rank_number
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.records import ACTIVITIES, MPI, THREAD_WAIT, Finding
from uncore_plugin.symbols.runtimes import pattern

_UNEVEN = 0.15
"""A finding needs this share of the time to be lost in waiting for the busiest."""
_MUCH_WAITING = 0.25
"""Or this share in waiting at all."""
_FEWEST_SAMPLES = 100
"""Of the busiest. With fewer, chance can make equals differ by as much."""
_NEARLY_AS_BUSY, _HARDLY_BUSY = 0.9, 0.02
"""Of the busiest one's time. A thread with less than the second only starts the others, unless it is of their team."""
_BESIDE_OTHERS = 0.2
"""Of its own time. Nor does one work with them that has less than this while the busiest lives."""
_MOST_NAMED = 4


class Workload(NamedTuple):
    """One rank's or thread's, with regard to one kind of waiting. Plain data, which can go to another process."""

    name: str
    busy_s: float
    waiting_s: float
    asleep_s: float
    """Off the CPU, as far as that can be told from time in the kernel."""
    busy_in: str = ""
    waits_in: str = ""
    waits_at: str = ""
    """The own function with most of the busy time, and the own function and line with most of the waiting."""


def _thread_name(thread: Thread) -> str:
    name = thread.label.partition(": ")[2] or thread.label
    return f"the thread {name}" + f" of {thread.process}" * (rank_number(thread.process) is not None)


class Workloads:
    """Those of one host."""

    def __init__(self, rows: Rows, own: tuple[str, ...], times: ThreadTimes) -> None:
        self._rows, self._times = rows, times
        self._activity, self._seconds = times.activity, times.row_seconds.copy()
        if rows.sampled:
            frames = rows.frames.own(own)
            self._function, self._line = (
                Labels(rows.of_frames(each.codes), each.names) for each in (frames.function, frames.line)
            )
        else:
            self._function = self._line = Labels(rows.region_of_call, rows.region_names)
        starting = [
            code for code, name in enumerate(self._function.names) if pattern("start", "functions").fullmatch(name)
        ]
        self._seconds[np.isin(self._function.codes, starting)] = 0
        order = np.argsort(rows.thread, kind="stable")
        self._rows_of = np.split(order, np.searchsorted(rows.thread[order], np.arange(1, len(rows.threads))))
        self._processes: dict[str, list[int]] = defaultdict(list)
        for number in np.flatnonzero(times.works).tolist():
            self._processes[rows.threads[number].process].append(number)

    @property
    def wait_notably(self) -> bool:
        return bool(self._seconds @ (self._activity >= FIRST_WAIT) > _UNEVEN / 2 * self._seconds.sum())

    def _of_thread(self, number: int, name: str, activity: str) -> Workload:
        """To the threads of a process, its time in MPI is work that they wait for."""
        own = self._rows_of[number]
        seconds, doing = self._seconds[own], self._activity[own]
        waiting = seconds * (doing == ACTIVITIES.index(activity))
        busy = seconds * (doing < FIRST_WAIT) if activity == MPI else seconds - waiting

        def most(labels: Labels, amounts: Floats) -> str:
            return (
                labels.names[int(sums_by(labels.codes[own], amounts, len(labels.names)).argmax())]
                if amounts.any()
                else ""
            )

        is_unsure = number in self._rows.sampling and self._rows.sampling[number].user_only and not waiting.any()
        asleep_s = 0.0 if is_unsure else float(self._times.off_cpu_s[number])
        places = most(self._function, busy), most(self._function, waiting), most(self._line, waiting)
        return Workload(name, float(busy.sum()), float(waiting.sum()), asleep_s, *places)

    def ranks(self) -> Iterator[Workload]:
        """A rank is as busy as its busiest thread, and waits as long as the thread that is longest in MPI."""
        for process, numbers in self._processes.items():
            if rank_number(process) is not None:
                threads = [self._of_thread(number, process, MPI) for number in numbers]
                busiest, waiter = (
                    max(threads, key=lambda each: each.busy_s),
                    max(threads, key=lambda each: each.waiting_s),
                )
                yield waiter._replace(
                    busy_s=busiest.busy_s, busy_in=busiest.busy_in, asleep_s=waiter.asleep_s * bool(waiter.waiting_s)
                )

    def teams(self) -> Iterator[list[Workload]]:
        """The threads of each process that has several."""
        for numbers in (each for each in self._processes.values() if len(each) > 1):
            threads = [
                self._of_thread(number, _thread_name(self._rows.threads[number]), THREAD_WAIT) for number in numbers
            ]
            least_s = _HARDLY_BUSY * max(each.busy_s for each in threads)
            busiest = numbers[int(np.argmax([each.busy_s for each in threads]))]
            yield [
                each
                for each, number in zip(threads, numbers, strict=True)
                if self._times.in_team[number] or (each.busy_s > least_s and self._works_beside(number, busiest))
            ]

    def _works_beside(self, number: int, other: int) -> bool:
        """False for a thread that prepares the data, starts the others and joins them."""
        own, others = (self._rows.sampled.get(each) for each in (number, other))
        if not own or not others:
            return True
        seconds = own.seconds * (own.row >= 0)
        is_beside = (own.time + own.seconds > others.time[0]) & (own.time < others.time[-1])
        return bool(seconds @ is_beside >= _BESIDE_OTHERS * seconds.sum())


def waited_for(workloads: Sequence[Workload]) -> list[str]:
    """The busiest ones, if the others lose much time by them."""
    most_s = max((each.busy_s for each in workloads), default=0.0)
    busiest = sorted(
        (each for each in workloads if each.busy_s >= _NEARLY_AS_BUSY * most_s), key=lambda each: -each.busy_s
    )
    return [each.name for each in busiest] if most_s and _lost_share(workloads) >= _UNEVEN else []


def _lost_share(workloads: Sequence[Workload]) -> float:
    """One that has less to do, and simply ends, does not wait."""
    most_s = max(each.busy_s for each in workloads)
    lost_s = sum(min(most_s - each.busy_s, each.waiting_s + each.asleep_s) for each in workloads)
    return lost_s / (lost_s + sum(each.busy_s for each in workloads))


def imbalance(workloads: Sequence[Workload], kind: str, period_s: float) -> Finding | None:
    """`kind` is `rank` or `thread`."""
    if len(workloads) < 2 or max(each.busy_s for each in workloads) < _FEWEST_SAMPLES * period_s:
        return None
    places = defaultdict[tuple[str, str], float](float)
    for each in workloads:
        places[each.waits_in, each.waits_at] += each.waiting_s
    (function, line), waiting_s = max(places, key=places.__getitem__), sum(places.values())
    where = f" in {line}" if function else ", off the CPU,"
    subject, view = f"{kind.capitalize()}s", f"`report --by {kind},own-function`"
    if names := waited_for(workloads):
        busiest, others = (
            max(workloads, key=lambda each: each.busy_s),
            [each for each in workloads if each.name not in names],
        )
        who, others_s = "That one" if len(names) == 1 else "The busiest", np.mean([each.busy_s for each in others])
        text = (
            f"{subject} wait{where} for {listing(names, _MOST_NAMED)}, which costs "
            f"{percent(_lost_share(workloads))} of their time. {who} works for {quantity(busiest.busy_s, 's')}, "
            f"mostly in {busiest.busy_in}, and the others for {quantity(float(others_s), 's')} on average. "
            f"Spread the work more evenly; {view} shows who does what."
        )
        return Finding("waiting", function or None, text)
    share = waiting_s / (waiting_s + sum(each.busy_s for each in workloads))
    if share < _MUCH_WAITING:
        return None
    cause = "the communication itself is slow" if kind == "rank" else "they contend for a lock or synchronise too often"
    text = (
        f"{subject} wait{where} for {percent(share)} of their time, although they have similar work in all. "
        f"Either the busiest changes from step to step, or {cause}; {view} shows more."
    )
    return Finding("waiting", function, text)


def thread_imbalance(workloads: Workloads, period_s: float) -> Iterator[Finding]:
    """That of the process that loses the most."""
    teams = sorted(
        (each for each in workloads.teams() if any(one.busy_s for one in each)), key=lambda each: -_lost_share(each)
    )
    if finding := next(filter(None, (imbalance(each, "thread", period_s) for each in teams)), None):
        yield finding


def with_rank_imbalance(findings: list[Finding], ranks: Sequence[Workload], period_s: float | None) -> list[Finding]:
    """`ranks` are those of all hosts. Without samples, `period_s` is None and a region's finding names them."""
    if period_s is None:
        names = waited_for(ranks)
        more = f" The others wait for {listing(names, _MOST_NAMED)}." * bool(names)
        return [replace(each, text=each.text + more) if each.kind == "waiting" else each for each in findings]
    if not (found := imbalance(ranks, "rank", period_s)):
        return findings
    waits = {each.waits_in for each in ranks}
    return [found, *(each for each in findings if each.kind != "waiting" or each.region not in waits)]
