"""`doctor --check`: counts a selection for a moment."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import replace

from uncore_plugin._errors import UncoreError
from uncore_plugin._words import listing
from uncore_plugin.analysis.live.intervals import LiveTotals
from uncore_plugin.doctor.checks import NOTE, OK, PROBLEM, Finding
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.counters.tasks import with_permitted_events
from uncore_plugin.record.producers.counters import CounterProducer
from uncore_plugin.record.recording import Recording
from uncore_plugin.record.target import Target
from uncore_plugin.scorep.settings import is_metric, split_list

_SECONDS = 0.2
"""Long enough for events that take turns to get one."""


def try_counting(request: Request, names: Sequence[str], command_only: bool) -> list[Finding]:
    """This process stands for the command. `names` are metrics or events."""
    try:
        items = [item for name in names for item in split_list(name)]
        request = replace(
            request,
            metrics=(*request.metrics, *filter(is_metric, items)),
            events=(*request.events, *(item for item in items if not is_metric(item))),
            follow=("core", "cpu") if command_only else ("core",),
        )
        plan = with_permitted_events(make_plan(request))
        totals = LiveTotals(plan, None)
        counters = CounterProducer(plan, Target(running={os.getpid(): (os.getpid(),)}))
        recording = Recording(plan, [counters], sinks=[totals])
        recording.start()
        try:
            time.sleep(_SECONDS)
        finally:
            summary = totals.total(recording.stop())
    except UncoreError as error:
        return [Finding("selection", PROBLEM, str(error))]
    notes = [Finding("selection", NOTE, warning) for warning in summary.warnings]
    if failed := [each.name for each in summary.series if each.total is None or each.incomplete]:
        return [Finding("selection", PROBLEM, f"Not counted, or not all the time: {listing(failed)}."), *notes]
    counted = f"Counted {listing([each.name for each in summary.series])}{' on the simulator' * summary.simulated}."
    return [Finding("selection", OK, counted), *notes]
