"""Uncore events by name, in libpfm's spelling or Intel's: `[pmu::]EVENT[:MASK...][:modifier=value...]`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin.events.bits import PERF_WORDS, Encoding
from uncore_plugin.events.model import Event
from uncore_plugin.events.names.intel_files import HOW_TO_GET, intel_events, intel_files
from uncore_plugin.events.names.known import KnownEvent
from uncore_plugin.events.names.libpfm import MISSING, pfm_pmus
from uncore_plugin.events.names.libpfm_events import correction_tables, libpfm_events
from uncore_plugin.events.spellings.assemble import assemble
from uncore_plugin.events.spellings.core import builtin_events, portable_events
from uncore_plugin.events.target import Family, Target, paper_target
from uncore_plugin.events.text import choices, nearest, parse_number
from uncore_plugin.machine.chips import Chip, chip_names, load_chip

_MODIFIERS = {
    **dict.fromkeys(("e", "edgedetect"), ("edge",)),
    **dict.fromkeys(("i", "invert"), ("inv",)),
    **dict.fromkeys(("t", "c", "cmask", "threshold"), ("thresh",)),
    **dict.fromkeys(("nf", "nid"), ("filter_nid",)),
    **dict.fromkeys(("opc", "opcode"), ("filter_opc", "filter_opc0", "opcode_match")),
    **{name: (f"filter_{name}",) for name in ("state", "tid", "nc", "isoc", "loc", "rem")},
    "tf": ("filter_thread", "filter_tid"),
    "cf": ("filter_core",),
    "lmem": ("filter_nm",),
    "rmem": ("filter_not_nm",),
    "occupancy": ("occ_sel",),
    "occupancy_edgedetect": ("occ_edge",),
    "occupancy_invert": ("occ_invert",),
    "occupancy_filter": ("filter0",),
    "match0": ("match0", "addr_match"),
    **{f"{kind}{number + 2}": (f"tx_{kind}{number}",) for kind in ("match", "mask") for number in (0, 1)},
}
"""libpfm's, Intel's and LIKWID's modifiers, and the terms that they may stand for. Any term is a modifier too."""
_OCCUPANCY = {"edge": "occ_edge", "inv": "occ_invert"}
_PMU = re.compile(r"([a-z]+)_unc_(\w*?[a-z])_?(\d*|\*)")


def is_uncore_name(text: str) -> bool:
    return text.lower().startswith("unc_") or "_unc_" in text.lower().partition("::")[0]


def chip_of_spelling(text: str) -> Chip | None:
    """The chip that a libpfm PMU such as `hswep_unc_imc0` belongs to."""
    prefix, found, _ = text.strip().lower().rpartition(":::")[2].partition("_unc_")
    return next((chip for chip in map(load_chip, chip_names()) if found and chip.libpfm == prefix != ""), None)


def sources(
    target: Target, families: Sequence[Family] | None = None, intel_first: bool = False
) -> Iterator[Iterable[KnownEvent]]:
    """Each source's events; libpfm's first where they have been checked. A source is read only when it is reached."""
    chip = target.chip
    wanted = list(target.families.values()) if families is None else families
    names = {family.name for family in wanted}

    def from_libpfm() -> Iterator[KnownEvent]:
        for family in wanted:
            yield from _libpfm_events(target, family)

    def from_intel() -> Iterator[KnownEvent]:
        yield from (event for event in _intel_events(target) if families is None or event.family.name in names)

    checked = chip and correction_tables(chip)
    yield from (from_libpfm(), from_intel()) if checked and not intel_first else (from_intel(), from_libpfm())


@lru_cache(maxsize=64)
def _libpfm_events(target: Target, family: Family) -> tuple[KnownEvent, ...]:
    return tuple(libpfm_events(target.chip, family)) if target.chip else ()


@lru_cache(maxsize=2)
def _intel_events(target: Target) -> tuple[KnownEvent, ...]:
    return tuple(intel_events(target))


