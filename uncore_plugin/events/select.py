"""From what the user typed to a `Selection`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from uncore_plugin._errors import UsageError
from uncore_plugin.events.metrics.select import combine, select_metric, split_metrics
from uncore_plugin.events.model import Selection
from uncore_plugin.events.spellings.resolve import resolve
from uncore_plugin.events.target import MissingError, Target
from uncore_plugin.events.text import split_events
from uncore_plugin.machine.machine import Machine

__all__ = ["select", "split_events", "split_metrics"]


def select(
    machine: Machine,
    events: Sequence[str],
    metrics: Sequence[str],
    *,
    event_dir: Path | None = None,
    direct: bool = False,
) -> Selection:
    """Each item may be a comma list. With neither events nor metrics: `memory`, and `power` where there is one.

    An event that only one route can count is returned with its refusal, which the planner raises.
    """
    target = Target(machine, event_dir, direct)
    if not events and not metrics:
        parts = [select_metric(target, "memory")]
        with suppress(MissingError):
            power = select_metric(target, "power")
            parts.append(Selection(power.series, power.derived))
        return combine(parts)
    parts = [Selection((resolve(target, text),)) for text in dict.fromkeys(split_events(events))]
    parts += (select_metric(target, text) for text in split_metrics(metrics))
    if not parts:
        raise UsageError("the lists of events and metrics are empty. Name one, or leave them out to measure memory.")
    return combine(parts)
