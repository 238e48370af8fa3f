"""A trace in the JSON that Perfetto opens: a process a host, a slice a call, and a counter track a series."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import BinaryIO

import numpy as np

from uncore_plugin.analysis.marks import MarkIndex, mark_spans
from uncore_plugin.analysis.selection import Part
from uncore_plugin.analysis.series import Floats, SeriesData
from uncore_plugin.report.export.pieces import linked_batches, modes_of
from uncore_plugin.report.timeline import shown_unit
from uncore_plugin.trace.read.reader import ENTER, Batch, Progress, Samples, TraceReader, join_samples
from uncore_plugin.trace.read.series_info import Mode, SeriesInfo

_LINES_AT_ONCE = 10_000


def _microseconds(time: Floats) -> list[float]:
    return list((np.maximum(time, 0) * 1e6).round(3).tolist())


class _Export:
    """Earlier passes find pauses, gaps and each series' mode. The last one writes."""

    def __init__(self, archive: TraceReader, part: Part, progress: Progress) -> None:
        self.archive = archive
        self.part = part
        self.progress = progress
        self.hosts: dict[str, int] = {}
        self.tracks: dict[tuple[str, str], str] = {}
        self.modes = modes_of(archive, part, progress)
        marks = defaultdict(list)
        series: set[SeriesInfo] = set()
        if any(info.role for info in archive.members):
            with TraceReader(archive.anchor) as first:
                for batch in self._batches(first, regions=False):
                    series.update(batch.samples)
                    for info, samples in batch.samples.items():
                        if info.role:
                            marks[info].append(Samples(*(array.copy() for array in vars(samples).values())))
        self.marks = {info: join_samples(pieces) for info, pieces in marks.items()}
        self.mark_index = MarkIndex(series, self.marks)

    def _batches(self, archive: TraceReader, regions: bool) -> Iterator[Batch]:
        part = self.part
        return archive.batches(part.wants, start=part.start, end=part.end, regions=regions, progress=self.progress)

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

    def _counter(self, info: SeriesInfo, samples: Samples) -> Iterator[str]:
        mode = self.part.mode_of(info) or self.modes.get(info, info.mode)
        series = SeriesData(info, samples, self.mark_index.of(info), mode)
        yield from self._process(info.host)
        unit = shown_unit(series)
        name = json.dumps(info.label if unit in ("", "#") else f"{info.label} ({unit})")
        head = f'{{"ph":"C","pid":{self.hosts[info.host]},"name":{name},"ts":'
        values = series.values if mode in (Mode.LEVEL, Mode.LEVEL_UNTIL_NEXT) else series.rates
        for stamp, value in zip(_microseconds(series.time), values.tolist(), strict=False):
            if math.isfinite(value):
                yield f'{head}{stamp},"args":{{"value":{value}}}}}'

    def _marks(self) -> Iterator[str]:
        for info, samples in self.marks.items():
            if info.role and info.role.holds_lengths:
                track = info.label
                yield from self._thread(info.host, track)
                head = f'{{"ph":"X",{self.tracks[info.host, track]},"name":"{info.role.value}: not counted"'
                for start, end in zip(*map(_microseconds, mark_spans(samples)), strict=True):
                    yield f'{head},"ts":{start},"dur":{end - start:.3f}}}'

    def lines(self) -> Iterator[str]:
        names = [json.dumps(name) for name in self.archive.region_names]
        for batch, linked in linked_batches(self._batches(self.archive, regions=True)):
            for info, samples in linked.items():
                if not info.role:
                    yield from self._counter(info, samples)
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
