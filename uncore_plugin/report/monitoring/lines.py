"""Intervals as JSON Lines or CSV, and the file or pipe that takes them. docs/monitoring.md has the formats."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from uncore_plugin.analysis.live.intervals import Interval
from uncore_plugin.report.export.cells import cell
from uncore_plugin.report.output_file import OutputFile

_COLUMNS = (
    "time", "elapsed_s", "interval_s", "host", "package", "box", "kind", "name", "unit", "value", "rate", "total",
    "counted_fraction", "incomplete", "simulated",
)  # fmt: skip


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _record(interval: Interval) -> dict[str, Any]:
    return {
        "time": round(interval.time, 6),
        "elapsed_s": round(interval.elapsed_s, 9),
        "interval_s": round(interval.length_s, 9),
        "host": interval.host,
        "simulated": interval.summary.simulated,
        "series": [
            {
                "name": each.name,
                "package": each.package,
                "box": each.box,
                "unit": each.unit,
                "value": _finite(each.total) if each.counted_s else None,
                "rate": _finite(each.mean_rate),
                "total": _finite(total),
                "counted_fraction": each.counted_fraction,
                "incomplete": each.incomplete,
            }
            for each, total in zip(interval.summary.series, interval.totals, strict=True)
        ],
        "metrics": [
            {
                "name": each.name,
                "package": each.package,
                "unit": each.unit,
                "value": _finite(each.value),
                "incomplete": each.incomplete,
            }
            for each in interval.summary.metrics
        ],
        "warnings": list(interval.warnings),
    }


def _json_line(interval: Interval) -> str:
    return json.dumps(_record(interval), separators=(",", ":")) + "\n"


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else cell(value) if isinstance(value, str) else str(value)


def _csv_rows(interval: Interval) -> str:
    record = _record(interval)
    rows = [record | row | {"kind": "counter"} for row in record["series"]]
    rows += [record | row | {"kind": "metric"} for row in record["metrics"]]
    return "".join(",".join(_cell(row.get(column)) for column in _COLUMNS) + "\n" for row in rows)


class Format(NamedTuple):
    header: str
    lines: Callable[[Interval], str]


FORMATS = {"jsonl": Format("", _json_line), "csv": Format(",".join(_COLUMNS) + "\n", _csv_rows)}


class LineFile(OutputFile):
    backlog_bytes = 4 << 20

    def __init__(self, form: Format, path: Path | None, force: bool) -> None:
        super().__init__(path, force, form.header.encode())
        self._format = form

    def encode(self, interval: Interval) -> bytes:
        return self._format.lines(interval).encode(errors="backslashreplace")
