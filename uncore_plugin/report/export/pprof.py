"""The profile in pprof's format: a sample for each stack of each thread, with its estimates and its time."""

from __future__ import annotations

import gzip
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from uncore_plugin._errors import UncoreError
from uncore_plugin._units import SIMULATED, plain_unit, printable
from uncore_plugin._words import listing
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.hosts.host_results import HostResults
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.profile.filters import rank_number
from uncore_plugin.analysis.series.limits import leading_ranking
from uncore_plugin.analysis.series.series_data import Floats
from uncore_plugin.analysis.summary.ranking import Ranking
from uncore_plugin.report.basis import basis_sentence
from uncore_plugin.report.divisions import divided
from uncore_plugin.report.export.pprof_schema import new_profile
from uncore_plugin.report.extent import extent

_MOST_COUNTERS = 16
_UNITS = {"B": ("bytes", 1), "s": ("nanoseconds", 10**9), "ns": ("nanoseconds", 1), "J": ("microjoules", 10**6)}
_UNITS |= dict.fromkeys(("", "events", "cycles", "flop"), ("count", 1))
_UNATTRIBUTED = "(unattributed)"


class _Counter(NamedTuple):
    name: str
    series: Sequence[str]
    unit: str
    factor: int
    """From the series' unit to `unit`. pprof's values are whole numbers."""

    @classmethod
    def of(cls, ranking: Ranking) -> _Counter:
        unit = _UNITS.get(plain_unit(ranking.unit), (f"millionths of {ranking.unit}", 10**6))
        return cls(ranking.name.replace(" ", "_"), ranking.series or [ranking.name], *unit)


class _Writer:
    """Numbers the texts, modules, functions and lines, as pprof's messages refer to them by number."""

    def __init__(self) -> None:
        self.profile = new_profile()
        self._texts: dict[str, int] = {"": 0}
        self._ids: dict[tuple[object, ...], int] = {}

    def text(self, text: str) -> int:
        return self._texts.setdefault(printable(text), len(self._texts))

    def _id(self, table: str, key: object, **fields: Any) -> int:
        if (table, key) not in self._ids:
            items = getattr(self.profile, table)
            self._ids[table, key] = items.add(id=len(items) + 1, **fields).id
        return self._ids[table, key]

    def module(self, path: str) -> int:
        """It claims to have all names, or pprof would look for the file to find them."""
        known = dict.fromkeys(("has_functions", "has_filenames", "has_line_numbers"), True)
        return self._id("mapping", path, filename=self.text(path), **known)

    def location(self, function: str, file: str = "", line: int = 0, module: str = "") -> int:
        number = self._id("function", (function, file), name=self.text(function), filename=self.text(file))
        lines = [{"function_id": number, "line": line}]
        return self._id("location", (number, line, module), mapping_id=self.module(module), line=lines)

    def labels(self, **texts: str) -> list[dict[str, int]]:
        return [{"key": self.text(key), "str": self.text(text)} for key, text in texts.items() if text]

    def compressed(self) -> bytes:
        self.profile.string_table.extend(self._texts)
        return gzip.compress(self.profile.SerializeToString(), compresslevel=6, mtime=0)


def _whole_numbers(values: Floats) -> Floats:
    """Round the running sum of each line. Many fractions of an event would otherwise add up to nothing."""
    return np.diff(np.rint(np.cumsum(values, axis=1)), prepend=0)


def _stacks(writer: _Writer, rows: Rows, chosen: Sequence[int]) -> Iterator[list[int]]:
    """Each row's locations, the innermost first: its sampled frames, or else its marked calls."""
    suffix = " [region]" * bool(rows.sampled)  # a function may have the same name
    of_region = [writer.location(name + suffix) for name in rows.region_names] if rows.marked else []
    of_frame = [writer.location(each.function, each.file, each.line, each.module) for each in rows.frames.sites]
    places = [of_region[each] for each in rows.region_of_call.tolist()]
    places += [of_frame[each] for each in rows.frame_of_sampled.tolist()]
    parents = rows.parent.tolist()
    for row in chosen:
        stack, first = [], rows.first_sampled if row >= rows.first_sampled else 0
        while row >= first:
            stack.append(places[row])
            row = parents[row]
        yield stack


def _thread_labels(writer: _Writer, rows: Rows, host: str) -> Iterator[list[dict[str, int]]]:
    for thread in rows.threads:
        labels = writer.labels(thread=thread.label, host=host)
        if (rank := rank_number(thread.process)) is not None:  # without a unit, pprof takes the number 0 for no label
            labels.append({"key": writer.text("rank"), "num": rank, "num_unit": writer.text("rank")})
        yield labels


