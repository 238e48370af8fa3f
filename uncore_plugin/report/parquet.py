"""Samples as Parquet, with the columns of the CSV."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np

from uncore_plugin.analysis.selection import Part
from uncore_plugin.analysis.series import Floats
from uncore_plugin.analysis.tables import arrow_table, need, sample_columns
from uncore_plugin.report.stream import totals_in_pieces
from uncore_plugin.trace.reader import Progress, TraceReader
from uncore_plugin.trace.sources import Source

_GROUP_ROWS = 500_000


def write_parquet(archive: TraceReader, part: Part, out: BinaryIO, progress: Progress) -> None:
    pieces: list[tuple[Source, Floats, Floats]] = []

    def take() -> Any:
        sources, times, values = zip(*pieces, strict=True) if pieces else ((), (), ())
        pieces.clear()
        return arrow_table(sample_columns(sources, times, values), archive.simulated)

    rows = 0
    with need("pyarrow.parquet", "tables").ParquetWriter(out, take().schema) as writer:
        for source, time, raw in totals_in_pieces(archive, part, progress):
            pieces.append((source, time, raw * (float(source.scale) if source.coverage else np.nan)))
            rows += len(time)
            if rows >= _GROUP_ROWS:
                writer.write_table(take())
                rows = 0
        if pieces:
            writer.write_table(take())
