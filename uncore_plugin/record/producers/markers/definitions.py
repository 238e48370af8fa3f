"""Numbers the processes, threads, regions and units of work that markers name, for a whole recording."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from typing import Any

from uncore_plugin._native.marker_rings import SURPLUS
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind
from uncore_plugin.trace.format.markers import CHUNK_VERSION

MOST_THREADS = 65_536
MOST_REGIONS = 100_000
MOST_MEASURES = 10_000


class Definitions:
    def __init__(self) -> None:
        self.threads = 0
        self.left_out = Counter[str]()
        self._processes = 0
        self._regions: dict[tuple[str, str], int] = {}
        self._measures: dict[tuple[str, str], int] = {}
        self._news: dict[str, list[Any]] = defaultdict(list)

    def add_process(self, name: str) -> int:
        self._news["processes"].append(name)
        self._processes += 1
        return self._processes - 1

    def add_thread(self, process: int, name: str) -> int:
        self._news["threads"].append([process, name])
        self.threads += 1
        return self.threads - 1

    def has_room_for_thread(self) -> bool:
        self.left_out["surplus_threads"] += self.threads >= MOST_THREADS
        return self.threads < MOST_THREADS

    def has_room_for_region(self, name: str, kind: str) -> bool:
        return (name, kind) in self._regions or len(self._regions) < MOST_REGIONS

    def region(self, name: str, kind: str) -> int:
        if not self.has_room_for_region(name, kind):
            self.left_out["surplus_names"] = 1
            name = SURPLUS
        if (name, kind) not in self._regions:
            self._regions[name, kind] = len(self._regions)
            self._news["regions"].append([name, kind])
        return self._regions[name, kind]

    def measure(self, region: str, unit: str) -> int:
        """The number of a region's work in one unit, or -1 if there are too many."""
        if (region, unit) not in self._measures and len(self._measures) < MOST_MEASURES:
            self._measures[region, unit] = len(self._measures)
            self._news["work"].append([region, unit])
        return self._measures.get((region, unit), -1)

    def take_news(self) -> list[Chunk]:
        news, self._news = self._news, defaultdict(list)
        payload = json.dumps({"version": CHUNK_VERSION, **news}).encode() if news else b""
        return [Chunk(ChunkKind.MARKER_DEFINITIONS, 0, payload)] if payload else []
