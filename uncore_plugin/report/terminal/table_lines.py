"""A table as lines of text. Names give way to the terminal's width, and no figure is ever cut or wrapped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.text import Text

from uncore_plugin._units import printable
from uncore_plugin.analysis.summary.query import CALLER, DIMENSIONS
from uncore_plugin.analysis.summary.summary import KEY_SEPARATOR
from uncore_plugin.report.tables import LIBRARY_HEADER, Table
from uncore_plugin.report.terminal.names import fitted

_NAME_HEADERS = {*DIMENSIONS, CALLER, "from", "to"}
_NARROWEST_NAMES, _WIDEST_LIBRARY = 40, 32
_SPACE = "  "


def _widest(cells: Sequence[str]) -> int:
    return max(map(cell_len, cells))


def _fitted(header: str, cells: Sequence[str], width: int) -> list[str]:
    """With two keys, each is shortened by itself, and the longer gets the room that the other leaves."""
    if KEY_SEPARATOR not in header or not all(KEY_SEPARATOR in each or each.startswith("(") for each in cells):
        return fitted(cells, width)
    first, joints, second = zip(*(each.partition(KEY_SEPARATOR) for each in cells), strict=True)
    half = width // 2
    firsts, seconds = (
        fitted(own, max(half, width - _widest(other) - len(KEY_SEPARATOR)))
        for own, other in ((first, second), (second, first))
    )
    return list(map("".join, zip(firsts, joints, seconds, strict=True)))


class TableLines:
    def __init__(self, table: Table) -> None:
        self._table = table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        table = self._table
        headers = [table.headers[column] for column in table.columns]
        columns = [[printable(row[column]) for row in table.rows] for column in table.columns]
        columns = [
            fitted(cells, _WIDEST_LIBRARY) if header == LIBRARY_HEADER else cells
            for header, cells in zip(headers, columns, strict=True)
        ]
        of_names = [place for place, header in enumerate(headers) if header.split(KEY_SEPARATOR)[0] in _NAME_HEADERS]
        widths = [_widest([header.lstrip(">"), *cells]) for header, cells in zip(headers, columns, strict=True)]
        room = console.width - len(_SPACE) * len(widths) - sum(widths) + sum(widths[place] for place in of_names)
        for place in of_names:
            columns[place] = _fitted(headers[place], columns[place], max(room // len(of_names), _NARROWEST_NAMES))
            widths[place] = _widest([headers[place], *columns[place]])
        yield Text(printable(table.title), "bold")
        for number, row in enumerate([[header.lstrip(">") for header in headers], *zip(*columns, strict=True)]):
            cells = []
            for text, header, width in zip(row, headers, widths, strict=True):
                padding = " " * (width - cell_len(text))
                cells.append(padding + text if header.startswith(">") else text + padding)
            yield Text((_SPACE + _SPACE.join(cells)).rstrip(), "" if number else "dim")
        for note in filter(None, [table.footnote, *table.notes]):
            yield Text(_SPACE + printable(note), "dim")
