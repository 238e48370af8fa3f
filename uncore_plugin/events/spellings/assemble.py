"""From an encoding to an `Event`: its counters, its filters, and whether each route would count what was asked."""

from __future__ import annotations

from dataclasses import replace

from uncore_plugin._errors import UsageError
from uncore_plugin.events.bits import PERF_WORDS, Encoding
from uncore_plugin.events.model import Event
from uncore_plugin.events.target import Family, MissingBoxError, MissingError, Target
from uncore_plugin.machine.chips import BoxType
from uncore_plugin.machine.vendors import vendor_of_pmu

GENERIC_NOTE = (
    "this is an older kernel than the CPU needs, and it lists boxes by their type's number (uncore_type_N). "
    "The tables' names stand for them. Filters, fixed counters and long unit masks need a newer kernel."
)


def assemble(
    target: Target, name: str, family: Family, instances: tuple[int, ...] | None, encoding: Encoding, *, named: bool
) -> Event:
    """A `named` event gets default filters, and is refused without a needed one. Raw terms are taken as they are."""
    present = target.numbers(family)
    if not present:
        raise target.missing(family.name)
    if absent := [number for number in instances or () if number not in present]:
        raise MissingBoxError(
            f"there is no {family.name}_{absent[0]}. The boxes are numbered {', '.join(map(str, present))}."
        )
    if family.box and family.vendor.enable_bit is not None:
        encoding.words["config"] &= ~(1 << family.vendor.enable_bit)
    if family.vendor.drops_unknown_bits:
        _check_control(family, encoding)
    event = Event(name, family.scope, family.name, instances)
    if family.box:
        event = _on_box(target, event, family.box, encoding, named)
    elif unreachable := {word: value for word, value in encoding.words.items() if value and word not in PERF_WORDS}:
        raise UsageError(f"uncore-trace cannot set {encoding.names_of(unreachable)}.")
    config, config1, config2 = (encoding.words[word] for word in PERF_WORDS)
    notes = tuple(f"{name}: {note}" for note in encoding.notes) + ((GENERIC_NOTE,) if family.is_generic else ())
    return replace(event, config=config, config1=config1, config2=config2, notes=notes)


def _check_control(family: Family, encoding: Encoding) -> None:
    known = family.table.event_bits if family.table and not family.is_generic else None
    if lost := encoding.config & ~(known or encoding.masks(family.terms)["config"] or ~0):
        raise UsageError(f"{family.name} has no control bits {lost:#x}, and Linux would silently drop them.")


def _on_box(target: Target, event: Event, box: BoxType, encoding: Encoding, named: bool) -> Event:
    watched = _watched_bits(box, encoding, named)
    registers = {name: encoding.field(bits) for name, bits in box.filters.items()}
    masks = {name: mask for name, field in registers.items() if (mask := field.gather(watched))}
    event = replace(
        event,
        box=box.name,
        filters={name: registers[name].gather(encoding.words) for name in masks},
        filter_masks=masks,
        perf_refusal=_perf_refusal(target, box, encoding, watched),
        direct_refusal=_direct_refusal(target, box, encoding, watched),
    )
    fixed = vendor_of_pmu(box.kernel_pmu).fixed_counter_config
    if encoding.config & 0xFF == fixed:
        if not box.fixed_counter:
            raise UsageError(f"event {fixed:#x} means the fixed counter, and the {box.name} box has none.")
        if target.families[box.kernel_pmu].is_generic:
            raise MissingError(GENERIC_NOTE)
        if encoding.config != fixed:
            raise UsageError("it uses a fixed counter, which takes no unit mask or modifier.")
        return replace(event, fixed=True)
    allowed = box.constraints.get(encoding.config & 0xFF, tuple(range(box.counters)))
    counters = tuple(counter for counter in allowed if counter in (encoding.counters or allowed)) or allowed
    if box.halves and len(counters) == box.counters:
        encoding.notes.append(f"it counts one half of the {box.name} box. Counters 0-1 see one half and 2-3 the other.")
    elif box.halves and 0 not in counters:
        refusal = "Linux picks the counter, and with it the half of the box. Use --backend direct."
        event = replace(event, perf_refusal=refusal)
    return replace(event, control=encoding.config, counters=counters)


def _watched_bits(box: BoxType, encoding: Encoding, named: bool) -> dict[str, int]:
    """The filter bits that the event looks at, by word. Fills in defaults."""
    fields: list[str] = []
    for rule in (rule for rule in box.watches if rule.matches(encoding.config)):
        if rule.optional and not any(map(encoding.sets, rule.fields)):
            continue
        fields += rule.fields
        if not rule.needed or encoding.sets(rule.fields[0]):
            continue
        lacking = encoding.names_of(encoding.masks(rule.fields[:1]))
        if not named:
            encoding.notes.append(f"it depends on {lacking}, which the spelling leaves at zero. It may count nothing.")
        elif rule.default:
            encoding.set_terms(rule.default)
        else:
            raise UsageError(f"it needs a value for its filter. Add :{lacking}=VALUE{_EXAMPLES.get(lacking, '')}.")
    watched = encoding.masks(fields)
    ignored = {word: value & ~watched[word] for word, value in encoding.words.items() if word != "config"}
    if any(ignored.values()):
        raise UsageError(
            f"this event does not look at {encoding.names_of(ignored)}, so the count would not be filtered. "
            "Leave that out, or choose a unit mask that uses it (a thread filter needs tid_en=1)."
        )
    return watched


_EXAMPLES = {
    "filter_opc": ", or an opcode's name such as :OPC_DRD",
    "filter_nid": " or :nf=VALUE, with a bit for each node",
    **{f"filter_band{band}": " or :ff=VALUE, in units of 100 MHz" for band in range(4)},
}


def _perf_refusal(target: Target, box: BoxType, encoding: Encoding, watched: dict[str, int]) -> str | None:
    applied = encoding.masks(
        name for rule in box.linux_applies if rule.matches(encoding.config) for name in rule.fields
    )
    dropped = {
        word: (encoding.words[word] | encoding.given[word]) & mask & ~applied[word] for word, mask in watched.items()
    }
    if not any(dropped.values()):
        return None
    remedy = "Use --backend direct." if target.has_registers else "This chip has no direct back end."
    return f"Linux would silently drop its filter ({encoding.names_of(dropped)}) and count something else. {remedy}"


def _direct_refusal(target: Target, box: BoxType, encoding: Encoding, watched: dict[str, int]) -> str | None:
    if not target.has_registers:
        return "The direct back end does not know this chip's registers. Use --backend perf."
    reachable = encoding.masks(box.filters.values())
    if any(mask & ~reachable[word] for word, mask in watched.items()):
        return f"The direct back end does not program the {box.name} filter. Use --backend perf."
    return None
