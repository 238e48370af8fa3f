"""perf's spelling: `pmu/alias,term=value,name=text/modifiers`."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import NamedTuple

from uncore_plugin._errors import UsageError
from uncore_plugin.events.bits import Encoding
from uncore_plugin.events.model import Scope, SeriesRequest
from uncore_plugin.events.spellings.assemble import assemble
from uncore_plugin.events.spellings.core import is_builtin
from uncore_plugin.events.spellings.energy import from_powercap, powercap_domains
from uncore_plugin.events.spellings.equivalents import equivalent
from uncore_plugin.events.spellings.qualifiers import TERMS, from_letters, qualified, split_qualifiers
from uncore_plugin.events.target import Family, MissingError, Target
from uncore_plugin.events.text import choices, nearest, parse_number
from uncore_plugin.machine.pmus import Alias
from uncore_plugin.machine.vendors import vendor_of_pmu, vendors

_SHAPE = re.compile(r"([^/]+)/(.*)/([^/]*)", re.DOTALL)
_TERM = re.compile(r"""(?:'[^']*'|"[^"]*"|[^,])+""")
_PATTERN = re.compile(r"(.+?)_?(\d+|[\d*?\[\]!-]*[*?\]][\d*?]*)")
_UNITS = {"mib": ("B", 1 << 20), "kib": ("B", 1 << 10), "bytes": ("B", 1), "joules": ("J", 1)}
_ENERGY_DOMAINS = ("energy-pkg", "energy-ram", "energy-cores", "energy-gpu", "energy-psys")


class Parts(NamedTuple):
    head: str
    """A PMU, or as in `cycles/period=1000/` an event."""
    terms: list[tuple[str, ...]]
    """Each is a key, an equals sign and a value, of which the last two may be empty."""
    name: str
    modifiers: str


def split_perf_spelling(text: str) -> Parts:
    shape = _SHAPE.fullmatch(text)
    if not shape:
        raise UsageError("perf's spelling has two slashes, as in PMU/event=0x04/.")
    terms = [tuple(part.strip() for part in term.partition("=")) for term in _TERM.findall(shape[2]) if term.strip()]
    names = [value.strip("'\"") for key, _, value in terms if key.lower() == "name"]
    if "" in names:
        raise UsageError("name= needs a name.")
    terms = [_plain_term(*term) for term in terms if term[0].lower() != "name"]
    return Parts(shape[1].strip(), terms, names[-1] if names else text, shape[3])


def _plain_term(key: str, equals: str, value: str) -> tuple[str, ...]:
    """perf also takes `r0304` for a whole config, and `event=NAME` for an alias."""
    if not equals and (raw := re.fullmatch(r"r(?:0x)?((?=.*\d)[0-9a-fA-F]{1,16})", key)):
        return "config", "=", f"0x{raw[1]}"
    return (value, "", "") if key.lower() == "event" and value[:1].isalpha() else (key, equals, value)


def from_perf_spelling(target: Target, text: str) -> SeriesRequest:
    pmu, terms, name, modifiers = split_perf_spelling(text)
    if pmu.lower() == "power" and powercap_domains(target):
        if len(terms) != 1 or terms[0][1] or modifiers:
            raise UsageError("its energy comes from powercap here, which takes a name alone: power/energy-pkg/.")
        return from_powercap(target, text, name, terms[0][0].lower())
    family, instances = find_family(target, pmu.lower())
    general = [term for term in terms if term[0].lower() in TERMS and term[0].lower() not in family.terms]
    letters, qualifiers = split_qualifiers(modifiers)
    qualifiers += [*from_letters(letters), *((key.lower(), value) for key, _, value in general)]
    terms = [term for term in terms if term not in general]
    bases = [key for key, equals, _ in terms if not equals and key.lower() not in family.terms]
    if len(bases) > 1:
        raise UsageError(f"it names both {bases[0]} and {bases[1]}. Give each its own {pmu}/.../.")
    if not terms:
        raise UsageError(f"it names no event.{choices(sorted(family.aliases))}")
    settings = [
        (key.lower(), parse_number(value, key) if equals else 1) for key, equals, value in terms if key not in bases
    ]
    if len(dict(settings)) < len(set(settings)):
        raise UsageError("it gives one term two values.")
    settings.sort(key=lambda setting: setting[0] in family.terms)  # whole words first, so that terms add to them

    alias = family.aliases.get(bases[0].lower()) if bases else None
    encoding = Encoding(family.terms)
    if alias:
        _apply_alias(family, bases[0].lower(), alias, encoding, dict(settings))
        if family.table and (note := family.table.alias_notes.get(bases[0].lower())):
            encoding.notes.append(note)
    elif bases:
        family, encoding = _named_event(target, family, bases[0])
    plain = dict(encoding.words)
    for key, value in settings:
        if ":" in key:
            raise UsageError(f"there is no term {key!r}.")
        encoding.set(key, value)
    unit, scale = _scaling(alias) if alias else ("events", Fraction(1))
    if unit != "events" and any(plain.get(word, 0) != value for word, value in encoding.words.items()):
        encoding.notes.append(f"its terms change what {bases[0]} counts, so it comes out in events, not in {unit}.")
        unit, scale = "events", Fraction(1)
    event = assemble(target, text, family, instances, encoding, named=bool(bases and not alias))
    return SeriesRequest(name, (qualified(target, event, qualifiers),), unit, scale)


