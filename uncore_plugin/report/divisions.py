"""What the views need of a host's profile beyond a summary: a series by row, and what its division rests on."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from uncore_plugin.analysis.fit.parallel import one_blas_thread
from uncore_plugin.analysis.hosts.host_results import HostResults
from uncore_plugin.analysis.profile.estimates import Estimator
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.series.series_data import Floats


class Divided(NamedTuple):
    by_row: Floats
    rest: float
    """What no row has."""
    bases: set[str]


def counted_series(host: HostResults, names: Collection[str]) -> list[int]:
    """The host's series of those names that were counted and can be added up."""
    profile = host.profile
    named = (index for index in sorted(profile.data.addable) if profile.data.series[index].info.name in names)
    return list(filter(profile.is_fitted, named))


def divided(host: HostResults, grouping: Grouping, names: Collection[str], fitted: bool) -> Divided:
    """The sum of the named series. The grouping's filter is not applied."""
    estimator = Estimator(host.profile, grouping, fitted)
    by_row, rest, bases = np.zeros(len(grouping.rows)), 0.0, set[str]()
    with one_blas_thread():
        for division in map(estimator.division, counted_series(host, names)):
            by_row += division.amount
            rest += division.rest
            bases |= {estimator.basis(division)} if division.total else set()
    return Divided(by_row, rest, bases)
