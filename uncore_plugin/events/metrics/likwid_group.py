"""A user's LIKWID performance group as a metric: its uncore events, and the formulas that need no others."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from uncore_plugin._errors import UsageError
from uncore_plugin.events.metrics.formula import MAX_LENGTH, TIME, Formula, parse_formula, rename_variables
from uncore_plugin.events.model import Derived, Selection, SeriesRequest
from uncore_plugin.events.spellings.likwid import COUNTER
from uncore_plugin.events.spellings.resolve import explained, resolve
from uncore_plugin.events.target import MissingError, Target
from uncore_plugin.events.text import MAX_EVENTS, has_control_character, nearest

_SECTIONS = ("SHORT", "EVENTSET", "METRICS", "LONG", "REQUIRE_NOHT")
_OTHER_COUNTER = re.compile(
    r"(FIXC|C?PMC|UPMC|TMP|TMA|VTG|DFC|UMC\d+C)\d+|(IBAND|IUTIL|MDEV|HBM)\w+|IBOX\d(PORT\d|CLK)"
)
_LIKWID_VARIABLES = ("INVERSECLOCK", "NUM_NUMADOMAINS", "NUM_SOCKETS")
_OPTIONS = re.compile(r"(?<=\w):[A-Za-z_]\w*(?:=\w+)?")
_LABEL = re.compile(r"([^\[]+?) ?\[([^\[\]]*+)\]")
_SUM = re.compile(r"\b[A-Z]\w*+(?:\s*\+\s*[A-Z]\w*+)+")
_MAX_WORDS = 400


@dataclass(frozen=True)
class _Line:
    place: str
    words: list[str]


def select_group(target: Target, path: Path, text: str) -> Selection:
    sections = _sections(path, text)
    series: dict[str, SeriesRequest] = {}
    absent: dict[str, MissingError] = {}
    spellings: dict[str, str] = {}
    for line in sections["EVENTSET"]:
        with explained(line.place):
            counter, spelling = _event(line.words)
            if counter in spellings:
                raise UsageError(f"the counter {counter} is used twice.")
            spellings[counter] = spelling
            try:
                if COUNTER.fullmatch(counter):
                    series[counter] = resolve(target, spelling)
            except MissingError as error:
                absent[counter] = error
    if not series:
        raise next(iter(absent.values()), UsageError(f"{path}: the group has no uncore events."))

    derived: dict[str, Derived] = {}
    skipped = []
    for line in sections["METRICS"]:
        with explained(line.place):
            label, formula = _metric(line.words, spellings)
        inputs = {name: series[name].name for name in formula.variables if name in series}
        formula = _without_absent_boxes(formula, spellings, absent)
        if not inputs or set(formula.variables) - {TIME, *inputs}:
            skipped.append(label)
            continue
        name, unit = found.groups() if (found := _LABEL.fullmatch(label)) else (label, "")
        name = label if name in derived else name
        if name in derived:
            raise UsageError(f"{line.place}: the metric {label} is defined twice.")
        derived[name] = Derived(name, formula.text, unit, inputs)

    others = [spelling for counter, spelling in spellings.items() if counter not in series and counter not in absent]
    lists = {
        "left out, as only the uncore boxes and energy are counted": others,
        "left out, as this machine lacks them": [spellings[counter] for counter in absent],
        "metrics left out, as they need other events": skipped,
        "this machine has boxes that the group does not name, so its sums are partial": _unnamed(
            target, series.values()
        ),
    }
    notes = tuple(f"{path.name}: {what}: {', '.join(names)}." for what, names in lists.items() if names)
    return Selection(tuple(series.values()), tuple(derived.values()), notes)


def _sections(path: Path, text: str) -> dict[str, list[_Line]]:
    sections: dict[str, list[_Line]] = {name: [] for name in _SECTIONS}
    current = ""
    for number, raw in enumerate(text.split("\n"), 1):
        line = _Line(f"{path}:{number}", re.sub(r"^\s*#.*|\s#\s.*", "", raw).split())
        first = line.words[0].upper() if line.words else ""
        if first in _SECTIONS and (len(line.words) == 1 or current != "METRICS"):
            current = first
        elif current == "LONG" and sections["METRICS"]:
            break
        elif first and current in ("EVENTSET", "METRICS"):
            if has_control_character("".join(line.words)):
                raise UsageError(f"{line.place}: the line holds a control character.")
            if len(sections[current]) == MAX_EVENTS:
                raise UsageError(f"{line.place}: {current} has more lines than the limit of {MAX_EVENTS:,}.")
            sections[current].append(line)
    if not sections["EVENTSET"]:
        raise UsageError(f"{path}:1: a LIKWID group needs a line EVENTSET, followed by lines of COUNTER EVENT.")
    return sections


def _event(words: list[str]) -> tuple[str, str]:
    """The counter, and the event in the spelling of LIKWID's command line."""
    counter, *options = words[0].upper().split(":")
    if len(words) != 2 or not (COUNTER.fullmatch(counter) or _OTHER_COUNTER.fullmatch(counter)):
        raise UsageError(
            f"expected a counter and an event, as in `MBOX0C0 CAS_COUNT_RD`, found {' '.join(words)[:80]!r}."
        )
    event, *more = words[1].upper().split(":")
    return counter, ":".join((event, counter, *options, *more)).replace("=0X", "=0x")


