"""The tree of marked calls. A worker's calls lie under the call that forked or created it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.call_paths import number_calls
from uncore_plugin.analysis.evidence.arrays import Indices, compact, smallest_type
from uncore_plugin.analysis.evidence.kernels import with_workers
from uncore_plugin.analysis.evidence.segments import Segments
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import LinkKind


@dataclass(frozen=True, eq=False)
class CallTree:
    """A node for each call path of each thread. Parents come before their children."""

    parent: Indices
    region: Indices
    calls: Indices
    nodes: Mapping[Location, range]
    """Each thread's nodes, in the order of the nodes."""
    segments: Mapping[Location, Segments]


class _Inheritance(NamedTuple):
    """From its events `starts` on, a thread works for the calls that `parent` was in after `positions` events."""

    starts: NDArray[np.int64]
    parent: Location | None
    positions: NDArray[np.int64]


def call_tree(data: TraceData) -> CallTree:
    events = with_workers(data.threads, data.kernels)
    links = {thread: data.links[thread] for thread in events if thread in data.links}
    inherited: dict[Location, list[_Inheritance]] = defaultdict(list)
    for thread, inheritance in (*_team_members(links), *_created_threads(links)):
        inherited[thread].append(inheritance)
    parents = {thread: {each.parent for each in inherited[thread] if each.parent} for thread in events}
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError:  # locations were reused, so some come before a parent and do without it
        order = list(events)
    segments: dict[Location, Segments] = {}
    most = sum(len(each) // 2 for each in events.values())  # only the part that is written to takes memory
    parent, calls, nodes, count = np.empty(most, np.int32), np.empty(most, np.int32), {}, 0
    region = np.empty(most, smallest_type(len(data.region_names)))
    for thread in order:
        after, table = number_calls(events[thread], *_roots(inherited[thread], segments), count)
        segments[thread], nodes[thread] = Segments(events[thread]["time"], after), range(count, count + table.shape[1])
        own, count = slice(count, nodes[thread].stop), nodes[thread].stop
        parent[own], region[own], calls[own] = table
    return CallTree(parent[:count], region[:count], compact(calls[:count]), nodes, segments)


def _roots(inherited: list[_Inheritance], known: Mapping[Location, Segments]) -> tuple[NDArray[np.int64], Indices]:
    """The events from which a thread works for another thread's node, in order, and those nodes."""
    starts, roots = [np.empty(0, np.int64)], [np.empty(0, np.int32)]
    for each in inherited:
        starts.append(each.starts)
        roots.append(np.full(len(each.starts), -1, np.int32))
        if each.parent and each.parent in known:
            after = known[each.parent].row
            is_valid = (each.positions > 0) & (each.positions <= len(after))
            roots[-1][is_valid] = after[each.positions[is_valid] - 1]
    first, root = np.concatenate(starts), np.concatenate(roots)
    ordered = np.lexsort((root >= 0, first))
    return first[ordered], root[ordered]


def _team_members(links: Mapping[Location, NDArray[np.void]]) -> Iterator[tuple[Location, _Inheritance]]:
    """A team's master begins it right after a fork. A worker joins the latest fork of that team in its process."""
    forks: dict[tuple[int, int], list[tuple[Location, NDArray[np.void]]]] = defaultdict(list)
    joins: list[tuple[Location, int, NDArray[np.void]]] = []
    for thread, records in links.items():
        begins = records["kind"] == LinkKind.TEAM_BEGIN
        leads = begins & np.append(False, records["kind"][:-1] == LinkKind.FORK)
        for team in np.unique(records["team"][begins]).tolist():
            of_team = records["team"] == team
            if (leads & of_team).any():
                forks[thread.process, team].append((thread, records[np.flatnonzero(leads & of_team) - 1]))
            if (begins & ~leads & of_team).any():
                joins.append((thread, team, records[begins & ~leads & of_team]))
                ends = records["position"][of_team & (records["kind"] == LinkKind.TEAM_END)]
                yield thread, _Inheritance(ends[ends > 0], None, ends[ends > 0])
    for thread, team, begun in joins:
        for master, forked in forks[thread.process, team][:1]:
            latest = np.maximum(np.searchsorted(forked["time"], begun["time"], "right") - 1, 0)
            if master != thread:
                yield thread, _Inheritance(begun["position"], master, forked["position"][latest])


def _created_threads(links: Mapping[Location, NDArray[np.void]]) -> Iterator[tuple[Location, _Inheritance]]:
    def records(kind: LinkKind) -> Iterator[tuple[Location, tuple[int, int, int], int]]:
        for thread, found in links.items():
            for _, position, sequence, _, team in found[found["kind"] == kind].tolist():
                yield thread, (thread.process, team, sequence), position

    creators = {key: (thread, position) for thread, key, position in records(LinkKind.CREATE)}
    for thread, key, start in records(LinkKind.BEGIN):
        creator, position = creators.get(key, (None, 0))
        yield thread, _Inheritance(np.array([start]), None if creator == thread else creator, np.array([position]))
