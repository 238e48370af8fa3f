"""Data objects as tables of text. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from uncore_plugin._units import count, percent, quantity
from uncore_plugin.analysis.series.limits import leading_ranking
from uncore_plugin.analysis.summary.objects import joined_objects
from uncore_plugin.analysis.summary.query import OBJECT, Query
from uncore_plugin.analysis.summary.ranking import Ranked, Ranking
from uncore_plugin.analysis.summary.records import ObjectRow
from uncore_plugin.analysis.summary.summary import Breakdown, Summary, is_unexplained
from uncore_plugin.report.breakdown_tables import (
    UNEXPLAINED,
    bounds_text,
    estimate_footnote,
    shown_rankings,
    table_title,
)
from uncore_plugin.report.tables import Table, more_rows

_ONE_THREAD, _ONE_LINE = 0.9, 0.9
"""The share of the first touches from which a thread is named, and from which a line stands without its share."""
_NOTABLE = 0.01
"""Of the leading series, for the default report."""


def _estimates(
    ranking: Ranking, shown: list[Ranked], breakdown: Breakdown, objects: Mapping[str, ObjectRow], query: Query
) -> Table:
    rows, keys, unit = [], [], ranking.unit
    unnamed = UNEXPLAINED if is_unexplained(ranking, breakdown) else breakdown.unnamed
    for row in shown:
        about = objects.get(row.keys[OBJECT] or "")
        size, remote = (about.size_bytes, about.remote_share) if about else (None, None)
        rows.append(
            (
                row.region or unnamed,
                quantity(size, "B", ""),
                count(row.exclusive, unit, "-"),
                bounds_text(row, unit),
                "" if row.part is None else percent(row.part),
                count(row.read, unit, ""),
                count(row.written, unit, ""),
                "" if remote is None else percent(remote),
            )
        )
        keys.append(
            (row.region, size, row.exclusive, (row.high or 0) - (row.low or 0), row.part, row.read, row.written, remote)
        )
    named = ("size", "estimate", "bounds", "of total", "read", "written", "remote")
    headers = (breakdown.heading, *(f">{name}" for name in named))
    return Table(
        table_title(breakdown, query, ranking.title), headers, rows, estimate_footnote(ranking, len(rows), query), keys
    )


def _first_touch(row: ObjectRow) -> tuple[str, str]:
    if not (row.first_touch_line and row.first_touch_thread):
        return "", ""
    share = row.first_touch_line_share or 0
    is_one = (row.first_touch_thread_share or 0) >= _ONE_THREAD
    thread = (
        row.first_touch_thread
        if row.first_touch_thread.startswith("rank ")
        else row.first_touch_thread.rpartition(": ")[2]
    )
    return row.first_touch_line + f" ({percent(share)})" * (
        share < _ONE_LINE
    ), thread if is_one else f"{row.first_touch_threads:,} threads"


def _placement(summary: Summary, objects: Mapping[str, ObjectRow], top: int) -> Table:
    shown = list(objects.values())[:top]
    rows = [
        (
            each.object,
            quantity(each.size_bytes, "B", ""),
            f"{each.allocations:,}" if each.size_bytes else "",
            *_first_touch(each),
            ", ".join(f"{percent(share)} on {node}" for node, share in (each.pages_by_node or {}).items()),
            "" if each.huge_page_share is None else percent(each.huge_page_share),
        )
        for each in shown
    ]
    keys = [
        (each.object, each.size_bytes, each.allocations, *row[3:6], each.huge_page_share)
        for each, row in zip(shown, rows, strict=True)
    ]
    headers = (OBJECT, ">size", ">allocations", "first touched in", "by", "pages by NUMA node", ">huge pages")
    several_hosts = len({each.host for each in summary.objects}) > 1
    notes = [more_rows(len(objects), top), "touches and pages are those of an object's largest node" * several_hosts]
    return Table("Placement of the largest objects", headers, rows, "; ".join(filter(None, notes)), keys)


def object_tables(summary: Summary, top: int) -> Iterator[Table]:
    """None unless the summary has objects."""
    breakdown, objects = (
        summary.main if OBJECT in summary.main.by else summary.by_object,
        joined_objects(summary.objects),
    )
    if breakdown:
        for ranking in shown_rankings(breakdown, summary.query):
            yield _estimates(ranking, list(ranking.rows[:top]), breakdown, objects, summary.query)
        yield _placement(summary, objects, top)


def top_objects(summary: Summary, top: int) -> Table:
    """For the default report. It is empty without objects."""
    ranking = summary.by_object and leading_ranking(summary.by_object.rankings)
    if not ranking or not summary.by_object:
        return Table("", (), ())
    shown = [row for row in ranking.rows if row.region and (row.part or 0) >= _NOTABLE][:top]
    return _estimates(ranking, shown, summary.by_object, joined_objects(summary.objects), summary.query)