def _metric(words: list[str], counters: Iterable[str]) -> tuple[str, Formula]:
    """LIKWID takes the last word for the formula. People put spaces around operators, so take those words too."""
    if len(words) > _MAX_WORDS or sum(map(len, words)) > MAX_LENGTH:
        raise UsageError(f"the line is too long. The limits are {_MAX_WORDS} words and {MAX_LENGTH:,} characters.")
    if len(words) < 2:
        raise UsageError(f"expected a name and a formula, found {words[0][:80]!r}.")
    known = [TIME, *counters, *_LIKWID_VARIABLES]
    starts = [start for start in range(1, len(words)) if not _continues(words[start - 1], words[start])] or [1]
    text = _OPTIONS.sub("", " ".join(words[starts[-1] :]))
    formula = parse_formula(rename_variables(text, lambda name: TIME if name.lower() == TIME else name.upper()))
    for name in formula.variables:
        if name not in known:
            raise UsageError(f"the formula uses {name}, which the EVENTSET does not have.{nearest(name, known)}")
    return " ".join(words[: starts[-1]]), formula


def _continues(before: str, word: str) -> bool:
    """Whether the space between two words lies inside a formula."""
    return before[-1] in "+-*/(," or (word[0] in "+-*/)," and before[-1] != "]")


def _kind(spelling: str) -> str:
    """An event without its box's number."""
    return re.sub(r"(?<=:)([A-Z][A-Z0-9]*?[A-Z])\d+(C\d|FIX)", r"\1\2", spelling)


def _without_absent_boxes(formula: Formula, spellings: Mapping[str, str], absent: Container[str]) -> Formula:
    """A box that the machine lacks adds nothing to a sum over boxes. Anywhere else it must not become a zero."""

    def shorten(found: re.Match[str]) -> str:
        names = re.split(r"\s*\+\s*", found[0])
        counted = {_kind(spellings[name]) for name in names if name in spellings and name not in absent}
        return "+".join("0" if name in absent and _kind(spellings[name]) in counted else name for name in names)

    return parse_formula(_SUM.sub(shorten, formula.text))


def _unnamed(target: Target, series: Iterable[SeriesRequest]) -> list[str]:
    named: dict[str, set[int]] = {}
    for event in (event for one in series for event in one.events if event.instances):
        named.setdefault(event.pmu, set()).update(event.instances or ())
    unnamed: list[str] = []
    for pmu, numbers in named.items():
        family = target.families[pmu]
        real = family.box.likwid_numbers if family.box and family.box.likwid_numbers else target.numbers(family)
        unnamed += (f"{pmu}_{number}" for number in target.numbers(family) if number in real and number not in numbers)
    return unnamed
