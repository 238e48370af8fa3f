"""Says what a view's figures rest on. Nothing here needs NumPy."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from uncore_plugin.analysis.summary.query import Query
from uncore_plugin.analysis.summary.ranking import Ranking
from uncore_plugin.analysis.summary.records import ACCESSES, EVENTS, EXACT, TIME, WALL
from uncore_plugin.analysis.summary.summary import Breakdown
from uncore_plugin.report.breakdown_tables import total_text
from uncore_plugin.report.tables import Table

_BASES = {
    EXACT: "each thread's own counter, read at entries and exits",
    EVENTS: "the threads' own events, in proportion to which the count is divided",
    TIME: "a fit of the count to the time that the threads spent in each row",
    ACCESSES: "each function's count, divided among the objects in proportion to its sampled loads or stores",
}
_EQUAL = "an equal split among the threads, whatever they did"


def basis_sentence(bases: Collection[str], fitted: bool) -> str:
    """Empty without `bases`, as when nothing was counted. The equal split leaves exact figures as they are."""
    words = list(dict.fromkeys(_BASES[each] if fitted or each == EXACT else _EQUAL for each in sorted(bases)))
    return f"Basis: {'partly ' * bool(words[1:])}{', and partly '.join(words)}." if words else ""


def time_basis_sentence(breakdown: Breakdown) -> str:
    if breakdown.clock == WALL:
        return "Basis: the times of entries and exits."
    return f"Basis: call-stack samples, each for {breakdown.period_s * 1e3:.3g} ms of CPU time."


def with_basis(table: Table, breakdown: Breakdown, ranking: Ranking | None, query: Query) -> Table:
    """Add the basis as the last note, in place of the few words on it that follow the footnote's total."""
    if ranking is None:
        return replace(table, notes=[*table.notes, time_basis_sentence(breakdown)])
    before, total, _ = table.footnote.partition(total_text(ranking, query))
    is_fitted = query.fitted and any(row.low is not None for row in ranking.rows)
    return replace(table, footnote=before + total, notes=[*table.notes, basis_sentence(ranking.bases, is_fitted)])
