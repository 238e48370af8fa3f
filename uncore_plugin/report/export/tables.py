"""A trace as pandas or Arrow tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, get_type_hints

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._errors import UsageError
from uncore_plugin._extras import need
from uncore_plugin._native.call_paths import pair_calls
from uncore_plugin.analysis.summary.records import (
    Metric,
    RankSpread,
    RegionMetric,
    RegionRow,
    RegionTime,
    SeriesSummary,
)
from uncore_plugin.trace.read.series_info import SeriesInfo

if TYPE_CHECKING:
    from pandas import DataFrame

    from uncore_plugin.analysis.hosts.results import Results
    from uncore_plugin.analysis.summary.summary import Summary

_ROWS: dict[str, type] = {
    "series": SeriesSummary,
    "metrics": Metric,
    "regions": RegionRow,
    "region_metrics": RegionMetric,
    "region_times": RegionTime,
    "rank_spread": RankSpread,
}
TABLES = ("samples", "calls", *_ROWS)


class Coded(NamedTuple):
    """A column of a few distinct values. A label of None is a missing value."""

    codes: NDArray[Any]
    labels: Sequence[Any]
    kind: type


Columns = dict[str, NDArray[Any] | Coded]


def _coded(values: Sequence[Any], kind: type, repeats: Sequence[int] | int = 1) -> Coded:
    labels: dict[Any, int] = {}
    codes = np.array([labels.setdefault(value, len(labels)) for value in values], np.int32)
    return Coded(np.repeat(codes, repeats), list(labels), kind)


def _chain(arrays: Sequence[NDArray[Any]], dtype: type = np.float64) -> NDArray[Any]:
    return np.concatenate([np.empty(0, dtype), *arrays])


def sample_columns(
    infos: Sequence[SeriesInfo], times: Sequence[NDArray[Any]], values: Sequence[NDArray[Any]]
) -> Columns:
    """The columns of `export --format csv`."""
    counts = [len(time) for time in times]

    def label(name: str, kind: type = str) -> Coded:
        return _coded([getattr(info, name) for info in infos], kind, counts or 1)

    places = {name: label(name, int if name == "package" else str) for name in ("host", "package", "box", "location")}
    return {"time_s": _chain(times), **places, "name": label("name"), "value": _chain(values), "unit": label("unit")}


def _calls(results: Results) -> Columns:
    starts, ends, regions, depths = [], [], [], []
    for events in results.data.threads.values():
        entries, exits, depth = pair_calls(events)
        starts.append(events["time"][entries])
        ends.append(events["time"][exits])
        regions.append(events["region"][entries])
        depths.append(depth)
    counts = [len(start) for start in starts] or 1
    return {
        "host": _coded([thread.host for thread in results.data.threads], str, counts),
        "location": _coded([thread.label for thread in results.data.threads], str, counts),
        "region": Coded(_chain(regions, np.int32), results.data.region_names, str),
        "start_s": _chain(starts),
        "end_s": _chain(ends),
        "depth": _chain(depths, np.int32),
    }


def _columns(results: Results, table: str) -> Columns:
    if table not in TABLES:
        raise UsageError(f"unknown table {table!r}. The choices: {', '.join(TABLES)}.")
    if table == "samples":
        return sample_columns(
            results.data.infos, [s.time for s in results.data.series], [s.values for s in results.data.series]
        )
    if table == "calls":
        return _calls(results)
    if table in ("series", "metrics"):
        return _columns_of(table, results.totals if table == "series" else results.metrics, ())
    return summary_columns(results.summary, table)


def summary_columns(summary: Summary, table: str) -> Columns:
    main = summary.main
    tables: dict[str, Sequence[Any]] = {
        "series": summary.series,
        "metrics": summary.metrics,
        "regions": main.rows,
        "region_metrics": main.metrics,
        "region_times": main.times,
        "rank_spread": main.spreads,
    }
    if table not in tables:
        raise UsageError(f"unknown table {table!r}. The choices: {', '.join(tables)}.")
    return _columns_of(table, tables[table], main.by)


def _columns_of(table: str, rows: Sequence[Any], by: Sequence[str]) -> Columns:
    """`keys` becomes a column for each dimension. If one is `region`, that column holds the key alone."""
    columns: Columns = {}
    for name, hint in get_type_hints(_ROWS[table]).items():
        values = [getattr(row, name) for row in rows]
        if name == "keys":
            columns |= {key: _coded([keys[key] for keys in values], str) for key in by}
        elif hint in (float, float | None, int, bool):
            columns[name] = np.array(values, float if hint == float | None else hint)
        else:
            columns[name] = _coded(values, int if hint == int | None else str)
    return columns


def arrow_table(columns: Columns, simulated: bool) -> Any:
    arrow = need("pyarrow", "tables")

    def array(column: NDArray[Any] | Coded) -> Any:
        if not isinstance(column, Coded):
            return arrow.array(column, from_pandas=True)
        if column.kind is int or None in column.labels:
            return arrow.array(column.labels, arrow.int32() if column.kind is int else arrow.string()).take(
                column.codes
            )
        return arrow.DictionaryArray.from_arrays(column.codes, arrow.array(column.labels, arrow.string()))

    metadata = {"uncore_trace.format_version": "1", "uncore_trace.simulated": str(simulated).lower()}
    return arrow.table({name: array(column) for name, column in columns.items()}, metadata=metadata)


def to_arrow(results: Results, table: str) -> Any:
    return arrow_table(_columns(results, table), results.data.simulated)


def to_pandas(results: Results, table: str) -> DataFrame:
    return data_frame(_columns(results, table), results.data.simulated, categorical=table not in _ROWS)


def data_frame(columns: Columns, simulated: bool, categorical: bool = False) -> DataFrame:
    pandas = need("pandas", "tables")

    def array(column: NDArray[Any] | Coded) -> Any:
        if not isinstance(column, Coded):
            return column
        if column.kind is int:
            return pandas.array(column.labels, dtype="Int32").take(column.codes)
        if not categorical:
            return np.array(column.labels, object)[column.codes]
        return pandas.Categorical.from_codes(column.codes, list(column.labels))

    frame: DataFrame = pandas.DataFrame({name: array(column) for name, column in columns.items()})
    frame.attrs["simulated"] = simulated
    return frame
