"""What the HTML report and the plots draw: panels of curves, heat maps of boxes, and threads' regions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from uncore_plugin._units import quantity
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.series.limits import NEAR
from uncore_plugin.analysis.series.metrics import Binding, addable
from uncore_plugin.analysis.series.series_data import SeriesData
from uncore_plugin.analysis.series.trace_data import natural
from uncore_plugin.report.activity import Activity
from uncore_plugin.report.curves import (
    Curve,
    curve_of,
    derived_curve,
    derived_unit,
    has_curve,
    metrics_over_time,
    shown_unit,
)
from uncore_plugin.report.tracks import MOST_DEPTHS, Track, track_of
from uncore_plugin.trace.read.series_info import place_label

LINE_COLOURS = ("#1f6feb", "#e8710a", "#1a9e6e", "#c03fa6", "#7c5ce0", "#b58900", "#d93a3a", "#0e9aa7")
REGION_COLOURS = (
    "#9cc3f0", "#f7bd86", "#9bd6b4", "#e5a9d6", "#c3b5f0", "#ecd77f", "#f2a5a0", "#8fd5dc", "#c9dc8e", "#d8bba2",
)  # fmt: skip
HEAT_COLOURS = ((232, 240, 250), (160, 205, 235), (62, 146, 204), (52, 72, 160), (112, 26, 117))
DARK_HEAT_COLOURS = ((36, 46, 62), (44, 80, 140), (56, 140, 196), (130, 208, 200), (255, 243, 176))
HEAT_SHARE = 0.95
OTHER_REGIONS = "#c9ced6"
MOST_LINES = len(LINE_COLOURS)
_MOST_THREADS = 32
_FEW_THREADS = 4
_ENTRIES_A_POINT = 1.25
"""The tracks' room, beside that of the curves."""
_MOST_DERIVED_STEPS = 2000
_PLAIN_UNITS = ("events", "#", "")
_DEVICE = re.compile(r"(?<=:)(device=|hwmon)\d+")
_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Panel:
    title: str
    unit: str
    lines: dict[str, Curve]
    family: str = ""
    """Panels of one family share a scale, so that sockets can be compared by eye."""
    levels: Sequence[tuple[float, str]] = ()
    """Horizontal lines with their labels, the highest first."""


@dataclass(frozen=True)
class View:
    name: str
    hosts: Sequence[str]
    panels: Sequence[Panel]
    heat_maps: Sequence[Panel] = ()
    tracks: Sequence[Track] = ()
    threads: int = 0
    """On its hosts, with or without a track."""
    note: str = ""


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def distinct(series: Sequence[SeriesData]) -> list[SeriesData]:
    """Those of one name that can be added up."""
    chosen = []
    for found in grouped(series, lambda each: each.info.host).values():
        spans = [float(np.ptp(each.time)) if len(each.time) else 0.0 for each in found]
        chosen += [found[index] for index in addable([each.info for each in found], range(len(found)), spans)]
    return chosen


def _family(series: SeriesData) -> tuple[str, str]:
    """`memory_read_bytes` and `memory_write_bytes` are drawn together, and so is one sensor of several devices."""
    name = series.info.name
    plain = series.info.unit in _PLAIN_UNITS or not name.isidentifier()
    return _DEVICE.sub(r"\1*", name) if plain else name.partition("_")[0], shown_unit(series)


def _line_label(series: SeriesData) -> str:
    return ", ".join(device[0] for device in _DEVICE.finditer(series.info.name)) or series.info.name


def _place(series: SeriesData) -> str:
    return place_label(series.info.package, "", series.info.location)


