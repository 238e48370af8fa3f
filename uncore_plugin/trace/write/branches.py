"""Adds a recording's BRANCHES chunks up."""

from __future__ import annotations

import json
from collections import Counter

from uncore_plugin.trace.format.branches import FILE_NAME, Branch, BranchEnd, BranchProfile
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.write.contexts import Places

MOST_LISTED = 10_000
_Key = tuple[int, int, int]


class BranchCounts:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._wanted = False
        self._taken: Counter[_Key] = Counter()
        self._judged: Counter[_Key] = Counter()
        self._mispredicted: Counter[_Key] = Counter()

    def add(self, payload: bytes) -> None:
        self._wanted = True
        for source, target, is_call, taken, judged, mispredicted in json.loads(payload):
            key = source, target, is_call
            self._taken[key] += taken
            self._judged[key] += judged
            self._mispredicted[key] += mispredicted

    def save(self, archive: Archive) -> None:
        if self._wanted:
            hottest = tuple(self._branch(key) for key, _ in self._taken.most_common(MOST_LISTED))
            archive.write_beside(FILE_NAME, BranchProfile(self._taken.total(), hottest).as_json())

    def _end(self, frame: int) -> BranchEnd:
        places = self._places
        return BranchEnd(*places.names[frame][-1][:3], module=places.path(frame), offset=places.frames[frame][1])

    def _branch(self, key: _Key) -> Branch:
        source, target = self._end(key[0]), self._end(key[1])
        functions = {(self._places.names[frame][0].function, self._places.path(frame)) for frame in key[:2]}
        within_function = len(functions) == 1 and not source.function.startswith("[")
        return Branch(
            source=source,
            target=target,
            loop=within_function and target.offset <= source.offset and not key[2],
            taken=self._taken[key],
            mispredicted=self._mispredicted[key] if self._judged[key] else None,
        )
