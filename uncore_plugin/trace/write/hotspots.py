"""Adds a recording's ADDRESSES chunks up to a profile, in bounded memory."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from uncore_plugin.trace.format.addresses import FILE_NAME, AddressProfile, SampledInstruction, SampledPage
from uncore_plugin.trace.otf2.archive import Archive

MOST_ENTRIES = 250_000


class Hotspots:
    def __init__(self) -> None:
        self._latest: dict[str, Any] = {}
        self._instructions: Counter[tuple[str, int]] = Counter()
        self._addresses: dict[tuple[str, int], int] = {}
        self._pages: Counter[tuple[int, int]] = Counter()
        self._unlisted: Counter[str] = Counter()

    def add(self, payload: bytes) -> None:
        self._latest = batch = json.loads(payload)
        for module, offset, address, count in batch["instructions"]:
            if (module, offset) in self._instructions or len(self._instructions) < MOST_ENTRIES:
                self._instructions[module, offset] += count
                self._addresses.setdefault((module, offset), address)
            else:
                self._unlisted["instructions"] += count
        for pid, page, count in batch["pages"]:
            if (pid, page) in self._pages or len(self._pages) < MOST_ENTRIES:
                self._pages[pid, page] += count
            else:
                self._unlisted["pages"] += count

    def save(self, archive: Archive) -> None:
        """Beside the archive, if addresses were sampled."""
        if self._latest:
            archive.write_beside(FILE_NAME, self._profile().as_json())

    def _profile(self) -> AddressProfile:
        samples = self._instructions.total() + self._unlisted["instructions"]
        unlisted = [
            f"The address profile lists the first {MOST_ENTRIES:,} {what}; {count:,} samples fell on others."
            for what, count in self._unlisted.items()
        ]
        return AddressProfile(
            self._latest["event"],
            samples,
            self._latest["lost"],
            tuple(
                SampledInstruction(*place, self._addresses[place], count, count / samples)
                for place, count in self._instructions.most_common()
            ),
            tuple(SampledPage(*page, count, count / samples) for page, count in self._pages.most_common()),
            (*self._latest["warnings"], *unlisted),
        )
