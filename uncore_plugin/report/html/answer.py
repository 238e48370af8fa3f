"""The section that the page opens on: the findings, the totals, and the rows that matter most."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from uncore_plugin._units import percent, quantity, rate_unit
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.series.limits import NEAR, leading_ranking
from uncore_plugin.analysis.summary.query import OWN_FUNCTION
from uncore_plugin.analysis.summary.records import Finding
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report import timeline
from uncore_plugin.report.basis import with_basis
from uncore_plugin.report.curves import peak_of
from uncore_plugin.report.html.markup import prose, table_html, text
from uncore_plugin.report.objects import top_objects
from uncore_plugin.report.overview import own_code_table
from uncore_plugin.report.tables import MOST_PLACES, Table, more_rows
from uncore_plugin.report.top_rows import TopRows

_MOST_CARDS, _TOP_ROWS, _TOP_OBJECTS = 4, 14, 5


def _cards(results: Results) -> Iterator[str]:
    totals = {id(series): total for series, total in zip(results.data.series, results.totals, strict=True)}
    counters = [
        each for each in results.data.series if totals[id(each)].total and totals[id(each)].mean_rate is not None
    ]
    for name, named in list(timeline.grouped(counters, lambda each: each.info.name).items())[:_MOST_CARDS]:
        found = timeline.distinct(named)
        parts, unit = [totals[id(each)] for each in found], rate_unit(found[0].info.unit)
        count = len(parts) if parts[0].averaged else 1
        mean = sum(part.mean_rate or 0 for part in parts) / count
        peak = max(mean, peak_of(found), *(totals[id(each)].peak_rate or 0 for each in named))
        words = [f"peak {quantity(peak, unit)}"]
        if not parts[0].averaged:
            words.insert(0, f"{quantity(sum(part.total or 0 for part in parts), found[0].info.unit)} in all")
        if any(each.incomplete or each.total is None for each in results.totals if each.name == name):
            words.append("incomplete")
        lines = ("name", f"{name}, mean"), ("figure", quantity(mean, unit)), ("hint", " \N{MIDDLE DOT} ".join(words))
        yield f"<div class=card>{''.join(f'<div class={kind}>{text(line)}</div>' for kind, line in lines)}</div>"


def _finding(finding: Finding) -> str:
    """One about the limit links to the timeline, where that is drawn."""
    name = f' data-name="{text(finding.region)}"' if finding.region else ""
    link = f" <a href=#Timeline{name}>Show in the timeline</a>" * (finding.kind == "bandwidth_bound")
    return f"<li>{prose(finding.text, finding.region)}{link}</li>"


def _with_whole_labels(table: Table) -> Table:
    """The table can be sorted, so a line's row repeats its function's name."""
    rows, function = [], ""
    for label, *cells in table.rows:
        function = function if label.startswith(" ") else label
        rows.append((function + label[1:] if label.startswith(" ") else label, *cells))
    return replace(table, rows=rows)


def _top_rows(summary: Summary) -> Iterator[str]:
    """The user's own code comes first."""
    query, room = summary.query, _TOP_ROWS // max(1, len(summary.breakdowns))
    for each in sorted(summary.breakdowns, key=lambda each: each.by != (OWN_FUNCTION,)):
        is_own = each.by == (OWN_FUNCTION,)
        table = own_code_table(summary, room) if is_own else TopRows(each, query).table(room, None)
        table = table if table.rows else TopRows(each, query).table(room, room)  # none stands out
        classes = ["line" * (is_own and row[0].startswith(" ")) for row in table.rows]
        table = with_basis(_with_whole_labels(table) if is_own else table, each, leading_ranking(each.rankings), query)
        yield table_html(table, "sortable top-rows", classes)
    yield table_html(top_objects(summary, _TOP_OBJECTS))


def _limit_table(results: Results) -> Table:
    """The packages that are nearest to their limit, with the figures that a finding about it gives."""
    limits, near = results.summary.limits, {each.limit: each.times for each in results.near_limit}
    several_hosts, rows = len({each.host for each in limits}) > 1, []
    for each in sorted(limits, key=lambda each: -(each.share or 0))[:MOST_PLACES]:
        times = near.get(each)
        seconds, rate = (float(times.length.sum()), times.mean_rate) if times else (0.0, None)
        rows.append(
            (
                ", ".join(filter(None, [each.host * several_hosts, f"package {each.package}"])),
                f"{quantity(each.bandwidth, 'B/s')} ({each.source})",
                f"{quantity(NEAR[each.source] * each.bandwidth, 'B/s')} ({NEAR[each.source]:.0%})",
                "-" if each.mean_rate is None else quantity(seconds, "s"),
                "-" if rate is None else f"{quantity(rate, 'B/s')} ({percent(rate / each.bandwidth)})",
                quantity(each.mean_rate, "B/s") + f" ({percent(each.share)})" * (each.share is not None),
            )
        )
    headers = ("where", ">limit", ">threshold", ">time above it", ">mean in that time", ">mean of the whole run")
    return Table("Memory bandwidth and its limit", headers, rows, more_rows(len(limits), MOST_PLACES))


def answer_html(results: Results) -> str:
    summary = results.summary
    return (
        f"<ul class=findings aria-label=Findings>{''.join(map(_finding, summary.findings or ()))}</ul>"
        f"<div class=cards>{''.join(_cards(results))}</div>"
        f"{''.join(_top_rows(summary))}{table_html(_limit_table(results))}"
    )
