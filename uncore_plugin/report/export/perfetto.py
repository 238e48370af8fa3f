"""A trace in the JSON that Perfetto opens: a process a host, a slice a call, and a counter track a series."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np

from uncore_plugin.analysis.series.marks import mark_spans
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.analysis.series.series_data import Floats, SeriesData
from uncore_plugin.report.curves import shown_unit
from uncore_plugin.report.export.pieces import SeriesPieces
from uncore_plugin.trace.read.reader import ENTER, Progress, TraceReader
from uncore_plugin.trace.read.series_info import Mode

_LINES_AT_ONCE = 10_000


def _microseconds(time: Floats) -> list[float]:
    return list((np.maximum(time, 0) * 1e6).round(3).tolist())


class _Export:
    def __init__(self, archive: TraceReader, part: Part, progress: Progress) -> None:
        self.archive = archive
        self.pieces = SeriesPieces(archive, part, progress)
        self.hosts: dict[str, int] = {}
        self.tracks: dict[tuple[str, str], str] = {}

    def _process(self, host: str) -> Iterator[str]:
        if host not in self.hosts:
            self.hosts[host] = len(self.hosts) + 1
            name = f"{host} (simulated)" if self.archive.simulated else host
            yield json.dumps({"ph": "M", "name": "process_name", "pid": self.hosts[host], "args": {"name": name}})

    def _thread(self, host: str, name: str) -> Iterator[str]:
        yield from self._process(host)
        if (host, name) not in self.tracks:
            ids = {"pid": self.hosts[host], "tid": 1_000_000 + len(self.tracks)}
            self.tracks[host, name] = json.dumps(ids)[1:-1]
            yield json.dumps({"ph": "M", "name": "thread_name", **ids, "args": {"name": name}})

    def _counter(self, series: SeriesData) -> Iterator[str]:
        info, mode = series.info, series.mode
        yield from self._process(info.host)
        unit = shown_unit(series)
        name = json.dumps(info.label if unit in ("", "#") else f"{info.label} ({unit})")
        head = f'{{"ph":"C","pid":{self.hosts[info.host]},"name":{name},"ts":'
        values = series.values if mode in (Mode.LEVEL, Mode.LEVEL_UNTIL_NEXT) else series.rates
        for stamp, value in zip(_microseconds(series.time), values.tolist(), strict=False):
            if math.isfinite(value):
                yield f'{head}{stamp},"args":{{"value":{value}}}}}'

    def _marks(self) -> Iterator[str]:
        for info, samples in self.pieces.marks.items():
            if info.role and info.role.holds_lengths:
                track = info.label
                yield from self._thread(info.host, track)
                head = f'{{"ph":"X",{self.tracks[info.host, track]},"name":"{info.role.value}: not counted"'
                for start, end in zip(*map(_microseconds, mark_spans(samples)), strict=True):
                    yield f'{head},"ts":{start},"dur":{end - start:.3f}}}'

    def lines(self) -> Iterator[str]:
        names = [json.dumps(name) for name in self.archive.region_names]
        for batch, found in self.pieces.read(regions=True):
            for series in found:
                yield from self._counter(series)
            if len(events := batch.events):
                yield from self._thread(batch.location.host, batch.location.label)
                track = self.tracks[batch.location.host, batch.location.label]
                columns = _microseconds(events["time"]), events["region"].tolist(), events["flags"].tolist()
                for stamp, region, flags in zip(*columns, strict=True):
                    yield f'{{"ph":"{"B" if flags & ENTER else "E"}",{track},"name":{names[region]},"ts":{stamp}}}'
        yield from self._marks()


def write_perfetto(archive: TraceReader, part: Part, out: BinaryIO, progress: Progress) -> None:
    about = json.dumps({"format_version": 1, "simulated": archive.simulated})
    lines, separator = _Export(archive, part, progress).lines(), "\n"
    out.write(b'{"traceEvents":[')
    while some := list(islice(lines, _LINES_AT_ONCE)):
        out.write((separator + ",\n".join(some)).encode())
        separator = ",\n"
    out.write(f'\n],"displayTimeUnit":"ns","otherData":{about}}}\n'.encode())
