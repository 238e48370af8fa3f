"""The times of a grouping's rows. Ranks and threads have busy and waiting time apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from uncore_plugin.analysis.profile.activities import asleep_in_waits, thread_times
from uncore_plugin.analysis.profile.dimensions import Source
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.profile.presence import Presence
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.query import ACTIVITY, OWN_FUNCTION, OWN_LINE
from uncore_plugin.analysis.summary.records import OFF_CPU, RegionTime
from uncore_plugin.analysis.summary.summary import KEY_SEPARATOR

_OF_WHOLE_THREADS = {"rank", "thread", ACTIVITY}


def times_of(grouping: Grouping, everyone: Presence, libraries: Mapping[int, str]) -> Iterator[RegionTime]:
    """`libraries` go by group."""
    host, of_threads = grouping.rows.threads[0].locations[0].host, _by_threads(grouping)
    knows_off_cpu = bool(grouping.rows.sampled) and not grouping.selection.is_within
    has_waits = {OWN_FUNCTION, OWN_LINE} & set(grouping.by)
    asleep_s = grouping.exclusive(asleep_in_waits(grouping.rows, grouping.selection.own)) if has_waits else None
    for group in np.flatnonzero(everyone.entered[:-1]).tolist():
        figures = everyone.exclusive_s, everyone.inclusive_s, everyone.active_s
        exclusive_s, inclusive_s, active_s = (max(0.0, float(each[group])) for each in figures)
        name, calls, keys = grouping.names[group], int(everyone.calls[group]), grouping.keys[group]
        time = RegionTime(name, host, calls, exclusive_s, inclusive_s, active_s, keys, libraries.get(group))
        if grouping.sources == {Source.THREAD}:
            busy_s, waiting_s, off_cpu_s = of_threads[tuple(keys.values())].tolist()
            time = replace(time, busy_s=busy_s, waiting_s=waiting_s, off_cpu_s=off_cpu_s if knows_off_cpu else None)
        elif asleep_s is not None and asleep_s[group]:
            time = replace(time, off_cpu_s=float(asleep_s[group]))
        yield time
    for labels, (_, _, off_cpu_s) in of_threads.items() if ACTIVITY in grouping.by and knows_off_cpu else ():
        if seconds := float(off_cpu_s):
            keys = dict(zip(grouping.by, labels, strict=True))
            yield RegionTime(KEY_SEPARATOR.join(map(str, labels)), host, 0, seconds, seconds, seconds, keys)


def _by_threads(grouping: Grouping) -> dict[tuple[str | None, ...], Floats]:
    """Busy, waiting and off the CPU. The keys are labels, with OFF_CPU for an activity."""
    sums: dict[tuple[str | None, ...], Floats] = defaultdict(lambda: np.zeros(3))
    if _OF_WHOLE_THREADS.issuperset(grouping.by):
        rows, selection = grouping.rows, grouping.selection
        times = thread_times(rows, selection.own, selection.rows)
        figures = np.column_stack([times.busy_s, times.waiting_s, times.off_cpu_s])
        for thread, own, is_chosen in zip(rows.threads, figures, selection.threads, strict=True):
            labels = {"rank": thread.process, "thread": thread.label, ACTIVITY: OFF_CPU}
            sums[tuple(labels[key] for key in grouping.by)] += own * is_chosen
    return sums
