"""What assets/regions.js shows: a table of the regions for each series."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from uncore_plugin._units import printable
from uncore_plugin.analysis.attribution.regions import RegionSet
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.summary.ranking import Ranking, rank, total_times
from uncore_plugin.analysis.summary.summary import RegionRow, Summary
from uncore_plugin.report import tables, timeline
from uncore_plugin.report.html.markup import sort_key
from uncore_plugin.trace.read.series_info import place_label

_SHARED_ROWS, _FEWEST_ROWS = 8000, 10
"""The first table and that of the times have every region. The others share these rows."""
_MOST_DETAILED_ROWS = 20_000


def _rankings(summary: Summary, regions: Sequence[RegionRow], ranked: Sequence[Ranking]) -> Iterator[Ranking]:
    """Each series over all places, and then at each place."""
    rankings = [each for each in ranked if summary.fitted or not each.series]
    yield from sorted(rankings, key=lambda ranking: (ranking.kind != "counter", not ranking.total))
    hosts = len({each.host for each in summary.series})
    if len(regions) <= _MOST_DETAILED_ROWS:
        for name, rows in timeline.grouped(regions, lambda row: row.series).items():
            places = timeline.grouped(rows, lambda r: (r.host * (hosts > 1), place_label(r.package, r.box, r.location)))
            if len(places) > 1:
                yield from (rank(name, ", ".join(filter(None, place)), found) for place, found in places.items())


def _tables(summary: Summary) -> Iterator[tuple[int, tables.Table, bool]]:
    """Each with the number of its region set, and whether it has all its rows."""
    whole_paths = replace(summary, paths=())  # the page sorts its rows, which would tear a tree apart
    kinds = (
        (summary.by, summary.regions, summary.rankings, summary.region_times),
        ("function", summary.functions, summary.function_rankings, summary.function_times),
    )
    for number, (by, rows, ranked, times) in enumerate(kinds):
        rankings, found = list(_rankings(summary, rows, ranked)), []
        for at, ranking in enumerate(rankings):
            top = max(_FEWEST_ROWS, _SHARED_ROWS // (len(rankings) - 1)) if at else len(ranking.rows)
            found.append((tables.region_table(ranking, top, whole_paths, by), len(ranking.rows) <= top))
        found.append((tables.time_table(total_times(times), len(times), by), True))
        for table, whole in found:
            if table.rows:
                yield number, replace(table, title=f"{by.capitalize()}s by {table.title}"), whole


def region_data(results: Results, region_sets: Sequence[RegionSet]) -> dict[str, Any]:
    """A row is its name's place in `names`, the region to mark or -1, its other cells, and their keys."""
    summary, colours = results.summary, timeline.region_colours(results)
    regions = [(number, name) for number, found in enumerate(region_sets) for name in found.names]
    numbers = {region: at for at, region in enumerate(regions)}
    names = [name for _, name in regions]
    places = {name: at for at, name in enumerate(names)}
    last_of_path = {path.region: path.name for path in summary.paths}

    def row(table: tables.Table, at: int, region_set: int) -> list[Any]:
        name, *cells = table.rows[at]
        if name not in places:
            places[name] = len(names)
            names.append(name)
        is_region = table.keys[at][0] is not None and table.headers[0] not in ("thread", "rank")
        region = numbers.get((region_set, last_of_path.get(name, name)), -1) if is_region else -1
        return [places[name], region, cells, [sort_key(table, at, column + 1) for column in range(len(cells))]]

    found = [
        {
            "title": printable(table.title),
            "headers": table.headers,
            "rows": [row(table, at, region_set) for at in range(len(table.rows))],
            "footnote": table.footnote,
            "whole": whole,
        }
        for region_set, table, whole in _tables(summary)
    ]
    return {
        "names": list(map(printable, names)),
        "colours": {at: colours[name] for at, (_, name) in enumerate(regions) if name in colours},
        "otherColour": timeline.OTHER_REGIONS,
        "regionTables": found,
    }
