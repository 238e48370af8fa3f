"""Sites that allocate the same memory again and again, and the time that its page faults take."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._units import percent, quantity
from uncore_plugin.analysis.evidence.arrays import Flags, sums_by
from uncore_plugin.analysis.profile.object_facts import ObjectFacts
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.records import Finding
from uncore_plugin.trace.format.objects import Access

_FEWEST_ROUNDS, _FEWEST_FAULTS = 4, 4
"""All allocations must add up to so many times the object's size, and each must have so many faults on average."""
_NOTABLE, _LEAST_S = 0.05, 0.02
"""The share of the threads' time, and the seconds, that the repeated faults must take."""
_USUAL_GAPS, _LONGEST_FAULT_S = 4, 0.001
"""A gap between two faults that is longer than so many median ones, or than this, holds something else too."""
_MOST_FINDINGS = 2


def reallocation(facts: ObjectFacts, sampled_s: float) -> Iterator[Finding]:
    """`sampled_s` is the CPU time of all threads."""
    allocated = sums_by(facts.allocated, facts.allocations["bytes"], len(facts.names))
    touches = facts.that_are(Access.FIRST_TOUCH)
    is_repeated = (allocated >= _FEWEST_ROUNDS * facts.size) & (facts.size > 0)
    is_repeated &= facts.total(touches, weighed=True) >= _FEWEST_FAULTS * facts.counts
    if not is_repeated.any():
        return
    faults, label = facts.accesses[touches], facts.accessed[touches]
    gaps, costs = _gaps(facts, faults), {}
    for number in np.flatnonzero(is_repeated).tolist():
        again = (label == number) & _after_first_release(facts, number, faults)
        costs[number] = _seconds(faults[again], *(each[again] for each in gaps)), faults["weight"][again].sum()
    is_user_only = any(each.user_only for each in facts.rows.sampling.values())
    whole_s = sampled_s + is_user_only * sum(seconds for seconds, _ in costs.values())
    for number, (seconds, events) in sorted(costs.items(), key=lambda each: -each[1][0])[:_MOST_FINDINGS]:
        if seconds >= max(_NOTABLE * whole_s, _LEAST_S):
            usual = int(np.bincount(facts.allocations["object"][facts.allocated == number]).argmax())
            where = " from ".join(facts.objects.own_lines(usual, facts.own)[:2])
            text = (
                f"The memory of {facts.names[number]} is allocated {facts.counts[number]:,} times"
                f"{where and f' ({where})'}, and faulted in anew in {facts.touching_line(number)}. "
                f"Those {round(events):,} page faults take about "
                f"{quantity(seconds, 's')}, or {percent(min(1, seconds / whole_s))} of the threads' time. Allocate it "
                "once, and use it again."
            )
            yield Finding("reallocation", facts.names[number], text)


def _after_first_release(facts: ObjectFacts, number: int, faults: NDArray[np.void]) -> Flags:
    own, first = facts.allocations[facts.allocated == number], np.full(len(facts.rows.threads), np.inf)
    np.minimum.at(first, own["process"], own["released"])
    later: Flags = faults["time"] > first[facts.objects.process_of_thread[faults["thread"]]]
    return later


def _gaps(facts: ObjectFacts, faults: NDArray[np.void]) -> tuple[Floats, Floats, Floats]:
    """From each sampled fault to its thread's next: the seconds, those sampled outside the kernel, and the faults."""
    seconds, in_user_mode = np.full(len(faults), np.inf), np.zeros(len(faults))
    for places in np.split(np.arange(len(faults)), np.flatnonzero(np.diff(faults["thread"])) + 1):
        times, sampled = faults["time"][places], facts.objects.user_times[int(faults["thread"][places[0]])]
        seconds[places[:-1]] = np.diff(times)
        in_user_mode[places[:-1]] = np.diff(np.searchsorted(sampled, times)) * facts.rows.period_s
    return seconds, in_user_mode, np.roll(faults["weight"], -1)


def _seconds(faults: NDArray[np.void], seconds: Floats, in_user_mode: Floats, events: Floats) -> float:
    """In a run of faults, what is not the program's own work is theirs. That needs no samples of the kernel."""
    each = seconds / events
    is_run = each <= min(_USUAL_GAPS * np.median(each), _LONGEST_FAULT_S) if len(each) else np.zeros(0, bool)
    per_fault = (seconds[is_run] - in_user_mode[is_run]).sum() / (events[is_run].sum() or 1)
    return max(0.0, float(per_fault * faults["weight"].sum()))
