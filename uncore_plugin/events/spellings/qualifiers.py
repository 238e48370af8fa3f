"""What perf, libpfm, PAPI and Intel's metrics put after any event: where and in which mode to count, and how to sample.

A qualifier is applied, ignored with a note if it cannot change a count, or refused.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from uncore_plugin._errors import UsageError
from uncore_plugin.events.model import Event, Scope
from uncore_plugin.events.target import MissingError, Target
from uncore_plugin.events.text import HARMLESS_LETTERS, parse_number

Qualifiers = list[tuple[str, str]]
"""Names and values."""

_HARMLESS = (
    "period", "freq", "precise", "excl", "pinned", "hw_smpl", "percore", "metric-id", "call-graph", "stack-size",
    "max-stack", "branch_type", "time", "nr", "inherit", "overwrite", "no-overwrite", "aux-output", "aux-sample-size",
)  # fmt: skip
TERMS = (*_HARMLESS, "cpu", "no-inherit")
"""Those that may stand among perf's terms."""
_SWITCHES = ("u", "k", "h", "mg", "mh")
_FLAGS = ("user", "sup", "mg", "mh", "excl", "pinned", "hw_smpl", "percore", "one_unit", "inherit", "no-inherit")
"""Those that need no value. Any other bare word may be a unit mask."""
_SYNONYMS = {"user": "u", "sup": "k", "U": "u", "K": "k", "G": "mg", "H": "mh"}
_REFUSED = {
    "I": "idle time cannot be left out. Leave out perf's modifier I.",
    "R": "retirement latency is sampled, not counted. Leave out perf's modifier R.",
    "no-inherit": "a command's children are always counted with it. Leave out no-inherit.",
}
_MODES = re.compile(r"[ukh]+|[UK]+")
LETTERS = re.compile(f"[ukhGHI{HARMLESS_LETTERS}]+")
"""perf's modifiers, but for R: `RD` and `WR` are unit masks."""


def split_qualifiers(text: str) -> tuple[str, Qualifiers]:
    """An event without those of its colon-separated parts that can only be qualifiers."""
    first, *parts = text.split(":")
    kept, qualifiers = [first], []
    for part in parts:
        name, equals, value = (piece.strip() for piece in part.lower().partition("="))
        if _MODES.fullmatch(part.strip()):
            qualifiers += from_letters(part)
        elif name in _FLAGS or (equals and name in (*TERMS, *_SWITCHES)):
            qualifiers.append((_SYNONYMS.get(name, name), value if equals else "1"))
        else:
            kept.append(part)
    return ":".join(kept).strip(), qualifiers


def from_letters(text: str) -> Qualifiers:
    letters = re.sub(r"[:\s]", "", text)
    if unknown := set(letters) - set(f"ukhUKGHIR{HARMLESS_LETTERS}"):
        raise UsageError(f"there is no modifier {min(unknown)!r}. The choices: u for user mode, k for kernel mode.")
    return [(_SYNONYMS.get(letter, letter), "1") for letter in letters]


def qualified(target: Target, event: Event, qualifiers: Qualifiers) -> Event:
    values = dict(qualifiers)
    if len(values) < len(set(qualifiers)):
        raise UsageError("it gives one qualifier two values.")
    if refusal := next((_REFUSED[name] for name in values if name in _REFUSED), None):
        raise UsageError(refusal)
    switches = {name: _is_on(name, values[name]) for name in _SWITCHES if name in values}
    event = _with_guests(_with_modes(event, switches), switches)
    if "cpu" in values:
        event = _on_cpu(target, event, parse_number(values["cpu"], "cpu"))
    if "one_unit" in values and (family := target.families.get(event.pmu.lower())):
        event = replace(event, instances=(event.instances or target.numbers(family))[:1])
    ignored = (name for name in values if name in (*_HARMLESS, *HARMLESS_LETTERS))
    return _noted(event, (f"the qualifier {name} is ignored: it does not change what is counted." for name in ignored))


def _noted(event: Event, notes: Iterable[str]) -> Event:
    return replace(event, notes=(*event.notes, *notes))


def _is_on(name: str, value: str) -> bool:
    return bool(parse_number({"y": "1", "n": "0", "true": "1", "false": "0"}.get(value, value), name))


def _with_modes(event: Event, switches: dict[str, bool]) -> Event:
    """As in perf and libpfm, naming one mode turns the others off."""
    if not switches.keys() & {"u", "k", "h"}:
        return event
    user, kernel = switches.get("u", False), switches.get("k", False)
    if not (user and kernel) and (event.scope is Scope.PACKAGE or event.pmu == "msr"):
        counter = "the msr PMU" if event.pmu == "msr" else "the uncore"
        raise UsageError(f"{counter} cannot tell user mode from kernel mode. Leave out u, k and h.")
    if not (user or kernel):
        raise UsageError("it leaves out both user and kernel mode. Write :u for the one, or :k for the other.")
    return replace(event, exclude_user=not user, exclude_kernel=not kernel)


def _with_guests(event: Event, switches: dict[str, bool]) -> Event:
    guest, host = switches.get("mg"), switches.get("mh")
    if host is False or (guest and not host):
        raise UsageError("the host cannot be left out of the count. Leave out G, H, mg and mh.")
    if not guest and (host or guest is False):
        return _noted(event, ["H, mg and mh are ignored: guests are counted too, if this machine runs any."])
    return event


def _on_cpu(target: Target, event: Event, cpu: int) -> Event:
    places = {int(number): place for number, place in target.machine.topology.places.items()}
    shared = event.scope is Scope.PACKAGE
    if shared and target.machine.simulated and cpu != 0:
        return _noted(event, [f"cpu={cpu} is ignored, and both packages are counted: the simulator has only CPU 0."])
    if cpu not in places and not target.on_paper:
        raise MissingError(f"CPU {cpu} is not online here. Leave out cpu= to count everywhere.")
    where = f"the package or die of CPU {cpu}" if shared else f"CPU {cpu}, whichever program runs there"
    return _noted(replace(event, cpu=cpu), [f"cpu={cpu} counts only {where}. Leave it out to count everywhere."])
