"""From what the user typed to a `Selection`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from uncore_plugin._errors import UsageError
from uncore_plugin.events.metrics.select import combine, select_metric, split_metrics, with_joint_metrics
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
    """Each item may be a comma list. With neither events nor metrics: the machine's memory traffic and power.

    An event that only one route can count is returned with its refusal, which the planner raises.
    """
    target = Target(machine, event_dir, direct)
    if not events and not metrics:
        return _default(target)
    parts = [Selection((resolve(target, text),)) for text in dict.fromkeys(split_events(events))]
    parts += (select_metric(target, text) for text in split_metrics(metrics))
    if not parts:
        raise UsageError("the lists of events and metrics are empty. Name one, or leave them out to measure memory.")
    return _with_hbm_note(target, with_joint_metrics(combine(parts)))


def _default(target: Target) -> Selection:
    """What the machine has, with a note for what it lacks."""
    parts, errors = [], []
    for name in ("memory", *(["hbm"] if _hbm(target) else []), *([] if target.machine.simulated else ["power"])):
        try:
            parts.append(select_metric(target, name))
        except MissingError as error:
            errors.append(error)
    if not parts:
        raise errors[0]
    return combine([*parts, Selection((), (), tuple(map(str, errors)))])


def _hbm(target: Target) -> str | None:
    """The PMU family of the machine's HBM channels."""
    box = target.chip.boxes.get("hbm") if target.chip else None
    return box.kernel_pmu if box and target.machine.family(box.kernel_pmu) else None


def _with_hbm_note(target: Target, selection: Selection) -> Selection:
    family = _hbm(target)
    if not family or any(event.pmu == family for one in selection.series for event in one.events):
        return selection
    if not any(one.name.startswith("memory_") for one in selection.series):
        return selection
    note = "memory: this machine also has HBM, whose traffic is not in these series. Add -M hbm."
    return replace(selection, notes=(*selection.notes, note))
