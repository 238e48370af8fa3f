"""Whether a change is for the better. Less of a count, or of time, is taken to be better. Nothing here needs NumPy."""

from __future__ import annotations

from uncore_plugin.analysis.compare.difference import NEGLIGIBLE, Change, Difference

BETTER, WORSE, FAILED = "better", "worse", "failed"
WITHIN_MARGIN, TOO_SMALL, ONE_SIDED = "within the margin", "negligible", "one-sided"
MIXED, UNCHANGED, NO_VERDICT = "mixed", "unchanged", "no verdict"


def outcome(change: Change, total: float) -> str:
    """`total` is that of the change's series, on the side that has more."""
    if change.before is None or change.after is None:
        return ONE_SIDED
    growth = change.after - change.before
    if change.failed:
        return FAILED
    if change.margin and abs(growth) <= change.margin:
        return WITHIN_MARGIN
    return TOO_SMALL if abs(growth) <= NEGLIGIBLE * total else WORSE if growth > 0 else BETTER


def larger_side(change: Change) -> float:
    return max(change.before or 0, change.after or 0)


def verdict(difference: Difference) -> str:
    """By the duration and the counters' totals, unless the gate has failed something."""
    if difference.obstacles:
        return NO_VERDICT
    if any(each.failed for each in (*difference.totals, *difference.regions)):
        return FAILED
    found = {outcome(each, larger_side(each)) for each in difference.totals} & {BETTER, WORSE}
    return MIXED if len(found) > 1 else found.pop() if found else UNCHANGED
