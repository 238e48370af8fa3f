"""Divides each thread's time into compute, I/O, MPI, waiting for threads, and off the CPU."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from uncore_plugin._native.call_paths import mark_descendants
from uncore_plugin.analysis.evidence.arrays import Flags, Indices, add_by, looked_up, sums_by
from uncore_plugin.analysis.evidence.own_frames import activity_of_region
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.records import ACTIVITIES, COMPUTE, MPI, OFF_CPU

FIRST_WAIT = ACTIVITIES.index(MPI)
_HARDLY_WORKING = 0.01
"""Of the time that the busiest thread has in own code."""


def activity_of_rows(rows: Rows, own: tuple[str, ...]) -> Indices:
    """Places in ACTIVITIES: by the samples, or else by the names of the marked regions."""
    if rows.sampled:
        return rows.of_frames(rows.frames.own(own).activity)
    of_region = np.array(list(map(activity_of_region, rows.region_names)), np.int32)
    activity = looked_up(of_region, rows.region_of_call)
    for number in np.unique(of_region[of_region != ACTIVITIES.index(COMPUTE)]).tolist():
        inside = activity == number
        mark_descendants(rows.parent, inside.view(np.uint8))
        activity[inside & (activity == ACTIVITIES.index(COMPUTE))] = number
    return activity


@dataclass(frozen=True, eq=False, kw_only=True)
class ThreadTimes:
    """The first two arrays go by row, and the others by thread."""

    activity: Indices
    row_seconds: Floats
    seconds: Floats
    """By thread and activity."""
    off_cpu_s: Floats
    """0 for a thread that does not work for the program, as it would sleep all its life."""
    works: Flags
    """Whether it runs the user's code, or is of an OpenMP team. A launcher's or a runtime's helper does not."""
    in_team: Flags

    @property
    def busy_s(self) -> Floats:
        busy: Floats = self.seconds[:, :FIRST_WAIT].sum(axis=1)
        return busy

    @property
    def waiting_s(self) -> Floats:
        waiting: Floats = self.seconds[:, FIRST_WAIT:].sum(axis=1)
        return waiting

    def totals(self) -> dict[str, float]:
        """By activity, over the threads that work."""
        return dict(
            zip(
                (*ACTIVITIES, OFF_CPU),
                [*self.seconds[self.works].sum(axis=0).tolist(), float(self.off_cpu_s.sum())],
                strict=True,
            )
        )


def thread_times(rows: Rows, own: tuple[str, ...], chosen: Flags | None = None) -> ThreadTimes:
    """Of the `chosen` rows. The time off the CPU is that of whole threads."""
    count, activity = len(rows.threads), activity_of_rows(rows, own)
    by_row = rows.seconds((rows.sampled or rows.marked).values())
    keys = np.where(activity < 0, -1, rows.thread.astype(np.int32) * len(ACTIVITIES) + activity)
    seconds = sums_by(keys, by_row if chosen is None else by_row * chosen, count * len(ACTIVITIES)).reshape(count, -1)
    if not rows.sampled:
        return ThreadTimes(
            activity=activity,
            row_seconds=by_row,
            seconds=seconds,
            off_cpu_s=np.zeros(count),
            works=np.ones(count, bool),
            in_team=np.zeros(count, bool),
        )
    frames, thread = rows.frames.own(own), rows.thread[rows.first_sampled :]
    in_team = np.bincount(thread[frames.is_team[rows.frame_of_sampled]], minlength=count) > 0
    is_own = frames.call_site.codes[rows.frame_of_sampled] >= 0
    own_s = sums_by(thread, by_row[rows.first_sampled :] * is_own, count)
    has_own = (np.bincount(thread[is_own], minlength=count) > 0) & (own_s >= _HARDLY_WORKING * own_s.max())
    life_s = np.zeros(count)
    for number, segments in rows.sampled.items():
        life_s[number] = rows.sampling[number].life_s or segments.time[-1] - segments.time[0]
    works = in_team | has_own
    off_cpu_s = np.maximum(life_s - sums_by(rows.thread, by_row, count), 0) * works * (rows.period_s > 0)
    return ThreadTimes(
        activity=activity, row_seconds=by_row, seconds=seconds, off_cpu_s=off_cpu_s, works=works, in_team=in_team
    )


def asleep_in_waits(rows: Rows, own: tuple[str, ...]) -> Floats:
    """By row, the time off the CPU that follows a sample in a wait. A runtime spins for a while, and then sleeps."""
    asleep_s, times = np.zeros(len(rows)), thread_times(rows, own)
    for segments in (each for thread, each in rows.sampled.items() if times.works[thread]):
        before = segments.row[:-2]
        is_gap = (segments.row[1:-1] < 0) & (looked_up(times.activity, before) >= FIRST_WAIT)
        add_by(before[is_gap], np.diff(segments.time)[1:][is_gap], asleep_s)
    return asleep_s
