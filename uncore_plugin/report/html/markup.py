"""What HTML pages share: the assets, and tables."""

from __future__ import annotations

import base64
import hashlib
import math
from collections.abc import Sequence
from html import escape
from pathlib import Path

from uncore_plugin._units import magnitude, printable
from uncore_plugin.report.tables import Table

TABLE_SCRIPTS = ("elements.js", "tables.js")
"""They make every table of `table_html` sortable and searchable, and need nothing else on the page."""
_ASSETS = Path(__file__).parent / "assets"
_LONG_TABLE = 24


def assets(*names: str) -> str:
    return "".join((_ASSETS / name).read_text("utf-8") for name in names)


def script_hash(script: str) -> str:
    """As a content security policy names the script."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def text(words: str) -> str:
    return escape(printable(words))


def sort_key(table: Table, row: int, column: int) -> float | None:
    """Of a cell in a column of numbers: the table's own key, or else the number that the cell shows."""
    key = table.keys[row][column] if table.keys else magnitude(table.rows[row][column])
    if isinstance(key, str) or key is None or not math.isfinite(key):
        return None
    return key if isinstance(key, int) else float(f"{key:.6g}")


def table_html(table: Table) -> str:
    columns = table.columns

    def opening(tag: str, column: int, key: float | None = None) -> str:
        number = " class=number" * table.headers[column].startswith(">")
        return f"<{tag}{number}{'' if key is None else f' data-key={key:.12g}'}>"

    def row(at: int, cells: Sequence[str]) -> str:
        keys = {column: sort_key(table, at, column) for column in columns if table.headers[column].startswith(">")}
        inner = (f"{opening('td', column, keys.get(column))}{text(cells[column])}</td>" for column in columns)
        return f"<tr>{''.join(inner)}</tr>"

    head = "".join(f"{opening('th', column)}{text(table.headers[column].lstrip('>'))}</th>" for column in columns)
    body = "".join(row(at, cells) for at, cells in enumerate(table.rows))
    footnote = "".join(f"<p class=hint>{text(note)}</p>" for note in filter(None, [table.footnote, *table.notes]))
    long = " long" if len(table.rows) > _LONG_TABLE else ""
    return (
        f"<section><div class=bar><h2>{text(table.title)}</h2></div>{footnote}<div class='scroll{long}'>"
        f"<table class=sortable><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div></section>"
    )
