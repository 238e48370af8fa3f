"""Events that are not the uncore's: perf's software and generic events, portable names, and libpfm's core events."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from uncore_plugin._errors import UsageError
from uncore_plugin.events.bits import PERF_WORDS, Encoding
from uncore_plugin.events.model import Event, Scope
from uncore_plugin.events.target import Family, MissingError, Target
from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.machine.tables import read_table

HARDWARE, SOFTWARE, TRACEPOINT, CACHE, RAW = range(5)

# Each tuple is in the order of the kernel's numbers. Spaces separate perf's synonyms.
_SOFTWARE = (
    "cpu-clock", "task-clock", "page-faults faults", "context-switches cs", "cpu-migrations migrations",
    "minor-faults", "major-faults", "alignment-faults", "emulation-faults", "", "", "cgroup-switches",
)  # fmt: skip
_HARDWARE = (
    "cycles cpu-cycles", "instructions", "cache-references", "cache-misses", "branches branch-instructions",
    "branch-misses", "bus-cycles", "stalled-cycles-frontend idle-cycles-frontend",
    "stalled-cycles-backend idle-cycles-backend", "ref-cycles",
)  # fmt: skip
_CACHES = ("l1-dcache", "l1-icache", "llc", "dtlb", "itlb", "branch", "node")
_OPERATIONS = (("loads", "load-misses"), ("stores", "store-misses"), ("prefetches", "prefetch-misses"))
_RAW = re.compile(r"r(0x)?[0-9a-f]{1,16}")


@cache
def builtin_events(synonyms: bool = True) -> Mapping[str, tuple[int, int]]:
    """Type and config of the events that the kernel defines for every architecture."""
    events = {
        name: (kind, config)
        for kind, names in ((SOFTWARE, _SOFTWARE), (HARDWARE, _HARDWARE))
        for config, spellings in enumerate(names)
        for name in spellings.split()[: None if synonyms else 1]
    }
    for number, cache_name in enumerate(_CACHES):
        for operation, results in enumerate(_OPERATIONS):
            for result, suffix in enumerate(results):
                events[f"{cache_name}-{suffix}"] = (CACHE, number | operation << 8 | result << 16)
    return events


def portable_events() -> Mapping[str, Mapping[str, str]]:
    return read_table("core")


def is_builtin(text: str) -> bool:
    key = text.strip().lower().replace("_", "-")
    return key in builtin_events() or key in portable_events() or _RAW.fullmatch(key) is not None


def builtin_event(target: Target, text: str) -> Event | None:
    """A software, generic, portable or raw (`r01c2`) event. None if `text` is none of these."""
    key = text.lower().replace("_", "-")
    kind, config = builtin_events().get(key, (None, 0))
    if kind == SOFTWARE:
        return Event(text, Scope.CPU, "software", perf_type=kind, config=config)
    if _RAW.fullmatch(key):
        kind, config = RAW, int(key[1:], 16)
    if kind is not None:
        return _core_event(target, text, kind, config)
    if key not in portable_events():
        return None
    core = _core_pmu(target)
    for candidate in portable_events()[key]["events"].split():
        if event := _candidate(target, core, text, candidate):
            return event
    raise MissingError("neither the kernel nor libpfm has such an event for this CPU, so it is unsupported.")


def _core_pmu(target: Target) -> Family:
    if not target.core_pmus:
        cause = " The hypervisor does not pass one on." if target.machine.cpu.virtual else ""
        raise MissingError(f"this machine has no core PMU, so it is unsupported.{cause}")
    return target.core_pmus[0]


def _core_event(target: Target, text: str, kind: int | None, config: int, config1: int = 0, config2: int = 0) -> Event:
    core = Family("cpu", (), None) if target.on_paper else _core_pmu(target)
    mixed = f"{text}: this machine has several kinds of core, and only one kind is counted. Pin the program to it."
    notes = (mixed,) if len(target.core_pmus) > 1 else ()
    return Event(text, Scope.CORE, core.name, None, kind, config, config1, config2, notes=notes)


def _candidate(target: Target, core: Family, text: str, candidate: str) -> Event | None:
    """Upper case is libpfm's name. Lower case is a generic event, or one that the core PMU lists in sysfs."""
    if candidate.isupper():
        return libpfm_event(target, text, candidate)
    if candidate in builtin_events():
        return _core_event(target, text, *builtin_events()[candidate])
    if candidate not in core.aliases:
        return None
    encoding = Encoding(core.terms)
    encoding.set_terms(core.aliases[candidate].terms)
    return _core_event(target, text, None, *(encoding.words[word] for word in PERF_WORDS))


def libpfm_event(target: Target, text: str, spelling: str) -> Event | None:
    """An event of a PMU that libpfm finds on this machine, as libpfm encodes it for perf. None if there is none."""
    from uncore_plugin.events.names.libpfm import PfmError, pfm_pmus

    if target.machine.replayed:
        return None
    prefix, _, name = spelling.rpartition("::")
    name = re.sub(r"(?i):([cei])(\d+)(?=:|$)", r":\1=\2", name)  # Intel's c1
    for pmu in pfm_pmus().values():
        if not pmu.present or prefix.lower() not in ("", pmu.name):
            continue
        try:
            found = pmu.perf_attributes(name)
        except PfmError:
            continue
        words = (found.config, found.config1, found.config2)
        owner = next((pmu for pmu in target.machine.pmus.values() if pmu.type == found.type), None)
        if found.type in (SOFTWARE, TRACEPOINT):
            event = Event(text, Scope.CPU, owner.name if owner else "software", None, found.type, *words)
        elif owner and owner.cpumask is not None and target.families[owner.family.lower()].scope is Scope.PACKAGE:
            if found.config2:
                raise UsageError("libpfm puts its filter where Linux does not look. Use perf's terms instead.")
            return Event(text, Scope.PACKAGE, owner.family, (owner.instance,) if prefix else None, None, *words)
        else:
            event = _core_event(target, text, found.type, *words)
        return replace(event, exclude_user=bool(found.flags & 1 << 4), exclude_kernel=bool(found.flags & 1 << 5))
    return None


def tracepoint(target: Target, text: str) -> Event | None:
    found = re.fullmatch(r"(\w[\w-]*):(\w+)", text)
    for folder in ("tracing", "debug/tracing") if found else ():
        path = target.machine.root / "sys/kernel" / folder / "events" / text.lower().replace(":", "/") / "id"
        if number := read_optional(path):
            return Event(text, Scope.CPU, "tracepoint", perf_type=TRACEPOINT, config=int(number))
    return None
