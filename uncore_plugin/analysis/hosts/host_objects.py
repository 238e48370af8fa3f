"""What one host's summary says about data objects."""

from __future__ import annotations

from collections.abc import Iterator

from uncore_plugin.analysis.findings.first_touch import first_touch
from uncore_plugin.analysis.findings.reallocation import reallocation
from uncore_plugin.analysis.profile.activities import ThreadTimes
from uncore_plugin.analysis.profile.estimates import Estimator
from uncore_plugin.analysis.profile.filters import select
from uncore_plugin.analysis.profile.grouping import Grouping
from uncore_plugin.analysis.profile.object_breakdown import DIVIDED_BY, ObjectBreakdown
from uncore_plugin.analysis.profile.object_facts import ObjectFacts
from uncore_plugin.analysis.summary.query import OBJECT, OWN_FUNCTION, Query
from uncore_plugin.analysis.summary.records import Finding, ObjectRow
from uncore_plugin.analysis.summary.summary import Breakdown


class HostObjects:
    """For one query. `functions` estimates all functions, and `others` groups by the query's other key."""

    def __init__(self, functions: Estimator, others: Grouping | None, query: Query) -> None:
        self._functions, self._others, self._query, self._rows = functions, others, query, functions.profile.rows
        self._selection = select(self._rows, query)
        self._all = ObjectFacts(self._rows, query.own, self._selection.threads | True)
        self._is_divided = OBJECT in query.by or (not query.by and query.lead == OWN_FUNCTION and query.fitted)

    def breakdowns(self) -> list[Breakdown]:
        by = self._query.by or (OBJECT,)
        return (
            [ObjectBreakdown(self._functions, by, self._others, self._selection).breakdown()]
            if self._is_divided
            else []
        )

    def table(self) -> list[ObjectRow]:
        if self._query.by and OBJECT not in self._query.by:
            return []
        threads = self._selection.threads
        return list((self._all if threads.all() else ObjectFacts(self._rows, self._query.own, threads)).table())

    def findings(self, times: ThreadTimes) -> Iterator[Finding]:
        yield from first_touch(self._rows, self._query.own, times.activity)
        yield from reallocation(self._all, float(times.seconds.sum()))

    def warnings(self) -> Iterator[str]:
        cause = self._all.objects.settings.no_accesses
        has_bytes = any(each.counted and each.info.name in DIVIDED_BY for each in self._functions.profile.data.series)
        if self._is_divided and has_bytes and cause:
            yield f"Bytes are not divided by object, as loads and stores could not be sampled: {cause}."
