"""The difference between two runs as one offline page."""

from __future__ import annotations

from html import escape
from typing import BinaryIO

from uncore_plugin._units import SIMULATED, printable
from uncore_plugin.analysis.compare.difference import Difference
from uncore_plugin.report.changes import difference_tables, lone_regions, preamble
from uncore_plugin.report.html.markup import TABLE_SCRIPTS, assets, script_hash, table_html

SIGNATURE = b"<!doctype html>\n<!-- uncore-trace diff -->\n"
_MOST_REGIONS = 1000


def write_difference(difference: Difference, title: str, out: BinaryIO) -> None:
    notes = [*lone_regions(difference), *difference.warnings]
    script = assets(*TABLE_SCRIPTS)
    page = assets("difference.html").format(
        title=escape(printable(title)),
        style=assets("report.css"),
        script=script,
        script_hash=script_hash(script),
        simulated=f"<p class=simulated>{SIMULATED}</p>" if difference.simulated else "",
        preamble="".join(f"<p class=extent>{escape(printable(line))}</p>" for line in preamble(difference)),
        warnings="".join(f"<li>{escape(printable(note))}</li>" for note in notes),
        tables="".join(table_html(table) for table in difference_tables(difference, _MOST_REGIONS) if table.rows),
    )
    out.write(SIGNATURE + page.encode("utf-8", "replace"))
