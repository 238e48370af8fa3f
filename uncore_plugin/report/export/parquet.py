"""Samples as Parquet, with the columns of the CSV."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from uncore_plugin._extras import need
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.report.export.tables import arrow_table, sample_columns
from uncore_plugin.report.export.values import Rows
from uncore_plugin.trace.read.series_info import SeriesInfo

_GROUP_ROWS = 500_000


def write_parquet(found: Iterable[Rows], out: BinaryIO, simulated: bool) -> None:
    pieces: list[tuple[SeriesInfo, Floats, Floats]] = []

    def take() -> Any:
        infos, times, values = zip(*pieces, strict=True) if pieces else ((), (), ())
        pieces.clear()
        return arrow_table(sample_columns(infos, times, values), simulated)

    rows = 0
    with need("pyarrow.parquet", "tables").ParquetWriter(out, take().schema) as writer:
        for info, time, raw in found:
            pieces.append((info, time, raw * (float(info.scale) if info.coverage else np.nan)))
            rows += len(time)
            if rows >= _GROUP_ROWS:
                writer.write_table(take())
                rows = 0
        if pieces:
            writer.write_table(take())
