"""LIKWID's spelling: `EVENT:COUNTER[:OPTION...]`. The counter names the box; the planner picks the counter in it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from uncore_plugin._errors import UsageError
from uncore_plugin.events.model import SeriesRequest
from uncore_plugin.events.names.known import KnownEvent
from uncore_plugin.events.names.libpfm import pfm_pmus
from uncore_plugin.events.spellings.assemble import assemble
from uncore_plugin.events.spellings.named import encode_event, more_names, sources
from uncore_plugin.events.spellings.perf import from_perf_spelling
from uncore_plugin.events.target import Family, MissingError, Target
from uncore_plugin.events.text import choices, nearest

COUNTER = re.compile(
    r"([A-Z]{1,2}BOX|UPI|M2M|IIO|IRP|MDF|PWR)(?:(\d{1,3}|\*)?(?:C(\d)|(FIX)\d?)|(\d)|\*)", re.IGNORECASE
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
        if options or not domain or domain[1] not in _ENERGY:
            raise UsageError(f"unknown energy event.{choices([f'PWR_{domain}_ENERGY' for domain in _ENERGY])}")
        return from_perf_spelling(target, f"power/energy-{_ENERGY[domain[1]]}/")
    family = _family(target, found[1])
    assert family.box
    number = int(found[2]) if (found[2] or "").isdigit() else None
    if int(found[3] or found[5] or 0) >= family.box.counters:
        raise UsageError(f"there is no counter {counter}: the box has {family.box.counters}.")
    if found[4]:
        if not family.box.fixed_counter:
            raise MissingError(f"{counter} is not a counter of the {family.box.name} box, so neither route reads it.")
        if options or "CLOCK" not in name:
            raise UsageError(f"{counter} counts only its clock, and takes no options.")
        encoding = family.fixed_counter_encoding()
    else:
        family, encoding = encode_event(*_find(target, family, name), options)
    if family.box and family.box.halves and number in (0, 1):
        encoding.counters, number = (2 * number, 2 * number + 1), None
    instances = None if number is None else (_kernel_number(target, family, number),)
    return SeriesRequest(text, (assemble(target, text, family, instances, encoding, named=True),))


def _family(target: Target, box: str) -> Family:
    families = {family.box.likwid: family for family in target.families.values() if family.box and family.box.likwid}
    if box in families:
        return families[box]
    if target.lacks_uncore:
        raise target.no_uncore()
    raise MissingError(f"the tables do not know LIKWID's {box} on this CPU.{choices(families)}")


def _kernel_number(target: Target, family: Family, number: int) -> int:
    numbers = family.box.likwid_numbers if family.box else ()
    renumbered = numbers and len(target.numbers(family)) > len(numbers)  # older kernels count as LIKWID does
    if renumbered and number >= len(numbers):
        raise MissingError(f"LIKWID numbers these boxes from 0 to {len(numbers) - 1}.")
    return numbers[number] if renumbered else number


def _names(name: str) -> Iterator[str]:
    yield name
    for pattern, replacement in _RENAMED:
        if found := re.fullmatch(pattern, name):
            yield found.expand(replacement)


def _find(target: Target, family: Family, name: str) -> tuple[KnownEvent, list[str]]:
    """LIKWID's names are Intel's without the box's prefix, and with underscores for dots."""
    known: dict[str, tuple[KnownEvent, list[str]]] = {}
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
    raise UsageError(f"unknown event for {family.name}.{nearest(name, known)}{more_names(target)}")
