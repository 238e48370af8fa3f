"""What attribution takes: threads' region events, whether they were marked or come from samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.attribution.kernels import with_workers
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import Events


@dataclass(frozen=True, eq=False, kw_only=True)
class RegionSet:
    threads: Mapping[Location, Events]
    names: Sequence[str]
    links: Mapping[Location, NDArray[np.void]] = field(default_factory=dict)
    families: NDArray[np.int32] | None = None
    """By region, a number that it shares with those that are most like it, as the lines of one function do."""
    period_s: float = 0.0
    """Between the samples that the events come from. 0 if they are exact."""


def marked_regions(data: TraceData) -> RegionSet:
    return RegionSet(threads=with_workers(data.threads, data.kernels), names=data.region_names, links=data.links)


def sums_by(keys: NDArray[Any], amounts: Floats, size: int = 0) -> Floats:
    return np.asarray(np.bincount(keys, amounts, size), np.float64)
