"""Each package's memory traffic and power in one row, with its channels. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from uncore_plugin.analysis.series.limits import memory_series
from uncore_plugin.analysis.series.totals import add_up, ratio
from uncore_plugin.analysis.summary.records import Limit, SeriesSummary
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.machine.limits import MEMORY_SERIES

POWER_SERIES = "power_package_joules"
COVERED = {
    *MEMORY_SERIES, "memory_read_bandwidth", "memory_write_bandwidth", "memory_bandwidth",
    POWER_SERIES, "power_package",
}  # fmt: skip
"""The series and metrics whose figures a `Load` has."""


@dataclass(frozen=True)
class Traffic:
    """Bytes a second. None is "not counted"."""

    box: str
    rates: dict[str, float | None]
    """By series."""
    rate: float | None
    share: float | None
    """Of the package's limit."""
    incomplete: bool


@dataclass(frozen=True)
class Load:
    package: int
    memory: Traffic
    channels: Sequence[Traffic]
    limit: Limit | None
    watts: float | None


def _traffic(box: str, series: Sequence[SeriesSummary], limit: Limit | None) -> Traffic:
    names = dict.fromkeys(each.name for each in series)
    rates = {name: add_up([each.mean_rate for each in series if each.name == name], averaged=False) for name in names}
    rate = add_up(list(rates.values()), averaged=False)
    share = ratio(rate, limit.bandwidth) if limit else None
    return Traffic(box, rates, rate, share, any(each.incomplete for each in series))


def loads_of(summary: Summary) -> list[Load]:
    """Of one host's packages that have memory or power series."""
    memory = {package: indices for (_, package), indices in memory_series(summary.series).items()}
    power = [each for each in summary.series if each.name == POWER_SERIES]
    limits = {limit.package: limit for limit in summary.limits}
    loads = []
    for package in sorted(each for each in {*memory, *(one.package for one in power)} if each is not None):
        series, limit = [summary.series[index] for index in memory.get(package, ())], limits.get(package)
        boxes = dict.fromkeys(each.box for each in series if each.box)
        channels = [_traffic(box, [each for each in series if each.box == box], limit) for box in boxes]
        watts = add_up([each.mean_rate for each in power if each.package == package], averaged=False)
        loads.append(Load(package, _traffic("", series, limit), channels, limit, watts))
    return loads
