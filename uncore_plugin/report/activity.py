"""What the threads did over time, for timelines: their marked calls, or the code that their samples hit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from uncore_plugin._native.call_paths import pair_calls
from uncore_plugin.analysis.evidence.arrays import Indices, looked_up
from uncore_plugin.analysis.evidence.kernels import with_workers
from uncore_plugin.analysis.evidence.segments import Segments
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.profile.presence import spans_of
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.query import OWN_FUNCTION, OWN_LINE, Query
from uncore_plugin.analysis.summary.records import WALL
from uncore_plugin.analysis.summary.summary import marked_first
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import Events


class Calls(NamedTuple):
    region: Indices
    start: Floats
    end: Floats
    depth: Indices


class ThreadActivity(NamedTuple):
    """Each is worked out when it is wanted, as all threads' calls together may be many."""

    drawn: Callable[[], Calls]
    """A sampled stack is too deep to draw, so of samples this is only the code that runs."""
    entered: Callable[[], Calls]


@dataclass(frozen=True)
class Activity:
    dimension: str
    names: Sequence[str]
    threads: Mapping[Location, ThreadActivity]
    seconds: Mapping[str, float]
    """Each name's exclusive time."""


def activities_of(results: Results) -> list[Activity]:
    """One for each of the summary's breakdowns, in their order. It needs no fit."""
    groupings = {each.by: each for host in reversed(results.hosts) for each in host.groupings(results.settings.query)}
    return [_activity(results, _dimension(groupings[by])) for by in marked_first(groupings)]


def _dimension(grouping: Grouping) -> str:
    """The code that a grouping's rows are about. For threads, ranks and paths, that is regions or functions."""
    named = [key for key in grouping.by if key in ("region", "function", "line", "module", OWN_FUNCTION, OWN_LINE)]
    return named[-1] if named else "region" if grouping.clock == WALL else "function"


def _activity(results: Results, dimension: str) -> Activity:
    data, is_marked = results.data, dimension == "region"
    numbers = {name: number for number, name in enumerate(data.region_names)} if is_marked else {}
    threads, seconds = dict[Location, ThreadActivity](), dict[str, float]()
    for location, events in with_workers(data.threads, data.kernels).items() if is_marked else ():
        threads[location] = ThreadActivity(partial(_marked, events), partial(_marked, events))
    for host in (each for each in results.hosts if each.design.rows.threads):
        grouping, rows = host.grouping([dimension], Query(own=results.settings.query.own)), host.design.rows
        for name, own in zip(grouping.names, grouping.exclusive(grouping.seconds).tolist(), strict=False):
            seconds[name] = seconds.get(name, 0.0) + own
        number = np.array([*(numbers.setdefault(name, len(numbers)) for name in grouping.names), -1], np.int32)
        for thread, segments in () if is_marked else rows.sampled.items():
            if len(segments.time) > 1:  # else it was sampled by count only
                both = (partial(calls, grouping, number, segments) for calls in (_running, _on_stack))
                threads[rows.threads[thread].locations[-1]] = ThreadActivity(*both)
    return Activity(dimension, data.region_names if is_marked else list(numbers), threads, seconds)


def _marked(events: Events) -> Calls:
    entries, exits, depth = pair_calls(events)
    return Calls(events["region"][entries], events["time"][entries], events["time"][exits], depth)


def _running(grouping: Grouping, number: Indices, segments: Segments) -> Calls:
    region = looked_up(number, looked_up(grouping.group, segments.row))
    changes = np.flatnonzero(np.diff(region, prepend=-1))
    starts, ends = changes[:-1], changes[1:]
    kept = region[starts] >= 0
    time = segments.time
    return Calls(region[starts[kept]], time[starts[kept]], time[ends[kept]], np.zeros(kept.sum(), np.int32))


def _on_stack(grouping: Grouping, number: Indices, segments: Segments) -> Calls:
    group, start, end = spans_of(grouping, segments)
    return Calls(number[group], start, end, np.zeros(len(group), np.int32))