def from_name(target: Target, text: str) -> Event:
    pmu, _, name = (part.strip() for part in text.rpartition("::"))
    families, instances = _libpfm_pmu(target, pmu.lower()) if pmu else (None, None)
    family, encoding = encode_name(target, name, families)
    return assemble(target, text, family, instances, encoding, named=True)


def _libpfm_pmu(target: Target, name: str) -> tuple[list[Family], tuple[int, ...] | None]:
    found, owner, chip = _PMU.fullmatch(name), chip_of_spelling(name), target.chip
    if not found or not owner:
        if name in pfm_pmus():
            raise UsageError(f"libpfm has no such event for this CPU under {name}, or the tables lack its chip.")
        known = [f"{chip.libpfm}_unc_{box.libpfm or box.name}" for box in chip.boxes.values()] if chip else []
        raise UsageError(f"there is no PMU {name!r}.{nearest(name, known if chip and chip.libpfm else pfm_pmus())}")
    if not chip or chip.libpfm != owner.libpfm:
        if target.lacks_uncore:
            raise target.no_uncore()
        here = chip.name if chip else "a CPU that the tables do not know"
        raise UsageError(f"{name} belongs to {owner.name}, and this is {here}. Leave out the PMU, or use this chip's.")
    boxes = {box.libpfm or box.name: box for box in chip.boxes.values()}
    box = boxes.get(found[2]) or chip.boxes.get(found[2])
    if not box:
        raise UsageError(f"there is no PMU {name!r}.{choices([f'{chip.libpfm}_unc_{box}' for box in boxes])}")
    return [target.families[box.kernel_pmu]], (int(found[3]),) if found[3].isdigit() else None


def encode_name(target: Target, text: str, families: Sequence[Family] | None) -> tuple[Family, Encoding]:
    """`text` is an event with its masks and modifiers, looked up in `families` or else in all."""
    name, *parts = (part.strip() for part in re.split(r"[.:]", text.rstrip(".")))
    candidates, refusals = [], []
    for source in sources(target, families, intel_first="." in text):
        for event in (event for event in source if name.upper() in (event.name, event.synonym or event.name)):
            candidates.append(event)
            masks, modifiers = _sort_parts(event, parts)
            try:
                if all(_modifier(part) for part in modifiers):
                    return encode_event(event, masks, modifiers)
            except UsageError as error:
                refusals.append(error)
    if refusals:
        raise refusals[0] if pfm_pmus() else UsageError(f"{refusals[0]}{more_names(target)}")
    if not candidates:
        raise unknown_event(target, text, families)
    masks = list(dict.fromkeys(mask for event in candidates for mask in event.masks if mask))
    wrong = next(part for part in _sort_parts(candidates[0], parts)[1] if not _modifier(part))
    more = "" if pfm_pmus() and nearest(wrong, masks) else more_names(target)
    raise UsageError(f"{name.upper()} has no unit mask {wrong!r}.{nearest(wrong, masks)}{choices(masks)}{more}")


def _sort_parts(event: KnownEvent, parts: Sequence[str]) -> tuple[list[str], list[str]]:
    """The unit masks, and the rest. Some of Intel's masks have dots of their own: `MEM_READ.PART0`."""
    dotted = {mask.replace(".", "_"): mask for mask in event.masks if mask}
    for end in range(len(parts), 1, -1):
        if mask := dotted.get("_".join(parts[:end]).upper()):
            return [mask], list(parts[end:])
    masks = [dotted[part.upper()] for part in parts if part.upper() in dotted]
    return list(dict.fromkeys(masks)), [part for part in parts if part.upper() not in dotted]


def _modifier(part: str) -> tuple[str, str] | None:
    """Name and value. None for what can only be a unit mask's name."""
    name, equals, value = (piece.strip() for piece in part.lower().partition("="))
    if equals:
        return name, {"y": "1", "n": "0", "true": "1", "false": "0"}.get(value, value)
    if short := re.fullmatch(r"([cei])(\d+)|u?(0x[0-9a-f]+)", name):  # Intel's c1 and u0x3, and libpfm's raw mask
        return (short[1], short[2]) if short[1] else ("umask", short[3])
    flags = ("e", "i", "edge", "inv", "edgedetect", "invert", "nc", "isoc", "loc", "rem", "lmem", "rmem")
    return (name, "1") if name in flags or name.startswith("occupancy_") else None


