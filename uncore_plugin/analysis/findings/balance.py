"""Traffic that is spread unevenly over channels or packages, or that crosses sockets."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from uncore_plugin._units import quantity
from uncore_plugin._words import counted
from uncore_plugin.analysis.series.limits import Place
from uncore_plugin.analysis.series.trace_data import TraceData
from uncore_plugin.analysis.summary.records import Finding, RegionRow, SeriesSummary
from uncore_plugin.machine.limits import MEMORY_SERIES

_CHANNEL_RATIO, _PACKAGE_RATIO, _REMOTE_SHARE = 2, 3, 0.3
_LEAST_RATE = 2e7
"""In bytes a second. Less traffic is not worth a word."""
_UNPOPULATED = 1e-4
_ABOVE_IDLE = 1e9
_WORKING = 0.25
"""Of the threads' time on the host's busiest package."""


class _Uneven(NamedTuple):
    ratio: float
    evidence: str


def _uneven(rates: Mapping[str, float], where: str) -> _Uneven:
    most, least = max(rates, key=rates.__getitem__), min(rates, key=rates.__getitem__)
    figures = (f"{name} carried {quantity(rates[name], 'B/s')}" for name in (most, least))
    return _Uneven(rates[most] / (rates[least] or 1), f"{where}, {' and '.join(figures)}")


def _worst(found: Iterable[_Uneven], least_ratio: float, noun: str) -> str:
    worst, *others = sorted((each for each in found if each.ratio >= least_ratio), reverse=True) or [_Uneven(0, "")]
    return worst.evidence + f" (and the like on {counted(len(others), f'other {noun}')})" * bool(others)


def _rate(series: Iterable[SeriesSummary]) -> float | None:
    rates = [each.mean_rate for each in series]
    return None if None in rates or not rates else sum(filter(None, rates))


def uneven_channels(series: Sequence[SeriesSummary]) -> Iterator[Finding]:
    boxes: dict[Place, dict[str, dict[str, SeriesSummary]]] = defaultdict(lambda: defaultdict(dict))
    for each in series:
        if each.box and each.name in MEMORY_SERIES and each.kind == "counter":
            boxes[each.host, each.package][each.box][each.name] = each
    found = []
    for (host, package), by_box in boxes.items():
        rates = {box: rate for box, parts in by_box.items() if (rate := _rate(parts.values()))}
        populated = {box: rate for box, rate in rates.items() if rate > _UNPOPULATED * max(rates.values())}
        if sum(rates.values()) > _LEAST_RATE:
            found.append(_uneven(populated, f"on package {package} of {host}"))
    if evidence := _worst(found, _CHANNEL_RATIO, "package"):
        text = (
            f"The memory channels are loaded unevenly: {evidence}. Check that the channels have equal DIMMs, that the "
            "threads use all of a package's NUMA nodes, and that no large power-of-two stride picks one channel."
        )
        yield Finding("channel_imbalance", None, text)


def _seconds_on_packages(data: TraceData) -> dict[str, Counter[int] | None]:
    """By host. None where some thread's place is unknown."""
    seconds = {thread: float(events["time"][-1] - events["time"][0]) for thread, events in data.threads.items()}
    if stacks := data.stacks:
        seconds = {thread: len(each[stacks.by_time(each)]) * stacks.period_s for thread, each in stacks.threads.items()}
    found: dict[str, Counter[int] | None] = {}
    for thread, time in seconds.items():
        shares = data.packages_of_threads.get(thread.id) if thread.package is None else {thread.package: 1.0}
        known = found.setdefault(thread.host, Counter())
        if known is None or not shares:
            found[thread.host] = None
        else:
            known.update({package: round(share * time * 1e6) for package, share in shares.items()})
    return found


def uneven_packages(
    data: TraceData, series: Sequence[SeriesSummary], memory: Mapping[Place, list[int]], rows: Iterable[RegionRow]
) -> Iterator[Finding]:
    """Where the trace does not place threads, a package has work if regions caused its traffic, or that is not idle."""
    placed, caused = _seconds_on_packages(data), defaultdict[Place, float](float)
    for row in rows:
        if row.region is not None and row.addable and row.series in MEMORY_SERIES:
            caused[row.host, row.package] += row.estimate_low or 0
    hosts: dict[str, dict[str, float]] = defaultdict(dict)
    for (host, package), indices in memory.items():
        rate, total = _rate(series[index] for index in indices), sum(series[index].total or 0 for index in indices)
        if rate is None or package is None:
            continue
        if (times := placed.get(host)) and not data.simulated:
            has_work = times[package] >= _WORKING * max(times.values())
        else:
            has_work = caused[host, package] > total / 2 if host in placed else rate > _ABOVE_IDLE
        if has_work:
            hosts[host][f"package {package}"] = rate
    found = (_uneven(rates, f"on {host}") for host, rates in hosts.items() if sum(rates.values()) > _LEAST_RATE)
    if evidence := _worst(found, _PACKAGE_RATIO, "node"):
        text = (
            f"The packages' memory is loaded unevenly, although they all have work: {evidence}. Let each thread touch "
            "its own data first, or spread the ranks that move the most over the packages."
        )
        yield Finding("socket_imbalance", None, text)


def remote_traffic(
    series: Sequence[SeriesSummary], unaddable: Container[int], memory: Mapping[Place, list[int]]
) -> Iterator[Finding]:
    """By the requests that the packages' memory got, or else by the data on the links."""

    def rate(*prefixes: str) -> float | None:
        chosen = (each for index, each in enumerate(series) if index not in unaddable and each.kind == "counter")
        return _rate(each for each in chosen if each.name.startswith(prefixes) and each.name.endswith("_bytes"))

    remote, whole = (
        rate("numa_remote_"),
        rate("numa_remote_", "numa_local_") if rate("numa_local_") is not None else None,
    )
    what = "of the requests to memory came from another package"
    if remote is None or whole is None:
        remote = rate("interconnect_sent_") or rate("interconnect_")
        whole = _rate(series[index] for indices in memory.values() for index in indices)
        what = "as many bytes crossed the socket links as the memory moved"
    if remote and whole and remote > _LEAST_RATE and remote >= _REMOTE_SHARE * whole:
        text = (
            f"Much of the traffic crosses sockets: {remote / whole:.0%} {what} ({quantity(remote, 'B/s')} beside "
            f"{quantity(whole, 'B/s')}). Pin the threads, and initialise data in the thread that will use it."
        )
        yield Finding("remote_traffic", None, text)