def _panels(series: Sequence[SeriesData], steps: int) -> Iterator[Panel]:
    def lines(found: Sequence[SeriesData], key: Callable[[SeriesData], str]) -> dict[str, Curve]:
        return {label: curve_of(distinct(parts)).thinned(steps) for label, parts in grouped(found, key).items()}

    for (family, unit), found in grouped(series, _family).items():
        places = grouped(found, _place)
        if 1 < len({each.info.name for each in found}) <= MOST_LINES and len(places) <= MOST_LINES:
            for place, there in places.items():
                title = ", ".join(filter(None, [family, place]))
                yield Panel(title, unit, lines(there, _line_label), f"{family} {unit}")
            continue
        for name, named in grouped(found, lambda each: each.info.name).items():
            few = len(set(map(_place, named))) <= MOST_LINES
            yield Panel(name, unit, lines(named, _place if few else lambda each: "all together"))


def _limit_panels(results: Results, host: str, steps: int) -> Iterator[Panel]:
    """Each package's reads plus writes, under its limit and the rate from which findings take it to be near that."""
    limits = (each for each in results.limits if each.host == host)
    for (bandwidth, source), alike in grouped(limits, lambda each: (each.bandwidth, each.source)).items():
        parts = {each.package: [results.data.series[at] for at in results.memory[host, each.package]] for each in alike}
        whole = [(package, found) for package, found in parts.items() if all(each.counted for each in found)]
        near = NEAR[source] * bandwidth
        levels = [
            (bandwidth, f"{source} limit, {quantity(bandwidth, 'B/s')}"),
            (near, f"{NEAR[source]:.0%} of it, {quantity(near, 'B/s')}"),
        ]
        for first in range(0, len(whole), MOST_LINES):
            some = whole[first : first + MOST_LINES]
            names = {each.info.name for _, found in some for each in found}
            lines = {f"package {package}": curve_of(found).thinned(steps) for package, found in some}
            yield Panel(names.pop() if len(names) == 1 else "memory reads plus writes", "B/s", lines, "limit", levels)


def _series_panels(results: Results, host: str, series: Sequence[SeriesData], steps: int) -> list[Panel]:
    """A panel with a limit comes first, and replaces one that has only the same lines."""
    limited = list(_limit_panels(results, host, steps))
    drawn = {(panel.title, label) for panel in limited for label in panel.lines}
    others = (each for each in _panels(series, steps) if not drawn >= {(each.title, label) for label in each.lines})
    return [*limited, *others]


def _metric_panels(results: Results, bindings: Sequence[Binding], steps: int) -> Iterator[Panel]:
    """A line for each place, on as many panels as that takes."""
    several_hosts = len({binding.host for binding in bindings}) > 1

    def label(binding: Binding) -> str:
        place = place_label(binding.package, "", binding.location)
        return ", ".join(filter(None, [binding.host * several_hosts, place]))

    for name, found in grouped(bindings, lambda binding: binding.derived.name).items():
        for first in range(0, len(found), MOST_LINES):
            some = found[first : first + MOST_LINES]
            lines = {label(each): derived_curve(each, results.data.series, steps) for each in some}
            yield Panel(name, derived_unit(found[0]), lines, f"metric {name}")


def _ratios(results: Results, bindings: Sequence[Binding]) -> Iterator[Binding]:
    """Metrics such as latencies, at a few places. A metric that is only a series' rate is drawn already."""
    series = results.data.series
    for found in grouped(bindings, lambda binding: binding.derived.name).values():
        inputs = [series[index] for each in found for index in each.series]
        drawn = derived_unit(found[0]) != shown_unit(inputs[0]) and has_curve(found[0], series)
        if drawn and all(each.counted for each in inputs) and len(found) <= MOST_LINES:
            yield from found


def heat_scale(panel: Panel) -> float:
    """The rate that gets the hottest colour. Most of the busiest box's count came at or below it.

    A burst on a quiet box would otherwise leave all the others pale.
    """
    amounts = [np.nan_to_num(curve.mean) * np.diff(curve.edges) for curve in panel.lines.values()]
    busiest = int(np.argmax([each.sum() for each in amounts]))
    rates = np.nan_to_num(list(panel.lines.values())[busiest].mean)
    order = np.argsort(rates, kind="stable")
    return float(rates[order][np.argmax(np.cumsum(amounts[busiest][order]) >= HEAT_SHARE * amounts[busiest].sum())])


