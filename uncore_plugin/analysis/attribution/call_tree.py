"""The call paths of a set of threads. A worker's calls lie under the call that forked or created it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.call_paths import PathNumbers, add_to_parents
from uncore_plugin.analysis.attribution.regions import RegionSet
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import LinkKind

Indices = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class CallTree:
    """The arrays go by path. Parents come before their children, and -1 is no path."""

    parent: Indices
    region: Indices
    outermost: NDArray[np.bool_]
    """No path above has its region."""
    after: Mapping[Location, Indices]
    """Each thread's path after each of its events."""

    def __len__(self) -> int:
        return len(self.parent)

    def subtrees(self, own: Floats) -> Floats:
        sums = own.copy()
        add_to_parents(self.parent, sums)
        return sums


class _Inheritance(NamedTuple):
    """From its events `starts` on, a thread works for the calls that `parent` was in after `positions` events."""

    starts: NDArray[np.int64]
    parent: Location | None
    positions: NDArray[np.int64]


def call_tree(regions: RegionSet, threads: list[Location]) -> CallTree:
    links = {thread: regions.links[thread] for thread in threads if thread in regions.links}
    inherited: dict[Location, list[_Inheritance]] = defaultdict(list)
    for thread, inheritance in (*_team_members(links), *_created_threads(links)):
        inherited[thread].append(inheritance)
    parents = {thread: {each.parent for each in inherited[thread] if each.parent} for thread in threads}
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError:  # locations were reused, so some come before a parent and do without it
        order = threads
    numbers = PathNumbers(len(regions.names))
    after: dict[Location, Indices] = {}
    for thread in order:
        starts, roots = [np.empty(0, np.int64)], [np.empty(0, np.int32)]
        for each in inherited[thread]:
            starts.append(each.starts)
            roots.append(np.full(len(each.starts), -1, np.int32))
            if each.parent in after:
                known = (each.positions > 0) & (each.positions <= len(after[each.parent]))
                roots[-1][known] = after[each.parent][each.positions[known] - 1]
        first, root = np.concatenate(starts), np.concatenate(roots)
        ordered = np.lexsort((root >= 0, first))
        after[thread] = numbers.number(regions.threads[thread], first[ordered], root[ordered])
    return CallTree(*numbers.table(), after)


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
