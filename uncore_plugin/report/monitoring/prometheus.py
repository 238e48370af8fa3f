"""An interval as Prometheus metrics, and the file for node_exporter's textfile collector."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, Metric, generate_latest

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.analysis.live.intervals import Interval
from uncore_plugin.analysis.summary import records
from uncore_plugin.report.monitoring.names import own_name, unit_of

_TIME = "uncore_last_sample_timestamp_seconds"
_SIGNATURE = f"# HELP {_TIME} ".encode()
_COUNTERS, _GAUGES, _INCOMPLETE = "uncore_series", "uncore_metric", "uncore_series_incomplete"
_HELP = {
    _TIME: "When the latest interval ended.",
    _COUNTERS: "Counts since the start, of the series in the label name.",
    _GAUGES: "The derived metric in the label name, over the latest interval.",
    _INCOMPLETE: "1 if the series had a gap in the latest interval.",
}

_Row = records.SeriesSummary | records.Metric


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


class _Families:
    def __init__(self, simulated: bool) -> None:
        self._common = {"simulated": "true"} if simulated else {}
        self._owners: dict[str, object] = dict.fromkeys(_HELP)
        self.found: dict[str, Metric] = {}

    def add(self, name: str, kind: str, value: float | None, labels: dict[str, str], about: str = "") -> None:
        """What is unknown has no sample."""
        if value is None or not math.isfinite(value):
            return
        if name not in self.found:
            self.found[name] = Metric(name, about or _HELP[name], kind)
        labels = {label: _encodable(text) for label, text in (labels | self._common).items() if text}
        self.found[name].add_sample(f"{name}_total" if kind == "counter" else name, labels, value)

    def add_row(self, row: _Row, kind: str, value: float | None) -> None:
        own, owner = own_name(row.name, row.unit), (row.name, kind)
        if own and self._owners.setdefault(own.text, owner) == owner:
            about = f"{row.name}, {'since the start' if kind == 'counter' else 'over the latest interval'}."
            self.add(own.text, kind, None if value is None else value * own.factor, _place(row), about)
        else:
            is_clock = unit_of(row.name, row.unit) != row.unit
            value = value / 1e9 if value and is_clock else value
            labels = {"name": row.name, "unit": "s" if is_clock else row.unit, **_place(row)}
            self.add(_COUNTERS if kind == "counter" else _GAUGES, kind, value, labels)


def _place(row: _Row) -> dict[str, str]:
    return {"package": "" if row.package is None else str(row.package), "box": getattr(row, "box", "")}


def families_of(interval: Interval) -> Iterable[Metric]:
    families = _Families(interval.summary.simulated)
    families.add(_TIME, "gauge", interval.time, {})
    for series, total in zip(interval.summary.series, interval.totals, strict=True):
        # A total that stands still would read as a rate of zero.
        families.add_row(series, "counter", None if series.incomplete and not series.counted_s else total)
        if series.incomplete:
            families.add(_INCOMPLETE, "gauge", 1, {"name": series.name, **_place(series)})
    for metric in interval.summary.metrics:
        families.add_row(metric, "gauge", metric.value)
    return families.found.values()


class Latest:
    """The collector of the interval that it was last given."""

    def __init__(self) -> None:
        self.interval: Interval | None = None
        self.registry = CollectorRegistry(auto_describe=True)
        self.registry.register(self)

    def collect(self) -> Iterable[Metric]:
        return families_of(self.interval) if self.interval else ()


class TextFile:
    """Each version is written beside the file, under a name that the collector ignores, and then renamed."""

    backlog_bytes = 0
    can_recover = True

    def __init__(self, path: Path, force: bool) -> None:
        self.name = str(path)
        self._path = Path(os.path.realpath(path))
        self._draft = self._path.parent / f".uncore-trace-{os.urandom(8).hex()}.part"
        self._force = force
        self._latest = Latest()

    def encode(self, interval: Interval) -> bytes:
        self._latest.interval = interval
        return generate_latest(self._latest.registry)

    def open(self) -> None:
        if Path(self.name).exists() and not self._path.is_file():
            raise UsageError(f"--format prometheus replaces a regular file, which {self.name} is not.")
        if self._path.exists() and not self._force:
            with self._path.open("rb") as existing:
                if existing.read(len(_SIGNATURE)) not in (_SIGNATURE, b""):
                    raise UncoreError(f"{self.name} exists. Choose another name, or overwrite it with --force.")
        if not self._path.parent.exists():
            self._path.parent.mkdir(parents=True, exist_ok=True)
        self._draft.touch(exist_ok=False)
        self._draft.unlink()

    def write(self, data: bytes) -> None:
        try:
            with self._draft.open("xb") as draft:
                draft.write(data)
            self._draft.replace(self._path)
        except OSError:
            with suppress(OSError):
                self._draft.unlink()
            raise

    def close(self) -> None:
        """The last version stays."""
