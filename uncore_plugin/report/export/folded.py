"""Call paths in the folded format of flame graph tools: `main;solve;stencil 1234`."""

from __future__ import annotations

from typing import BinaryIO

from uncore_plugin._errors import UncoreError
from uncore_plugin._units import printable
from uncore_plugin.analysis.hosts.measures import measures_of
from uncore_plugin.analysis.hosts.results import Results

_FRACTIONAL_UNITS = ("s", "J")
_TRIED_COUNTERS = 6
"""The first of these of which the paths have anything gives the weights."""


def write_folded(results: Results, out: BinaryIO, by_time: bool) -> list[str]:
    """Returns what the reader of the file must be told."""
    found = measures_of(results, "path", 0 if by_time else _TRIED_COUNTERS)
    warnings = list(dict.fromkeys([*results.summary.warnings, *found.notes]))
    if not found.paths:
        raise UncoreError(f"{results.data.path} has no call stacks and no regions to fold. Record it with -g.")
    measure = [*found.counters, found.time][0]
    factor = 10**6 if measure.unit in _FRACTIONAL_UNITS else 1  # the tools take whole numbers
    stacks: dict[str | None, str] = {None: ""}
    for path in found.paths:
        stacks[path.region] = f"{stacks[path.parent]};{printable(path.name).replace(';', ':')}"
        if weight := round(measure.own.get(path.region, 0) * factor):
            out.write(f"{stacks[path.region][1:]} {weight}\n".encode())
    unit = f"millionths of a {measure.unit}" if factor > 1 else measure.unit
    if measure is found.time:
        return ["the weights are microseconds of the threads' time.", *warnings]
    return [f"the weights are estimates of {measure.name}, in {unit}.", *warnings]
