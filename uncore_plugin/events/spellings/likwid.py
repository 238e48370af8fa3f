"""LIKWID's spelling: `EVENT:COUNTER[:OPTION...]`. The counter names the box; the planner picks the counter in it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from uncore_plugin._errors import UsageError
from uncore_plugin.events.bits import Encoding
from uncore_plugin.events.model import SeriesRequest
from uncore_plugin.events.names.known import KnownEvent
from uncore_plugin.events.names.libpfm import pfm_pmus
from uncore_plugin.events.spellings.assemble import assemble
from uncore_plugin.events.spellings.named import encode_event, more_names, sources
from uncore_plugin.events.spellings.perf import from_perf_spelling
from uncore_plugin.events.target import Family, MissingError, Target
from uncore_plugin.events.text import choices, nearest

COUNTER = re.compile(
    r"([A-Z]{1,2}BOX|UPI|M2M|IIO|IRP|MDF|MDEV|HBM|DFC|CPMC|UMC|PWR)(?:(\d{1,3}|\*)?(?:C(\d)|(FIX)\d?)|(\d\d?)|\*)",
    re.IGNORECASE,
)
"""Box type, then box number and counter; or for a type with one box, the counter alone."""

_ENERGY = {"PKG": "pkg", "DRAM": "ram", "PP0": "cores", "PP1": "gpu", "PLATFORM": "psys"}
_RENAMED = (
    (r"\w+_CLOCKTICKS", "DCLOCKTICKS"),
    (r"\w+_CLOCKTICKS", "CLOCKTICKS"),
    (r"LLC_VICTIMS_([MESF])", r"LLC_VICTIMS_\1_STATE"),
    (r"LLC_VICTIMS_([MESF])(?:_STATE)?", r"LLC_VICTIMS_TOTAL_\1"),
    (r"(?:R2PCIE|R3QPI|R2R|HA|CHA|IIO)_(\w+)", r"\1"),
    (r"(?:R2PCIE_|R3QPI_|R2R_|HA_)?(RING_\w\w_USED)_ANY", r"\1_ALL"),
)
"""Where LIKWID's name is not Intel's, the names to try in turn."""


def is_likwid_spelling(text: str) -> bool:
    parts = text.split(":")
    return len(parts) > 1 and COUNTER.fullmatch(parts[1].strip()) is not None


def from_likwid_spelling(target: Target, text: str) -> SeriesRequest:
    name, counter, *options = (part.strip().upper() for part in text.split(":"))
    found = COUNTER.fullmatch(counter)
    assert found
    if found[1] == "PWR":
        domain = re.fullmatch(r"(?:PWR|RAPL)_(\w+)_ENERGY", name)
        if domain and domain[1] == "CORE":
            raise MissingError("the power PMU does not count the energy of single cores.")
        if options or not domain or domain[1] not in _ENERGY:
            raise UsageError(f"unknown energy event.{choices([f'PWR_{domain}_ENERGY' for domain in _ENERGY])}")
        return from_perf_spelling(target, f"power/energy-{_ENERGY[domain[1]]}/")
    family = _family(target, found[1])
    table = family.table
    assert table
    number = int(found[2]) if (found[2] or "").isdigit() else None
    if int(found[3] or found[5] or 0) >= table.counters > 0:
        raise UsageError(f"there is no counter {counter}: the box has {table.counters}.")
    if found[4]:
        if not table.fixed_counter:
            raise MissingError(f"{counter} is not a counter of the {table.name} box, so neither route reads it.")
        if options or "CLOCK" not in name:
            raise UsageError(f"{counter} counts only its clock, and takes no options.")
        encoding = family.fixed_counter_encoding()
    else:
        family, encoding = encode_event(*_find(target, family, name), options)
    if family.box and family.box.halves and number in (0, 1):
        encoding.counters, number = (2 * number, 2 * number + 1), None
    instances = None if number is None else _kernel_numbers(target, family, number)
    return SeriesRequest(text, (assemble(target, text, family, instances, encoding, named=True),))


def _family(target: Target, box: str) -> Family:
    families = {each.table.likwid: each for each in target.families.values() if each.table and each.table.likwid}
    if box in families:
        return families[box]
    if target.lacks_uncore:
        raise target.no_uncore()
    raise MissingError(f"the tables do not know LIKWID's {box} on this CPU.{choices(families)}")


def _kernel_numbers(target: Target, family: Family, number: int) -> tuple[int, ...]:
    """LIKWID numbers the boxes within each package."""
    if family.box and family.box.numbered_across_packages and family.pmus:
        packages: dict[object, list[int]] = {}
        for pmu in family.pmus:
            packages.setdefault(pmu.cpumask, []).append(pmu.instance)
        if found := tuple(boxes[number] for boxes in packages.values() if number < len(boxes)):
            return found
        raise MissingError(f"no package has more than {max(map(len, packages.values()))} {family.name} boxes.")
    numbers = family.box.likwid_numbers if family.box else ()
    renumbered = numbers and len(target.numbers(family)) > len(numbers)  # older kernels count as LIKWID does
    if renumbered and number >= len(numbers):
        raise MissingError(f"LIKWID numbers these boxes from 0 to {len(numbers) - 1}.")
    return (numbers[number] if renumbered else number,)


def _names(name: str) -> Iterator[str]:
    yield name
    for pattern, replacement in _RENAMED:
        if found := re.fullmatch(pattern, name):
            yield found.expand(replacement)


def _find(target: Target, family: Family, name: str) -> tuple[KnownEvent, list[str]]:
    """LIKWID's names are Intel's without the box's prefix, and with underscores for dots."""
    own = family.table.likwid_events if family.table else {}
    known = {short: (_own_event(family, short, terms), [""]) for short, terms in own.items()}
    if name in known:
        return known[name]
    for source in sources(target, [family]):
        for event in source:
            for mask in event.masks:
                short = re.sub(r"^UNC_[A-Z0-9]+_", "", event.spelled(mask)).replace(".", "_")
                known.setdefault(short, (event, [mask]))
        if match := next((known[candidate] for candidate in _names(name) if candidate in known), None):
            return match
    masks = [short for short in known if short.startswith(f"{name}_")]
    if masks and (pfm_pmus() or target.intel_folder):
        raise UsageError(f"{name} needs a unit mask.{choices(masks)}")
    has_files = target.chip and target.chip.intel_files
    advice = more_names(target) if has_files else f"{choices(own)} For others, write perf's terms."
    raise UsageError(f"unknown event for {family.name}.{nearest(name, known)}{advice}")


def _own_event(family: Family, name: str, terms: str) -> KnownEvent:
    def encode(masks: Sequence[str]) -> tuple[Family, Encoding]:
        encoding = Encoding(family.terms)
        encoding.set_terms(terms)
        return family, encoding

    return KnownEvent(name, family, "", {"": ""}, encode)
