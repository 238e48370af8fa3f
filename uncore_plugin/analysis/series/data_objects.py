"""A trace's data objects: what each is, its allocations and pages, and the samples with an address."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.trace.read.contexts import DataObject
from uncore_plugin.trace.read.definitions import Location


@dataclass(frozen=True, eq=False)
class DataObjects:
    contexts: Mapping[int, DataObject]
    samples: Mapping[Location, NDArray[np.void]]
    """Each thread's `DATA_SAMPLE`s."""
    records: Mapping[Location, NDArray[np.void]]
    """Each process's `OBJECT_RECORD`s."""

    def used(self) -> set[int]:
        """The contexts that occur, and UNDEFINED if a sample has no object."""
        arrays = (*self.samples.values(), *self.records.values())
        return {number for each in arrays for number in np.unique(each["object"]).tolist()}

    def of(self, threads: Collection[Location]) -> DataObjects:
        """Those of the threads' processes."""
        processes = {each.process for each in threads}
        part = replace(
            self,
            samples={thread: own for thread, own in self.samples.items() if thread.process in processes},
            records={location: own for location, own in self.records.items() if location.process in processes},
        )
        return replace(
            part, contexts={number: self.contexts[number] for number in sorted(part.used() & self.contexts.keys())}
        )