def _heat_maps(series: Sequence[SeriesData], steps: int) -> Iterator[Panel]:
    for name, found in grouped((each for each in series if each.info.box), lambda each: each.info.name).items():
        rows = {place_label(each.info.package, each.info.box): curve_of([each]).thinned(steps) for each in found}
        yield Panel(name, shown_unit(found[0]), rows)


def _all_hosts(series: Sequence[SeriesData], hosts: int, steps: int) -> Iterator[Panel]:
    for name, found in grouped(series, lambda each: each.info.name).items():
        whole = "mean of all nodes" if found[0].info.averaged or found[0].kind == "gauge" else "sum of all nodes"
        parts = grouped(distinct(found), lambda each: each.info.host) if hosts < MOST_LINES else {}
        lines = {label: curve_of(part).thinned(steps) for label, part in {whole: distinct(found), **parts}.items()}
        yield Panel(name, shown_unit(found[0]), lines)


def views_of(
    results: Results, activities: Sequence[Activity], points: int, most_steps: int, only_metrics: bool = False
) -> Iterator[View]:
    """All hosts together, if there are several, and then each.

    Their lines have about `points` steps in all, and so have their heat maps.
    """
    counted = [each for each in results.data.series if each.counted]
    series = grouped(counted, lambda each: each.info.host)
    drawn = activities[0].threads if activities else {}
    threads = grouped(drawn, lambda thread: thread.host)
    metrics = metrics_over_time(results) if only_metrics else results.bindings
    bindings = grouped(metrics, lambda binding: binding.host)
    hosts = sorted({*series, *threads}, key=natural)

    def each_of(count: int) -> int:
        return max(50, min(most_steps, points // max(1, count)))

    lines = len({(each.info.host, each.info.name, _place(each)) for each in counted}) + len(metrics)
    lines += len(results.limits)
    steps = each_of(lines * (2 if 1 < len(series) < MOST_LINES else 1))
    cells, derived_steps = each_of(sum(bool(each.info.box) for each in counted)), min(steps, _MOST_DERIVED_STEPS)
    tracks = sum(min(len(found), _MOST_THREADS) for found in threads.values())
    entries = each_of(round(tracks / _ENTRIES_A_POINT))
    span = results.data.span[1] - results.data.span[0]

    if len(series) > 1:
        together = _all_hosts(counted, len(series), steps)
        yield View(
            "all nodes",
            hosts,
            list(_metric_panels(results, metrics, derived_steps) if only_metrics else together),
            threads=len(drawn),
        )
    for done, host in enumerate(hosts):
        results.progress("Drawing", done / len(hosts))
        own, found = [] if only_metrics else series.get(host, []), threads.get(host, [])
        panels = _series_panels(results, host, own, steps) if own else []
        derived = bindings.get(host, []) if only_metrics else list(_ratios(results, bindings.get(host, [])))
        rows = MOST_DEPTHS if len(found) <= _FEW_THREADS else 1
        yield View(
            host,
            [host],
            [*panels, *_metric_panels(results, derived, derived_steps)],
            list(_heat_maps(own, cells)),
            [track_of(each.label, drawn[each].drawn(), span, entries, rows) for each in found[:_MOST_THREADS]],
            len(found),
            f"The first {_MOST_THREADS} of {len(found)} threads are drawn." if len(found) > _MOST_THREADS else "",
        )


def region_colours(activities: Sequence[Activity]) -> dict[str, str]:
    """The regions that take the most time of their own get a colour each."""
    seconds = {name: own for each in activities[:1] for name, own in each.seconds.items()}
    return dict(zip(sorted(seconds, key=lambda region: -seconds[region]), REGION_COLOURS, strict=False))
