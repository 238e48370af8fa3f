"""What HTML pages share: the assets, sentences and tables."""

from __future__ import annotations

import base64
import hashlib
import math
import re
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from uncore_plugin._units import magnitude, printable
from uncore_plugin.report.tables import Table

TABLE_SCRIPTS = ("elements.js", "tables.js")
"""They make every table of `table_html` sortable and searchable, and need nothing else on the page."""
_ASSETS = Path(__file__).parent / "assets"
_LONG_TABLE = 24
_CODE = re.compile(r"`([^`]+)`")
_BOUNDS = re.compile(r"([\d.]+) to ([\d.]+)(.*)")


def assets(*names: str) -> str:
    return "".join((_ASSETS / name).read_text("utf-8") for name in names)


def script_hash(script: str) -> str:
    """As a content security policy names the script."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def text(words: str) -> str:
    return escape(printable(words))


def prose(sentences: str, name: str | None = None) -> str:
    """Our own sentences, with what stands in backticks as code. `name` is a user's text in them, and stays as it is."""
    if name and "`" in name:
        return text(name).join(map(prose, sentences.split(name)))
    return _CODE.sub(r"<code>\1</code>", text(sentences))


def warnings_html(warnings: Sequence[str]) -> str:
    return f"<ul class=warnings aria-label=Warnings>{''.join(f'<li>{prose(each)}</li>' for each in warnings)}</ul>"


def _shown_number(cell: str) -> float | None:
    """Bounds go by their width, and a figure with a remark in brackets by the figure."""
    if bounds := _BOUNDS.fullmatch(cell):
        low, high = (magnitude(end + bounds[3]) for end in bounds.group(1, 2))
        return None if low is None or high is None else high - low
    return 0 if cell == "exact" else magnitude(cell.partition(" (")[0])


def sort_key(table: Table, row: int, column: int) -> float | None:
    """Of a cell in a column of numbers: the table's own key, or else the number that the cell shows."""
    key = table.keys[row][column] if table.keys else _shown_number(table.rows[row][column])
    if isinstance(key, str) or key is None or not math.isfinite(key):
        return None
    return key if isinstance(key, int) else float(f"{key:.6g}")


def table_html(table: Table, classes: str = "sortable", row_classes: Sequence[str] = ()) -> str:
    """Empty for a table without rows.

    A narrow window keeps the first column in view. If the second is a name too, the first then shows it below its own.
    """
    if not table.rows:
        return ""
    columns = table.columns
    numbers = {column for column in columns if table.headers[column].startswith(">")}
    has_two_names = len(columns) > 2 and not numbers & set(columns[:2])

    def cell(at: int, column: int) -> str:
        cells, key = table.rows[at], sort_key(table, at, column) if column in numbers else None
        attributes = " class=number" * (column in numbers) + ("" if key is None else f" data-key={key:.12g}")
        if has_two_names and column == columns[0]:
            attributes += f' data-also="{text(cells[columns[1]])}"'
        return f"<td{attributes}>{text(cells[column])}</td>"

    def row(at: int) -> str:
        kind = f' class="{row_classes[at]}"' if row_classes and row_classes[at] else ""
        return f"<tr{kind}>{''.join(cell(at, column) for column in columns)}</tr>"

    head = "".join(
        f"<th{' class=number' * (column in numbers)}>{text(table.headers[column].lstrip('>'))}</th>"
        for column in columns
    )
    body = "".join(map(row, range(len(table.rows))))
    notes = "".join(f"<p class=hint>{text(note)}</p>" for note in filter(None, [table.footnote, *table.notes]))
    long = " long" if len(table.rows) > _LONG_TABLE else ""
    return (
        f"<section><div class=bar><h2>{text(table.title)}</h2></div><div class='scroll{long}'>"
        f"<table class='{classes}{' two-names' * has_two_names}'><thead><tr>{head}</tr></thead>"
        f"<tbody>{body}</tbody></table></div>{notes}</section>"
    )


def tables_html(tables: Iterable[Table]) -> str:
    """Side by side where there is room. Empty if none has rows."""
    sections = "".join(map(table_html, tables))
    return sections and f"<div class=tables>{sections}</div>"
