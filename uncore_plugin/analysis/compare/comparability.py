"""Why the figures of two runs say nothing about a change in the program."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from uncore_plugin._words import counted, listing
from uncore_plugin.analysis.compare.repeats import Runs
from uncore_plugin.trace.format.run import Run


def obstacles(before: Runs, after: Runs, names: Sequence[str]) -> Iterator[str]:
    """Sentences, each of which keeps the gate from giving a verdict. `names` are the counters that both have."""
    sides = (("before", before), ("after", after))
    for side, runs in sides:
        yield from (f"The run {side} failed: {failure}." for failure in runs.failures)
    if len(before.hosts) != len(after.hosts):
        nodes = (f"{counted(len(runs.hosts), 'node')} {side} ({listing(runs.hosts, 4)})" for side, runs in sides)
        yield f"The runs have different numbers of nodes: {' and '.join(nodes)}."
    if before.simulated != after.simulated:
        yield "One of the runs is simulated, and the other is not."
    if mixed := [name for name in names if (name in before.of_command) != (name in after.of_command)]:
        yield f"One run counted the whole node and the other the command alone: {listing(mixed)}."
    if gaps := [name for name in (*before.incomplete, *after.incomplete) if name in names]:
        yield f"Some readings failed, so these totals are incomplete: {listing(gaps)}."
    lost = [name for name in before.uncounted if name in after.units]
    if lost := lost + [name for name in after.uncounted if name in before.units]:
        yield f"One of the runs has no count of {listing(lost)}."
    yield from _about_extent(before, after)


def _about_extent(before: Runs, after: Runs) -> Iterator[str]:
    """A trace that does not say what ran is taken to hold all of its run."""
    first, second = before.run or Run(), after.run or Run()
    are_known = bool(before.run and after.run)
    for side, one, other in (("before", first, second), ("after", second, first)):
        if one.user_mode_only and not other.user_mode_only and are_known:
            yield f"The run {side} was counted in user mode only, and the other in the kernel too."
        if one.cut and not other.cut and (are_known or one.program):
            yield f"The run {side} was cut by --duration, and the other is not known to be."
        if one.delayed and not other.delayed and are_known:
            yield f"In the run {side} counting began after a delay, and in the other at once."
    lengths = before.duration.mean, after.duration.mean
    if first.cut and second.cut and not math.isclose(*lengths, rel_tol=0.05, abs_tol=0.05):
        yield "The runs were cut after different times: {:.3g} s and {:.3g} s.".format(*lengths)
