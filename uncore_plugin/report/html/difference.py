"""The difference between two runs as one offline page."""

from __future__ import annotations

from html import escape
from typing import BinaryIO

from uncore_plugin._units import SIMULATED, printable
from uncore_plugin.analysis.difference import Difference
from uncore_plugin.report.changes import difference_tables, lone_regions
from uncore_plugin.report.html.page import _ASSETS, _table

SIGNATURE = b"<!doctype html>\n<!-- uncore-trace diff -->\n"
_MOST_REGIONS = 1000


def write_difference(difference: Difference, title: str, out: BinaryIO) -> None:
    notes = [*lone_regions(difference), *difference.warnings]
    page = (_ASSETS / "difference.html").read_text("utf-8")
    page = page.format(
        title=escape(printable(title)),
        style=(_ASSETS / "report.css").read_text("utf-8"),
        simulated=f"<p class=simulated>{SIMULATED}</p>" if difference.simulated else "",
        warnings="".join(f"<li>{escape(printable(note))}</li>" for note in notes),
        tables="".join(_table(table) for table in difference_tables(difference, _MOST_REGIONS) if table.rows),
    )
    out.write(SIGNATURE + page.encode("utf-8", "replace"))
