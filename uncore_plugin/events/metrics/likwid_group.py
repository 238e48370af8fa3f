"""A user's LIKWID performance group as a metric: its uncore events, and the formulas that need no others."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._words import listing
from uncore_plugin.events.metrics.formula import MAX_LENGTH, TIME, Formula, parse_formula, rename_variables
from uncore_plugin.events.model import Derived, Selection, SeriesRequest
from uncore_plugin.events.spellings.equivalents import metrics_like
from uncore_plugin.events.spellings.likwid import COUNTER
from uncore_plugin.events.spellings.resolve import explained, resolve
from uncore_plugin.events.target import MissingError, Target
from uncore_plugin.events.text import MAX_EVENTS, has_control_character, nearest

_SECTIONS = ("SHORT", "EVENTSET", "METRICS", "LONG", "REQUIRE_NOHT")
_CORE_COUNTER = re.compile(r"(FIXC|PMC|TMP|TMA|VTG)\d+")
_UNREAD_COUNTER = re.compile(r"UPMC\d+|(IBAND|IUTIL|MDEV|HBM)\w+|IBOX\d(PORT\d|CLK)|[A-Z][A-Z0-9]{1,8}\d(C\d|FIX)")
_FOR_CORES = "Give core events with -e: `uncore-trace list events` shows them."
_LIKWID_VARIABLES = ("INVERSECLOCK", "NUM_NUMADOMAINS", "NUM_SOCKETS")
_OPTIONS = re.compile(r"(?<=\w):[A-Za-z_]\w*(?:=\w+)?")
_LABEL = re.compile(r"([^\[]+?) ?\[([^\[\]]*+)\]")
_SUM = re.compile(r"\b[A-Z]\w*+(?:\s*\+\s*[A-Z]\w*+)+")
_MAX_WORDS = 400


@dataclass(frozen=True)
class _Line:
    place: str
    words: list[str]


@dataclass
class _EventSet:
    """Each is by counter."""

    spellings: dict[str, str] = field(default_factory=dict)
    series: dict[str, SeriesRequest] = field(default_factory=dict)
    absent: dict[str, UncoreError] = field(default_factory=dict)
    """The machine lacks them."""
    unknown: dict[str, UncoreError] = field(default_factory=dict)


def select_group(target: Target, path: Path, text: str, is_offered: Callable[[str], bool]) -> Selection:
    """`is_offered` says whether the target has one of our own metrics."""
    sections = _sections(path, text)
    events = _event_set(target, sections["EVENTSET"])
    series, spellings, failed = events.series, events.spellings, events.unknown | events.absent

    def ours(subjects: Iterable[str]) -> str:
        names = [f"-M {name}" for name in metrics_like(" ".join(subjects)) if is_offered(name)]
        return f"Related built-in metrics: {', '.join(names)}." if names else ""

    if not series:
        labels = (" ".join(line.words[:-1]) for line in sections["METRICS"] if len(line.words) == 2)
        error = next(iter(failed.values()), UsageError(f"{path}: the group has no uncore events. {_FOR_CORES}"))
        subjects = [path.stem, *([spellings[counter] for counter in failed] or labels)]
        raise type(error)(f"{error}\n{ours(subjects)}".strip())

    derived, skipped = _metrics(sections["METRICS"], events)
    others = [spelling for counter, spelling in spellings.items() if counter not in series and counter not in failed]
    has = "this chip can have" if target.on_paper else "this machine has"
    numbered = (one for counter, one in series.items() if _is_numbered(counter))
    lists = {
        "left out, as only the uncore boxes and energy are counted": others,
        "left out, as this machine lacks them": [spellings[counter] for counter in events.absent],
        f"{has} boxes that the group does not name, so its sums are partial": _unnamed(target, numbered),
    }
    notes = [f"{path.name}: {what}: {listing(names)}." for what, names in lists.items() if names]
    notes += _why_unknown(events)
    if skipped:
        notes.append(f"{path.name}: metrics left out, as they need other events or variables: {', '.join(skipped)}.")
    if advice := ours([*skipped, *(spellings[counter] for counter in events.unknown)]):
        notes[-1] += f" {advice}"
    return Selection(tuple(series.values()), tuple(derived), tuple(notes))


def _event_set(target: Target, lines: Iterable[_Line]) -> _EventSet:
    events = _EventSet()
    for line in lines:
        with explained(line.place):
            counter, spelling = _event(line.words)
            if counter in events.spellings:
                raise UsageError(f"the counter {counter} is used twice.")
        events.spellings[counter] = spelling
        try:
            with explained(line.place):
                if COUNTER.fullmatch(counter):
                    events.series[counter] = _on_one_box(target, counter, resolve(target, spelling))
                elif _UNREAD_COUNTER.fullmatch(counter):
                    raise UsageError(f"cannot count {spelling}: the tables do not know this kind of uncore counter.")
        except UncoreError as error:
            (events.absent if isinstance(error, MissingError) else events.unknown)[counter] = error
    return events


def _is_counter(name: str) -> bool:
    return any(kind.fullmatch(name) for kind in (COUNTER, _CORE_COUNTER, _UNREAD_COUNTER))


def _is_numbered(counter: str) -> bool:
    found = COUNTER.fullmatch(counter)
    return bool(found and found[2])


def _on_one_box(target: Target, counter: str, series: SeriesRequest) -> SeriesRequest:
    """In a group, a counter such as `M2MC0` is one register. A sum over the boxes would multiply a clock."""
    (event,) = series.events
    numbers = target.numbers(target.families[event.pmu])
    if event.instances or "*" in counter or len(numbers) < 2:
        return series
    return replace(series, events=(replace(event, instances=numbers[:1]),))


def _why_unknown(events: _EventSet) -> list[str]:
    """One note for an event, however many boxes it is on."""
    errors: dict[str, list[UncoreError]] = {}
    for counter, error in events.unknown.items():
        errors.setdefault(_kind(events.spellings[counter]), []).append(error)
    notes = []
    for first, *rest in errors.values():
        where = f" on all {len(rest) + 1} boxes" if rest else ""
        notes.append(f"{' '.join(str(first).splitlines())} It is left out{where}.")
    return notes


def _metrics(lines: Iterable[_Line], events: _EventSet) -> tuple[list[Derived], list[str]]:
    """Those that can be computed, and the labels of the others."""
    derived: dict[str, Derived] = {}
    skipped, series = [], events.series
    for line in lines:
        with explained(line.place):
            label, formula = _metric(line.words, events.spellings)
        formula = _without_absent_boxes(formula, events.spellings, events.absent)
        counters = [name for name in formula.variables if name != TIME] or [next(iter(series))]
        if any(counter not in series for counter in counters):
            skipped.append(label)
            continue
        name, unit = found.groups() if (found := _LABEL.fullmatch(label)) else (label, "")
        name = label if name in derived else name
        if name in derived:
            raise UsageError(f"{line.place}: the metric {label} is defined twice.")
        derived[name] = Derived(name, formula.text, unit, {counter: series[counter].name for counter in counters})
    return list(derived.values()), skipped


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
    if len(words) != 2 or not _is_counter(counter):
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
        if name not in known and not _is_counter(name):  # some of LIKWID's own groups use counters that they lack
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
