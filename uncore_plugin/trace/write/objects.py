"""Data objects in the archive: a calling context for each, and a location for each process's allocations."""

from __future__ import annotations

import json
from array import array
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property, partial
from typing import Any

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.otf2_write_objects import AllocationTable
from uncore_plugin.trace.format.objects import ATTRIBUTES, KINDS, UNLABELLED, VERSION
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.write.contexts import Contexts, DataObject


class ObjectLocations:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self.settings: dict[str, Any] = {}
        """Empty in a recording without objects."""
        self._labels: list[str] = []
        self._pages: dict[tuple[int, int], list[int]] = defaultdict(lambda: [0, 0, 0])
        """By allocation and NUMA node."""
        self._context_of_allocation = array("i")
        self.locations: list[tuple[str, int]] = []
        """Each one's process, and its number of events."""
        self.last_time = 0

    @cached_property
    def _table(self) -> AllocationTable:
        return AllocationTable()

    def add_definitions(self, payload: bytes) -> None:
        news = json.loads(payload)
        self.settings = news.get("settings", self.settings)
        if self.settings["format_version"] > VERSION:
            raise UncoreError(
                f"the journal's objects have format version {self.settings['format_version']}, and this release reads "
                f"up to {VERSION}. Upgrade uncore-trace."
            )
        self._labels += news.get("labels", ())
        for allocation, node, *figures in news.get("pages", ()):
            _add(self._pages[allocation, node], figures)

    def add_allocations(self, payload: bytes) -> None:
        self._table.add(payload)

    @cached_property
    def _sites(self) -> tuple[list[tuple[int, int | None, int | None]], array[int]]:
        return self._table.sites() if self.settings else ([], array("i"))

    @property
    def objects(self) -> list[DataObject]:
        return [
            DataObject(node, KINDS[kind], UNLABELLED[KINDS[kind]] if label is None else self._labels[label])
            for kind, node, label in self._sites[0]
        ]

    def number(self, contexts: Contexts) -> array[int] | None:
        """Each allocation's context, once `objects` have theirs. None in a recording without objects."""
        self._context_of_allocation = array("i", map(contexts.of_object.__getitem__, self._sites[1]))
        return self._context_of_allocation if self.settings else None

    def write_locations(
        self, first: int, process_of: Mapping[int, str], sampled: Collection[str], generator: int, earliest: int
    ) -> None:
        """For the `sampled` processes. `process_of` goes by thread. They use `generator` and the one after it."""
        if not self.settings:
            return
        table, contexts, threads = self._table, self._context_of_allocation, self._table.threads()
        numbers: dict[str | None, array[int]] = defaultdict(partial(array, "I"))
        for number, thread in enumerate(threads):
            numbers[process_of.get(thread)].append(number)
        pages: dict[str | None, dict[tuple[int, int], list[int]]] = defaultdict(dict)
        for (number, node), figures in self._pages.items():
            _add(pages[process_of.get(threads[number])].setdefault((contexts[number], node), [0, 0, 0]), figures)
        for location, process in enumerate((each for each in sampled if each in numbers), first):
            rows = [(*key, *(min(each, 2**63) for each in figures)) for key, figures in pages[process].items()]
            table.begin(self._archive.open_location(location), earliest)
            if not (
                table.write_allocations(numbers[process], contexts, generator)
                and table.write_pages(rows, generator + 1)
            ):
                raise self._archive.failure()
            self._archive.close_location(location)
            self.locations.append((process, len(numbers[process]) + len(rows)))
            self.last_time = max(self.last_time, table.last_time)

    def define_attributes(self) -> None:
        for number, (name, (kind, description)) in enumerate(ATTRIBUTES.items() if self.settings else (), 1):
            self._archive.define("Attribute", number, name, description, kind)


def _add(sums: list[int], figures: list[int]) -> None:
    sums[:] = map(sum, zip(sums, figures, strict=True))
