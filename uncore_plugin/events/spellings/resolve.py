"""One event, in whichever spelling, to the series that counts it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.events.model import SeriesRequest
from uncore_plugin.events.spellings.core import builtin_event, libpfm_event, tracepoint
from uncore_plugin.events.spellings.perf import from_perf_spelling
from uncore_plugin.events.target import Target
from uncore_plugin.events.text import MAX_SPELLING, has_control_character

_RAPL = re.compile(r"(?:(?:amd64_)?rapl::)?RAPL_ENERGY_(PKG|DRAM|CORES|GPU|PSYS)", re.IGNORECASE)
"""libpfm's names for the power PMU's events."""


@contextmanager
def explained(context: str) -> Iterator[None]:
    """Put what was tried in front of an error, and keep its kind."""
    try:
        yield
    except UncoreError as error:
        raise type(error)(f"{context}: {error}") from None


def resolve(target: Target, text: str) -> SeriesRequest:
    if len(text) > MAX_SPELLING:
        raise UsageError(f"the event {text[:40]!r}... has {len(text):,} characters. The limit is {MAX_SPELLING:,}.")
    if has_control_character(text):
        raise UsageError(f"the event {text!r} holds a control character.")
    with explained(f"cannot count {text}"):
        return _resolve(target, text)


def _resolve(target: Target, text: str) -> SeriesRequest:
    if "/" in text:
        return from_perf_spelling(target, text)
    if event := builtin_event(target, text):
        return SeriesRequest(text, (event,))
    if energy := _RAPL.fullmatch(text):
        domain = energy[1].lower().replace("dram", "ram")
        return _renamed(from_perf_spelling(target, f"power/energy-{domain}/"), text)
    owners = [name for name, family in target.families.items() if text.lower() in family.aliases]
    if len(owners) > 1:
        raise UsageError(f"several PMUs have it. Say which: {', '.join(f'{name}/{text}/' for name in owners)}.")
    if owners:
        return _renamed(from_perf_spelling(target, f"{owners[0]}/{text}/"), text)

    from uncore_plugin.events.spellings import (
        likwid,
        named,  # these load libpfm, which the spellings above do without
    )

    if likwid.is_likwid_spelling(text):
        return _renamed(likwid.from_likwid_spelling(target, text), text)
    tabled = named.is_uncore_name(text) and target.chip and target.chip.libpfm
    if not tabled and (event := tracepoint(target, text) or libpfm_event(target, text, text)):
        return SeriesRequest(text, (event,))
    return SeriesRequest(text, (named.from_name(target, text),))


def _renamed(series: SeriesRequest, text: str) -> SeriesRequest:
    return replace(series, name=text, events=tuple(replace(event, name=text) for event in series.events))
