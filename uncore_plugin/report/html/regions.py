"""What assets/regions.js shows: a table of the regions for each series."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from uncore_plugin._units import printable
from uncore_plugin.analysis.summary.ranking import Ranking, rank
from uncore_plugin.analysis.summary.summary import Breakdown, Summary
from uncore_plugin.report import tables, timeline
from uncore_plugin.report.activity import Activity
from uncore_plugin.report.basis import with_basis
from uncore_plugin.report.breakdown_tables import region_table, time_table
from uncore_plugin.report.html.markup import sort_key
from uncore_plugin.trace.read.series_info import place_label

_SHARED_ROWS, _FEWEST_ROWS, _ROWS_OF_A_PLACE = 8000, 10, 100
"""The first table and that of the times have every region. The others share these rows, up to so many a place."""
_MOST_DETAILED_ROWS = 20_000


def _rankings(summary: Summary, breakdown: Breakdown) -> Iterator[Ranking]:
    """Each series over all places, and then at each place."""
    rankings, regions = [each for each in breakdown.rankings if summary.query.fitted or not each.series], breakdown.rows
    yield from sorted(rankings, key=lambda ranking: (ranking.kind != "counter", not ranking.total))
    hosts = len({each.host for each in summary.series})
    if len(regions) <= _MOST_DETAILED_ROWS:
        for name, rows in timeline.grouped(regions, lambda row: row.series).items():
            places = timeline.grouped(rows, lambda r: (r.host * (hosts > 1), place_label(r.package, r.box, r.location)))
            if len(places) > 1:
                yield from (rank(name, ", ".join(filter(None, place)), found) for place, found in places.items())


def _tables(summary: Summary) -> Iterator[tuple[int, tables.Table, bool]]:
    """Each with the number of its breakdown, and whether it has all its rows. Its last note is its basis."""
    for number, each in enumerate(summary.breakdowns):
        breakdown = replace(each, paths=())  # the page sorts its rows, which would tear a tree apart
        rankings, found = list(_rankings(summary, breakdown)), []
        overall = sum(summary.query.fitted or not ranking.series for ranking in breakdown.rankings)
        for at, ranking in enumerate(rankings):
            top = max(_FEWEST_ROWS, _SHARED_ROWS // (len(rankings) - 1)) if at else len(ranking.rows)
            top = top if at < overall else min(top, _ROWS_OF_A_PLACE)
            table = region_table(ranking, top, breakdown, summary.query)
            found.append((with_basis(table, breakdown, ranking, summary.query), len(ranking.rows) <= top))
        table = time_table(breakdown, len(breakdown.times), summary.query)
        found.append((with_basis(table, breakdown, None, summary.query), True))
        yield from ((number, table, whole) for table, whole in found if table.rows)


def _marked_by(breakdown: Breakdown, dimension: str) -> dict[object, str | None]:
    """By row, the name whose calls the timeline marks for it."""
    of_paths = {path.region: path.name for path in breakdown.paths}
    return {each.region: each.keys.get(dimension) or of_paths.get(each.region) for each in breakdown.times}


def region_data(summary: Summary, activities: Sequence[Activity]) -> dict[str, Any]:
    """A row is its name's place in `names`, the region to mark or -1, its other cells, and their keys."""
    colours = timeline.region_colours(activities)
    regions = [(number, name) for number, found in enumerate(activities) for name in found.names]
    numbers: dict[tuple[int, str | None], int] = {region: at for at, region in enumerate(regions)}
    names = [name for _, name in regions]
    places = {name: at for at, name in enumerate(names)}
    marked = [_marked_by(each, found.dimension) for each, found in zip(summary.breakdowns, activities, strict=True)]

    def row(table: tables.Table, at: int, breakdown: int) -> list[Any]:
        name, *cells = table.rows[at]
        if name not in places:
            places[name] = len(names)
            names.append(name)
        region = numbers.get((breakdown, marked[breakdown].get(table.keys[at][0])), -1)
        return [places[name], region, cells, [sort_key(table, at, column + 1) for column in range(len(cells))]]

    found = [
        {
            "title": printable(table.title),
            "headers": table.headers,
            "rows": [row(table, at, breakdown) for at in range(len(table.rows))],
            "footnote": table.footnote,
            "basis": table.notes[-1],
            "breakdown": breakdown,
            "whole": whole,
        }
        for breakdown, table, whole in _tables(summary)
    ]
    return {
        "names": list(map(printable, names)),
        "colours": {at: colours[name] for at, (_, name) in enumerate(regions) if name in colours},
        "otherColour": timeline.OTHER_REGIONS,
        "regionTables": found,
    }
