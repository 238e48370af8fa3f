"""A summary as plain HTML tables, without scripts or styles, for a notebook."""

from __future__ import annotations

from uncore_plugin._units import SIMULATED
from uncore_plugin.analysis.summary.summary import Summary
from uncore_plugin.report.breakdown_tables import breakdown_tables
from uncore_plugin.report.html.markup import text
from uncore_plugin.report.tables import Table, series_tables


def _html(table: Table) -> str:
    def cell(tag: str, content: str, column: int) -> str:
        side = "right" if table.headers[column].startswith(">") else "left"
        return f'<{tag} style="text-align:{side};white-space:pre">{text(content)}</{tag}>'

    lines = [("th", [header.lstrip(">") for header in table.headers]), *(("td", row) for row in table.rows)]
    columns = table.columns
    rows = "".join(f"<tr>{''.join(cell(tag, row[at], at) for at in columns)}</tr>" for tag, row in lines)
    footnote = f"<p>{text(table.footnote)}</p>" if table.footnote else ""
    return f"<table><caption>{text(table.title)}</caption>{rows}</table>{footnote}"


def notebook_html(summary: Summary, top: int) -> str:
    """The breakdowns' tables, or else the series'."""
    found = [table for each in summary.breakdowns for table in breakdown_tables(each, summary.query, top)]
    notes = [*[SIMULATED] * summary.simulated, *(f"Warning: {each}" for each in summary.warnings)]
    shown = "".join(_html(table) for table in found or series_tables(summary) if table.rows)
    return shown + "".join(f"<p>{text(note)}</p>" for note in notes)
