"""A metric's TOML file, ours or a user's. docs/metrics.md describes the format."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.events.metrics.formula import NAME, TIME, parse_formula
from uncore_plugin.events.text import MAX_EVENTS, choices, has_control_character, nearest, split_events
from uncore_plugin.machine.chips import Chip, chip_names

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 20

Key = tuple[str, ...]
_ANY_CHIP = "other"
_KEY_PART = r"""(?:[\w-]+|"[^"]*"|'[^']*')"""
_KEY_LINE = rf"\s*+(\[*+)\s*+({_KEY_PART}(?:\s*+\.\s*+{_KEY_PART})*+)\s*+[=\]]"
_SCALE = re.compile(r"\d{1,30}/\d{1,30}|(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:e[-+]?\d{1,2})?", re.IGNORECASE)
_TOKEN = re.compile(
    r'''"""(?:\\.?|[^\\])*?(?:"{3,5}|\Z)|"(?:\\.|[^"\\\n])*+"?'''
    r"|'''.*?(?:'{3,5}|\Z)|'[^'\n]*+'?|#[^\n]*+|[\w-]++|[^ \t]",
    re.DOTALL,
)
"""A string, a comment, a bare word or one character. An open string matches too, which keeps the search linear."""
_MOST_LEVELS = 8
_MOST_TABLES = 50_000
_LONGEST_WORD = 1000


@dataclass(frozen=True)
class Place:
    """A key in a file, for errors."""

    path: Path
    text: str
    key: Key = ()

    def __truediv__(self, name: str) -> Place:
        return Place(self.path, self.text, (*self.key, name))

    def __str__(self) -> str:
        """The file, and the first line that defines the key or else the closest table around it."""
        best: tuple[int, int] = (0, -1)
        table: Key = ()
        for number, line in enumerate(self.text.split("\n"), 1):
            if found := re.match(_KEY_LINE, line):
                parts = tuple(part.strip("\"'") for part in re.findall(_KEY_PART, found[2]))
                table, key = (parts, parts) if found[1] else (table, table + parts)
                shared = min(len(key), len(self.key))
                if key[:shared] == self.key[:shared]:
                    best = max(best, (shared, -number))
        return f"{self.path}:{-best[1]}"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except UncoreError as error:
            raise type(error)(f"{self}: {error}") from None


@dataclass(frozen=True)
class Value:
    data: Any
    place: Place

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.place}: {message}")

    def expect(self, kind: type, wanted: str) -> Any:
        if type(self.data) is not kind:
            raise self.error(f"{self.place.key[-1]} must be {wanted}.")
        return self.data

    def children(self) -> dict[str, Value]:
        table = self.expect(dict, "a table, as in [series.NAME]")
        return {name: Value(data, self.place / name) for name, data in table.items()}

    def keys(self, *known: str) -> dict[str, Value]:
        """The children under their lower-case names, which must be among the known ones."""
        found: dict[str, Value] = {}
        for name, child in self.children().items():
            key = name.strip().lower()
            if key not in known:
                raise child.error(f"unknown key {name!r}.{nearest(name, known)}{choices(known)}")
            if found.setdefault(key, child) is not child:
                raise child.error(f"{key} is given twice.")
        return found

    def by_chip(self) -> dict[str, Value]:
        """A value is either one for all chips, or a table whose keys are comma lists of chips."""
        if not isinstance(self.data, dict):
            return {_ANY_CHIP: self}
        values: dict[str, Value] = {}
        for names, child in self.children().items():
            for name in names.lower().replace("_", "-").replace(",", " ").split():
                if name not in (*chip_names(), _ANY_CHIP):
                    raise child.error(f"unknown chip {name!r}.{choices([*chip_names(), _ANY_CHIP])}")
                if values.setdefault(name, child) is not child:
                    raise child.error(f"{name} is given twice.")
        return values

    def text(self) -> str:
        return " ".join(self.expect(str, "text in quotes").split())

    def texts(self) -> list[str]:
        items = self.data if isinstance(self.data, list) else [self.data]
        return [Value(item, self.place).text() for item in items]

    def events(self) -> list[str]:
        texts = self.texts()
        with self.place.blamed():
            return split_events(texts)

    def scale(self) -> Fraction:
        text = str(self.data).replace(" ", "")
        if not _SCALE.fullmatch(text) or re.search(r"/0+$", text) or not 1e-30 <= Fraction(text) <= 1e30:
            raise self.error(f'scale must be a positive number, or a fraction in quotes such as "64/9", not {text!r}.')
        return Fraction(text)


def for_chip(values: Mapping[str, Value], chip: Chip | None) -> Value | None:
    return next((values[key] for key in (*((chip.name, chip.like) if chip else ()), _ANY_CHIP) if key in values), None)


class SeriesEntry(NamedTuple):
    name: str
    place: Place
    events: Mapping[str, Value]
    fallbacks: tuple[Value, ...]
    substitute: Mapping[str, Value]
    substitute_note: str
    note: Mapping[str, Value]
    scale: Mapping[str, Value]
    unit: str
    mean: bool
    optional: bool
    description: str


class DerivedEntry(NamedTuple):
    name: str
    formula: Mapping[str, Value]
    unit: str


class MetricFile(NamedTuple):
    name: str
    description: str
    include: Mapping[str, Value]
    series: tuple[SeriesEntry, ...]
    derived: tuple[DerivedEntry, ...]