def find_family(target: Target, name: str) -> tuple[Family, tuple[int, ...] | None]:
    """The family and the boxes that a PMU's name means. `uncore_imc` never means `uncore_imc_free_running`."""
    renamed = (pmu for pmu in target.machine.pmus.values() if pmu.generic or pmu.is_renumbered)
    if pmus := [pmu for pmu in renamed if fnmatchcase(pmu.name, name) or fnmatchcase(pmu.name, f"{name}_[0-9]*")]:
        if len(families := sorted({pmu.family for pmu in pmus})) > 1:
            raise UsageError(f"{name} matches boxes of several kinds: {', '.join(families)}.")
        return target.families[families[0]], tuple(pmu.instance for pmu in pmus)
    numbered = _PATTERN.fullmatch(name)
    for stem, pattern in [(name, "*"), *([numbered.groups()] if numbered else [])]:
        shortened = (family for family in target.families.values() if family.vendor.label(family.name.lower()) == stem)
        family = target.families.get(stem) or next(shortened, None)
        if family and pattern == "*":
            return family, None
        if family and pattern.isdigit():
            return family, (int(pattern),)
        if family:
            numbers = tuple(number for number in target.numbers(family) if fnmatchcase(str(number), pattern))
            if not numbers:
                raise MissingError(f"no PMU matches {name}.")
            return family, numbers
    close = nearest(name, target.families)
    if name == "cpu":
        raise MissingError("this machine has no core PMU called cpu.")
    if name == "power" or (target.lacks_uncore and _is_server_pmu(name)):
        raise target.missing(name)
    raise UsageError(f"there is no PMU {name!r}.{close or choices(sorted(target.families))}")


def _is_server_pmu(name: str) -> bool:
    stem = re.sub(r"_\d+$", "", name)
    return bool(vendor_of_pmu(name).prefix) or any(stem in vendor.short_pmus for vendor in vendors().values())


def _apply_alias(family: Family, name: str, alias: Alias, encoding: Encoding, settings: dict[str, int]) -> None:
    if is_gauge(family, name):
        raise UsageError("it is a reading, such as a temperature, and uncore-trace records counts.")
    for term in alias.terms.split(","):
        key, _, value = term.partition("=")
        if value == "?" and key not in settings:
            raise UsageError(f"{name} needs a value for {key}.")
        if value != "?" and key != "period":
            encoding.set_terms(term)


def is_gauge(family: Family, alias: str) -> bool:
    return any((pmu.path / f"events/{alias}.snapshot").exists() for pmu in family.pmus[:1])


def _named_event(target: Target, family: Family, name: str) -> tuple[Family, Encoding]:
    if name.lower().startswith("unc_"):
        from uncore_plugin.events.spellings.named import encode_name

        return encode_name(target, name, [family])
    if not target.numbers(family):
        raise target.missing(family.name)
    if family.name == "power" and name.lower() in _ENERGY_DOMAINS:
        raise MissingError(f"this machine's power PMU has no {name}.{choices(sorted(family.aliases))}")
    if family.scope is Scope.CORE and (is_builtin(name) or "." in name):
        raise UsageError(f"the kernel does not list {name} for {family.name}. Write it without the PMU and slashes.")
    raise UsageError(
        equivalent(name)
        or f"{family.name} has no event or term {name!r}.{nearest(name, [*family.aliases, *family.terms])}"
        f"{choices(sorted(family.aliases))}"
    )


def _scaling(alias: Alias) -> tuple[str, Fraction]:
    unit, factor = _UNITS.get((alias.unit or "").lower(), (alias.unit or "events", 1))
    scale = Fraction(alias.scale or 1) * factor
    if unit == "B" and abs(scale - round(scale)) < scale / 10**6:  # sysfs cuts some short: 3.814697266e-6 MiB
        scale = Fraction(round(scale))
    return unit, scale
