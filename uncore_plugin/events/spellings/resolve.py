"""One event, in whichever spelling, to the series that counts it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.events.model import SeriesRequest
from uncore_plugin.events.spellings.core import builtin_event, is_builtin, libpfm_event, tracepoint
from uncore_plugin.events.spellings.energy import powercap_domains
from uncore_plugin.events.spellings.equivalents import equivalent
from uncore_plugin.events.spellings.perf import from_perf_spelling, split_perf_spelling
from uncore_plugin.events.spellings.qualifiers import LETTERS, from_letters, qualified, split_qualifiers
from uncore_plugin.events.target import Target
from uncore_plugin.events.text import MAX_SPELLING, has_control_character

_RAPL = re.compile(r"(?:(?:amd64_)?rapl::)?RAPL_ENERGY_(PKG|DRAM|CORES|GPU|PSYS)", re.IGNORECASE)
"""libpfm's names for the power PMU's events."""
_PAPI_COMPONENT = re.compile(r"^perf_event(?:_uncore)?:::", re.IGNORECASE)
_AMBIGUOUS = {"e": "It means edge detection.", "I": "It inverts the threshold, or is a unit mask."}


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
    spelling = _PAPI_COMPONENT.sub("", text)
    series = _with_slashes(target, spelling) if "/" in spelling else _with_colons(target, spelling)
    events = tuple(replace(event, name=text) for event in series.events)
    return replace(series, name=text if series.name == spelling else series.name, events=events)


def _with_slashes(target: Target, text: str) -> SeriesRequest:
    head, terms, name, modifiers = split_perf_spelling(text)
    is_event = is_builtin(head) or _owners(target, head) or re.search(r"^unc_|[.:]", head, re.IGNORECASE)
    if not is_event or head.lower() in target.families:
        return from_perf_spelling(target, text)
    series = _with_colons(target, ":".join([head, *map("".join, terms)]), from_letters(modifiers))
    return replace(series, name=name)


def _with_colons(target: Target, text: str, more: Iterable[tuple[str, str]] = ()) -> SeriesRequest:
    bare, qualifiers = split_qualifiers(text)
    head, _, last = bare.rpartition(":")
    # perf's letters can be unit masks or libpfm's modifiers too, and then they are those.
    could_be_perfs = LETTERS.fullmatch(last) and "::" not in head and ("." in head or head.islower())
    if LETTERS.fullmatch(last) and (is_builtin(head) or _owners(target, head)):
        series, letters = _by_name(target, head), last
    else:
        try:
            series, letters = _by_name(target, bare), ""
        except UsageError:
            if not could_be_perfs:
                raise
            series, letters = _by_name(target, head), last
    event = qualified(target, series.events[0], [*qualifiers, *from_letters(letters), *more])
    if could_be_perfs and not letters and last in _AMBIGUOUS:
        event = replace(
            event, notes=(*event.notes, f"{text}: {last} is not read as perf's modifier. {_AMBIGUOUS[last]}")
        )
    return replace(series, name=text, events=(event,))


def _owners(target: Target, alias: str) -> list[str]:
    owners = [name for name, family in target.families.items() if alias.lower() in family.aliases]
    return owners or (["power"] if alias.lower() in powercap_domains(target) else [])


def _by_name(target: Target, text: str) -> SeriesRequest:
    if event := builtin_event(target, text):
        return SeriesRequest(text, (event,))
    if energy := _RAPL.fullmatch(text):
        domain = energy[1].lower().replace("dram", "ram")
        return from_perf_spelling(target, f"power/energy-{domain}/")
    alias, *terms = text.split(":")
    owners = [] if "::" in text else _owners(target, alias)
    if len(owners) > 1:
        raise UsageError(f"several PMUs have it. Say which: {', '.join(f'{name}/{alias}/' for name in owners)}.")
    if owners:
        return from_perf_spelling(target, f"{owners[0]}/{','.join([alias, *terms])}/")

    if advice := equivalent(text):
        raise UsageError(advice)

    from uncore_plugin.events.spellings import (
        likwid,
        named,  # these load libpfm, which the spellings above do without
    )

    if likwid.is_likwid_spelling(text):
        return likwid.from_likwid_spelling(target, text)
    tabled = named.is_uncore_name(text) and target.chip and target.chip.libpfm
    if not tabled and (event := tracepoint(target, text) or libpfm_event(target, text, text)):
        return SeriesRequest(text, (event,))
    return SeriesRequest(text, (named.from_name(target, text),))