def _add_host(
    writer: _Writer, results: Results, host: HostResults, counters: Sequence[_Counter], clocks: Sequence[str]
) -> list[set[str]]:
    """Return each counter's bases."""
    query, rows, name = results.settings.query, host.design.rows, "".join(host.profile.data.hosts[:1])
    grouping = host.grouping(["function" if rows.sampled else "region"], query)
    found = [divided(host, grouping, each.series, query.fitted) for each in counters]
    lines = [np.append(part.by_row, part.rest) * each.factor for part, each in zip(found, counters, strict=True)]
    for clock in clocks:
        lines.append(np.append(rows.seconds((rows.sampled if clock == "cpu" else rows.marked).values()), 0) * 1e9)
    values = np.array(lines)
    if grouping.selection.rows is not None:
        values *= np.append(grouping.selection.rows, False)
    values = _whole_numbers(values)
    if not np.abs(values).sum(axis=1).max() < 2**63:
        raise UncoreError(f"cannot write {results.data.path} for pprof: a count does not fit into its 64 bits.")
    chosen = np.flatnonzero(values[:, :-1].any(axis=0)).tolist()
    of_thread, regions = list(_thread_labels(writer, rows, name)), rows.of_calls(rows.region_of_call)
    for row, stack in zip(chosen, _stacks(writer, rows, chosen), strict=True):
        region = writer.labels(region=rows.region_names[regions[row]]) if regions[row] >= 0 else []
        labels = [*of_thread[rows.thread[row]], *region]
        writer.profile.sample.add(location_id=stack, value=map(int, values[:, row]), label=labels)
    if values[:, -1].any():
        stack = [writer.location(_UNATTRIBUTED)]
        writer.profile.sample.add(location_id=stack, value=map(int, values[:, -1]), label=writer.labels(host=name))
    return [each.bases for each in found]


def _counters(results: Results) -> list[_Counter]:
    """Those that add up and were counted, the leading one first."""
    rankings, totals = results.summary.main.rankings, results.totals
    usable = {each.name for each in totals if each.kind == "counter" and not each.averaged and each.total is not None}
    chosen = [each for each in rankings if each.kind == "counter" and usable >= set(each.series or [each.name])]
    leading = leading_ranking(chosen)
    return [_Counter.of(each) for each in sorted(chosen, key=lambda each: each is not leading)]


def write_pprof(results: Results, out: BinaryIO) -> list[str]:
    """Return what the reader of the file must be told. The file has that too, as its comments."""
    data, summary, writer = results.data, results.summary, _Writer()
    if not summary.breakdowns:
        raise UncoreError(f"{data.path} has no call stacks and no regions for pprof. Record it with -g.")
    counters, every = _counters(results), [host.design.rows for host in results.hosts]
    counters, left_out = counters[:_MOST_COUNTERS], [each.name for each in counters[_MOST_COUNTERS:]]
    clocks = ["cpu"] * any(each.sampled and each.period_s for each in every) + ["wall"] * any(e.marked for e in every)
    types = [*((each.name, each.unit) for each in counters), *((each, "nanoseconds") for each in clocks)]
    if not types:
        raise UncoreError(f"{data.path} has no counts and no times for pprof. {' '.join(summary.warnings)}".strip())
    profile = writer.profile
    writer.module(summary.run.program if summary.run else "")  # pprof takes the first for the program
    bases = [_add_host(writer, results, host, counters, clocks) for host in results.hosts]
    notes = [f"the values are {', '.join(f'{name} ({unit})' for name, unit in types)}."]
    by_basis = defaultdict(list)
    for counter, found in zip(counters, zip(*bases, strict=True), strict=True):
        by_basis[basis_sentence(set().union(*found), summary.query.fitted)].append(counter.name)
    notes += [
        f"Estimates, without their bounds: {listing(names)}. {basis}" for basis, names in by_basis.items() if basis
    ]
    notes += [f"Left out: {listing(left_out, 5)}. Choose counters with --series."] * bool(left_out)
    scope = [summary.run.sentences() if summary.run else "", extent(data.part)]
    scope += [f"Only {summary.query.selection}."] * bool(summary.query.selection)
    told = [*[SIMULATED] * summary.simulated, *notes, *summary.warnings]
    for name, unit in types:
        profile.sample_type.add(type=writer.text(name), unit=writer.text(unit))
    profile.comment.extend(map(writer.text, filter(None, [*scope, *told])))
    profile.default_sample_type = writer.text(types[0][0])
    profile.time_nanos, profile.duration_nanos = data.date_ns or 0, round(summary.duration_s * 1e9)
    out.write(writer.compressed())
    return told