def _check_size(path: Path, text: str) -> None:
    """tomllib's memory grows with the square of a key's parts, and by a kilobyte with each table."""
    dots = depth = tables = 0
    for found in _TOKEN.finditer(text):
        first = found[0][0]
        dots = 0 if first in "=,\n" else dots + (first == ".")
        depth += (first in "[{") - (first in "]}")
        tables += first in ".[{"
        if dots >= _MOST_LEVELS:
            problem = f"a key or a value outside quotes has more dotted parts than the limit of {_MOST_LEVELS}"
        elif depth > _MOST_LEVELS:
            problem = f"lists and tables are nested deeper than the limit of {_MOST_LEVELS}"
        elif tables > _MOST_TABLES:
            problem = f"the file has more tables and lists than the limit of {_MOST_TABLES:,}"
        elif first not in "\"'#" and len(found[0]) > _LONGEST_WORD:
            problem = f"a name or a number is longer than the limit of {_LONGEST_WORD:,} characters"
        else:
            continue
        line = text.count("\n", 0, found.start()) + 1
        raise UsageError(f"{path}:{line}: {problem}. A metric's keys look like series.NAME.events.")


def parse_metric_file(path: Path, text: str) -> MetricFile:
    """Checks all of the file, also the parts for other chips. Events are only looked up when it is used."""
    _check_size(path, text)
    try:
        root = Value(tomllib.loads(text), Place(path, text))
    except ValueError as error:
        found = re.fullmatch(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", str(error), re.DOTALL)
        cause, line = (found[1], found[2] or text.count("\n") + 1) if found else ("A value is too large", 1)
        raise UsageError(f"{path}:{line}: this is not valid TOML: {cause[0].lower()}{cause[1:]}.") from None
    for name, child in root.children().items():
        if name.lower() == "format" and str(child.data).strip() not in (f"{FORMAT_VERSION}", f"{FORMAT_VERSION}.0"):
            raise child.error(f"the format is {child.data}, and this release reads format {FORMAT_VERSION}.")
    keys = root.keys("format", "description", "include", "series", "derived")
    entries = {kind: keys[kind].children() if kind in keys else {} for kind in ("series", "derived")}
    if not (entries["series"] or "include" in keys):
        raise root.error("the file defines no series. Add a table [series.NAME] with a key events.")
    for kind, named in entries.items():
        if len(named) > MAX_EVENTS:
            raise keys[kind].error(f"{kind} has {len(named):,} entries. The limit is {MAX_EVENTS:,}.")
    seen = {TIME}
    for name, entry in (*entries["series"].items(), *entries["derived"].items()):
        if not NAME.fullmatch(name):
            raise entry.error(f"{name!r} cannot be used in a formula. Use letters, digits and underscores.")
        if name.lower() in seen:
            raise entry.error(f"the name {name} is taken.")
        seen.add(name.lower())
    return MetricFile(
        path.stem,
        _text(keys, "description"),
        _by_chip(keys, "include"),
        tuple(_series(name, entry) for name, entry in entries["series"].items()),
        tuple(_derived(name, entry) for name, entry in entries["derived"].items()),
    )


def _text(keys: Mapping[str, Value], name: str) -> str:
    text = keys[name].text() if name in keys else ""
    if has_control_character(text):
        raise keys[name].error(f"{name} holds a control character.")
    return text


def _by_chip(keys: Mapping[str, Value], name: str) -> dict[str, Value]:
    return keys[name].by_chip() if name in keys else {}


def _series(name: str, entry: Value) -> SeriesEntry:
    keys = entry.keys(
        "events",
        "fallbacks",
        "substitute",
        "substitute_note",
        "note",
        "scale",
        "unit",
        "mean",
        "optional",
        "description",
    )
    if "events" not in keys:
        raise entry.error(f"the series {name} has no key events.")
    events, substitute, note, scale = (_by_chip(keys, key) for key in ("events", "substitute", "note", "scale"))
    lists = keys["fallbacks"].expect(list, "a list") if "fallbacks" in keys else []
    fallbacks = tuple(Value(item, keys["fallbacks"].place) for item in lists)
    for value in note.values():
        _text({"note": value}, "note")
    for value in (*events.values(), *fallbacks, *substitute.values()):
        if not value.events() and (value is keys["events"] or value in fallbacks):
            raise value.error(f"the series {name} has an empty list of events.")
    for value in scale.values():
        value.scale()
    mean, optional = (key in keys and keys[key].expect(bool, "true or false") for key in ("mean", "optional"))
    unit, description = _text(keys, "unit"), _text(keys, "description")
    if unit[:1].isdigit():
        raise keys["unit"].error("a unit cannot start with a number. Put that into scale.")
    return SeriesEntry(
        name=name,
        place=entry.place,
        events=events,
        fallbacks=fallbacks,
        substitute=substitute,
        substitute_note=_text(keys, "substitute_note"),
        note=note,
        scale=scale,
        unit=unit,
        mean=mean,
        optional=optional,
        description=description,
    )


def _derived(name: str, entry: Value) -> DerivedEntry:
    keys = entry.keys("formula", "unit", "description")
    if "formula" not in keys:
        raise entry.error(f"the derived metric {name} has no key formula.")
    formulas = keys["formula"].by_chip()
    for value in formulas.values():
        text = value.text()
        with value.place.blamed():
            parse_formula(text)
    return DerivedEntry(name, formulas, _text(keys, "unit"))