def encode_event(event: KnownEvent, masks: Sequence[str], modifiers: Sequence[str]) -> tuple[Family, Encoding]:
    settings: dict[str, int] = {}
    for part in modifiers:
        name, text = _modifier(part) or (part.lower(), "")
        if settings.setdefault(name, parse_number(text, name)) != parse_number(text, name):
            raise UsageError(f"it gives {name} two values.")
    if "umask" in settings and not masks:
        masks = [next(iter(event.masks))]  # any mask gives the event's code
    family, encoding = event.encode([mask for mask in masks if mask])
    for name, value in settings.items():
        encoding.set(_term_for(name, family, encoding), value, typed_as=name)
    if "tid_en" in encoding.terms and "filter_tid" in encoding.terms and "tid_en" not in settings:
        encoding.set("tid_en", encoding.sets("filter_tid") or encoding.sets("tid_en"))
    return family, encoding


def _term_for(name: str, family: Family, encoding: Encoding) -> str:
    band = (encoding.config & 0xFF) - family.vendor.first_band_event
    terms = (f"filter_band{band}",) if name == "ff" else _MODIFIERS.get(name, (name,))
    term = next((term for term in terms if term in encoding.terms or term in PERF_WORDS), None)
    if term is None:
        usable = [short for short, terms in _MODIFIERS.items() if len(short) < 5 and terms[0] in encoding.terms]
        raise UsageError(f"this event takes no modifier {name!r}.{choices([*usable, *sorted(encoding.terms)])}")
    counts_occupancy = "occ_sel" in encoding.terms and encoding.sets("occ_sel")
    return _OCCUPANCY.get(term, term) if counts_occupancy and name not in encoding.terms else term


def all_spellings(target: Target, families: Sequence[Family] | None = None) -> list[str]:
    return [event.spelled(mask) for source in sources(target, families) for event in source for mask in event.masks]


def unknown_event(target: Target, text: str, families: Sequence[Family] | None) -> UncoreError:
    name = re.split(r":\w+=", text)[0]
    if not is_uncore_name(name) and families is None:
        aliases = (f"{family.name}/{alias}/" for family in target.families.values() for alias in family.aliases)
        known = [*builtin_events(), *portable_events(), *aliases, *all_spellings(target)]
        return UsageError(f"unknown event.{nearest(name, known) or ' `uncore-trace list events` shows the names.'}")
    if (
        target.lacks_uncore
    ):  # whether the machine is at fault, or the spelling, depends on whether any chip has the event
        others = (paper_target(target.machine, load_chip(chip), target.event_dir) for chip in chip_names())
        everywhere = {spelling for other in others for spelling in all_spellings(other)}
        close = nearest(name, everywhere)
        exists = re.split(r"[.:]", name)[0].upper() in {spelling.partition(".")[0] for spelling in everywhere}
        return UsageError(f"unknown event.{close}") if pfm_pmus() and not exists else target.no_uncore()
    where = f" for {families[0].name}" if families else ""
    return UsageError(f"unknown event{where}.{nearest(name, all_spellings(target, families))}{more_names(target)}")


def more_names(target: Target) -> str:
    """Further lines for an error, on the sources of names that are absent."""
    advice = "" if pfm_pmus() else f"\n{MISSING}."
    if not target.intel_folder:
        return f"{advice}\n{HOW_TO_GET}"
    if intel_files(target):
        return advice
    chip = target.chip
    wanted = f"{chip.intel_files}_uncore.json" if chip and chip.intel_files else "uncore file for this CPU"
    return f"{advice}\n{target.intel_folder} has no {wanted}. {HOW_TO_GET}"
