"""Intervals as JSON Lines or CSV, and the file or pipe that takes them. docs/monitoring.md has the formats."""

from __future__ import annotations

import errno
import json
import math
import os
import select
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from uncore_plugin._errors import UncoreError
from uncore_plugin.analysis.live import Interval
from uncore_plugin.report.export.cells import cell

_COLUMNS = (
    "time", "elapsed_s", "interval_s", "host", "package", "box", "kind", "name", "unit", "value", "rate", "total",
    "counted_fraction", "incomplete", "simulated",
)  # fmt: skip
_STDOUT = 1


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


class LineFile:
    """No path is standard output. A file that exists is emptied only when there is something to write."""

    backlog_bytes = 4 << 20

    def __init__(self, form: Format, path: Path | None, force: bool) -> None:
        self.name = str(path or "standard output")
        self.can_recover = False
        self._format = form
        self._path = path
        self._force = force
        self._descriptor = None if path else _STDOUT
        self._created = False
        self._length = 0

    def encode(self, interval: Interval) -> bytes:
        return self._format.lines(interval).encode(errors="backslashreplace")

    def open(self) -> None:
        if not (path := self._path):
            return
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            self._created = self.can_recover = True
            return
        except FileExistsError:
            if path.is_file() and not self._force:
                raise UncoreError(f"{path} exists. Choose another name, or overwrite it with --force.") from None
        try:
            self._descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
            self.can_recover = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        except OSError as error:
            if error.errno != errno.ENXIO or not path.is_fifo():  # a named pipe may get its reader later
                raise

    def write(self, data: bytes) -> None:
        if self._descriptor is None:
            self._descriptor = os.open(self.name, os.O_WRONLY)
        if not self.can_recover:
            self._send(self._descriptor, data if self._length else self._format.header.encode() + data)
            self._length += len(data)
            return
        if not self._length:
            os.ftruncate(self._descriptor, 0)
        start = os.lseek(self._descriptor, 0, os.SEEK_END)  # it may have been emptied, as logrotate does
        try:
            self._send(self._descriptor, data if start else self._format.header.encode() + data)
        except OSError:
            os.ftruncate(self._descriptor, start)  # a full disk must not leave half a line
            raise
        self._length += len(data)

    def _send(self, descriptor: int, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(descriptor, data) :]
            except BlockingIOError:
                waiting = select.poll()
                waiting.register(descriptor, select.POLLOUT)
                waiting.poll()

    def close(self) -> None:
        with suppress(OSError):
            if self._path and self._descriptor is not None:
                os.close(self._descriptor)
            if self._path and self._created and not self._length:
                self._path.unlink()
