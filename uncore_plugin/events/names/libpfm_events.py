"""libpfm's uncore names, with the corrections in `eventdb/corrections`.

libpfm is asked only for events and unit masks. Modifiers are ours, because it cuts some short and lacks others.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from uncore_plugin._errors import UsageError
from uncore_plugin.events.bits import Encoding
from uncore_plugin.events.names.known import KnownEvent
from uncore_plugin.events.names.libpfm import PfmError, PfmEvent, PfmPmu, pfm_pmus
from uncore_plugin.events.target import Family
from uncore_plugin.events.text import choices
from uncore_plugin.machine.chips import Chip
from uncore_plugin.machine.tables import eventdb, read_table

_STAND_INS = ("", ":nf=1", ":ff=1", ":OPC_RFO", ":OPC_RFO:nf=1")
"""Filters without which libpfm refuses some events. Only the control is kept of such an answer."""
_MASK_FIELDS = {
    "STATE_": ("filter_state",),
    "OPC_": ("filter_opc",),
    "OPC0_": ("filter_opc0",),
    "OPC1_": ("filter_opc1",),
}
"""Unit masks that set a filter instead of the control."""


@dataclass
class _Correction:
    code: int
    description: str
    masks: dict[str, int | str] = field(default_factory=dict)


def correction_tables(chip: Chip) -> tuple[str, ...]:
    names = (f"corrections/{name}" for name in (chip.like, chip.name))
    return tuple(name for name in names if (eventdb() / f"{name}.toml").exists())


@cache
def _corrections(tables: tuple[str, ...], box: str) -> dict[str, _Correction]:
    found: dict[str, _Correction] = {}
    for entry in (entry for table in tables for entry in read_table(table).get(box, ())):
        for name, code in entry["events"].items():
            found.setdefault(name, _Correction(code, entry.get("description", ""))).masks |= entry.get("masks", {})
    return found


def libpfm_events(chip: Chip, family: Family) -> Iterator[KnownEvent]:
    if not family.box:
        return
    name = f"{chip.libpfm}_unc_{family.box.libpfm or family.box.name}"
    pmu = pfm_pmus().get(name) or pfm_pmus().get(f"{name}0")
    theirs = pmu.events if pmu else {}
    ours = _corrections(correction_tables(chip), family.box.name)
    for name in dict.fromkeys([*theirs, *ours]):
        event, correction = theirs.get(name), ours.get(name)
        description = event.description if event else ours[name].description
        added = (mask for mask, value in correction.masks.items() if isinstance(value, int)) if correction else ()
        masks = dict.fromkeys(added, description) | (event.unit_masks if event else {})
        encoder = _Encoder(family, name, pmu, event, correction)
        prefixes = family.vendor.event_prefixes.get(family.box.name)
        synonym = name.replace(prefixes[0], prefixes[1]) if prefixes else ""
        yield KnownEvent(name, family, description, masks or {"": description}, encoder.encode, synonym)


@dataclass(frozen=True)
class _Encoder:
    family: Family
    name: str
    pmu: PfmPmu | None
    event: PfmEvent | None
    correction: _Correction | None

    def encode(self, masks: Sequence[str]) -> tuple[Family, Encoding]:
        encoding = Encoding(self.family.terms)
        ours = self.correction.masks if self.correction else {}
        theirs = self.event.unit_masks if self.event else {}
        filters = [mask for mask in masks if self.filter_fields(mask)]
        controls = [mask for mask in masks if mask not in filters]
        added = [mask for mask in controls if mask not in theirs]
        if added and len(controls) > 1:
            raise UsageError(f"the unit mask {added[0]} cannot be combined with another.")
        if ours and not masks and not self.event:
            raise UsageError(f"{self.name} needs a unit mask.{choices(ours)}")
        original = None if added or not self.event else self.codes(masks)[0]
        if self.correction and (original is None or any(mask in ours for mask in controls)):
            encoding.words["config"] = self.correction.code
            for mask in controls:
                encoding.words["config"] |= int(ours[mask]) << 8 if mask in ours else self.codes([mask])[0]
        else:
            encoding.words["config"] = original or 0
        if original not in (None, encoding.config):
            encoding.notes.append(f"corrected to Intel's code {encoding.config:#x}; libpfm gives {original:#x}.")
        if filters:
            self.set_filters(encoding, filters if added else masks, filters)
        return self.family, encoding

    def set_filters(self, encoding: Encoding, masks: Sequence[str], filters: Sequence[str]) -> None:
        _, filter0, filter1 = (*self.codes(masks), 0, 0)[:3]
        for name in (name for mask in filters for name in self.filter_fields(mask)):
            encoding.set(name, encoding.field(name).gather({"config1": filter0 | filter1 << 32}))
        original = encoding.words["config1"]
        for mask in filters:
            if self.correction and mask in self.correction.masks:
                encoding.set_terms(str(self.correction.masks[mask]))
        if original != encoding.words["config1"]:
            encoding.notes.append(f"filter corrected to {encoding.words['config1']:#x}; libpfm gives {original:#x}.")

    def filter_fields(self, mask: str) -> tuple[str, ...]:
        """Empty for a mask that belongs in the control, as the states of LLC_VICTIMS do."""
        fields = next((fields for prefix, fields in _MASK_FIELDS.items() if mask.startswith(prefix)), ())
        is_filter = fields and fields[0] in self.family.terms and not self.name.endswith("_VICTIMS")
        return fields if is_filter else ()

    def codes(self, masks: Sequence[str]) -> list[int]:
        assert self.pmu and self.event
        for stand_in in _STAND_INS:
            try:
                codes = self.pmu.codes(":".join((self.name, *masks)) + stand_in)
            except PfmError:
                continue
            if codes[1:] and self.family.box and not self.family.box.filters:
                return [codes[0] | codes[1] << 32]  # UPI has no filter register: this is the unit mask's extension
            return codes
        if not masks:
            raise UsageError(f"{self.name} needs a unit mask.{choices(self.event.unit_masks)}")
        problem = "these unit masks cannot be combined" if masks[1:] else f"{masks[0]} needs another unit mask with it"
        raise UsageError(f"{problem}.{choices(self.event.unit_masks)}")
