"""Samples as CSV, a row each, and tables as CSV."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, BinaryIO

from numpy.typing import NDArray

from uncore_plugin.report.export.cells import cell
from uncore_plugin.report.export.tables import Coded, Columns
from uncore_plugin.report.export.values import Rows
from uncore_plugin.trace.read.series_info import SeriesInfo

HEADER = "time_s,host,package,box,location,name,value,unit\n"


def _values(info: SeriesInfo, raw: NDArray[Any]) -> list[Any]:
    """Integers stay exact. What was not counted is empty."""
    above, below = info.scale.numerator, info.scale.denominator
    if not info.coverage:
        return [""] * len(raw)
    if raw.dtype.kind == "f":
        return ["" if math.isnan(value) else value for value in (raw * float(info.scale)).tolist()]
    if below > 1:
        return [value * above / below for value in raw.tolist()]
    return [value * above for value in raw.tolist()] if above > 1 else list(raw.tolist())


def write_csv(found: Iterable[Rows], out: BinaryIO) -> None:
    out.write(HEADER.encode())
    shared, stamps = None, []
    for info, time, raw in found:
        if time is not shared:
            shared, stamps = time, [f"{moment:.9f}" for moment in time.tolist()]
        package = "" if info.package is None else str(info.package)
        middle = ",".join(map(cell, (info.host, package, info.box, info.location, info.name)))
        unit = cell(info.unit)
        rows = [f"{stamp},{middle},{value},{unit}\n" for stamp, value in zip(stamps, _values(info, raw), strict=True)]
        out.write("".join(rows).encode())


def write_table(columns: Columns, out: BinaryIO) -> None:
    """Any table of `export/tables.py`. A missing value is an empty cell."""

    def cells(column: NDArray[Any] | Coded) -> list[str]:
        if isinstance(column, Coded):
            labels = ["" if label is None else cell(str(label)) for label in column.labels]
            return [labels[code] for code in column.codes.tolist()]
        return [str(value) if math.isfinite(value) else "" for value in column.tolist()]

    rows = [list(columns), *zip(*map(cells, columns.values()), strict=True)]
    out.write("".join(",".join(row) + "\n" for row in rows).encode())
