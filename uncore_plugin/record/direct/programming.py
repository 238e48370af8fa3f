"""What the direct back end writes to a box: to start it, to pause it, and to put it back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from uncore_plugin._errors import UncoreError
from uncore_plugin.machine.boxes import MSR, Box, Filter
from uncore_plugin.plan.model import DirectBox
from uncore_plugin.record.direct.bus import Bus

_WORD = 0xFFFFFFFF


class Write(NamedTuple):
    space: str
    address: int
    value: int


def filter_values(planned: DirectBox) -> dict[Filter, int]:
    """Like Linux, write all of a box's filters if an event needs one."""
    values = dict(planned.filters)
    return {entry: values.get(name, 0) for name, entry in planned.box.filters.items() if values}


def is_in_use(bus: Bus, box: Box) -> bool:
    controls = (bus.read(box.space, counter.control) for counter in box.all_counters)
    return any(control & box.bits.enable and control != _WORD for control in controls)


def undo_writes(bus: Bus, planned: DirectBox) -> Iterator[Write]:
    """The writes that bring a box back to how it is now, but not frozen."""
    box = planned.box
    for entry in filter_values(planned):
        yield Write(entry.space, entry.address, bus.read(entry.space, entry.address) & entry.valid_bits)
    for counter in box.all_counters:
        control = bus.read(box.space, counter.control)
        if control == _WORD:
            raise UncoreError(
                f"cannot use {box.name} on package {bus.package}: its registers read all ones. "
                "Firmware has probably switched it off. Name the other boxes by their numbers."
            )
        if control & box.bits.enable:  # its owner goes on from where it was
            for offset in (0,) if box.space == MSR else (0, 4):
                yield Write(box.space, counter.address + offset, bus.read(box.space, counter.address + offset))
        yield Write(box.space, counter.control, control)
    if box.control is not None:
        yield Write(box.space, box.control, bus.read(box.space, box.control) & box.bits.run)


def program(bus: Bus, planned: DirectBox) -> None:
    """Freeze, reset, clear the status and program. The box stays frozen."""
    box = planned.box
    if box.control is None:
        for counter in box.all_counters:
            bus.write(box.space, counter.control, 0)
    else:
        bus.write(box.space, box.control, box.bits.freeze | bus.read(box.space, box.control) & box.bits.run)
        for value in (*box.start_values, box.bits.run | box.bits.freeze):
            bus.write(box.space, box.control, value)
    if box.status is not None and (overflows := bus.read(box.space, box.status)):
        bus.write(box.space, box.status, overflows)
    for entry, value in filter_values(planned).items():
        _write_checked(bus, box, Write(entry.space, entry.address, value), entry.valid_bits)
    for registers, control in ((counter.registers, counter.control) for counter in planned.counters):
        if control:  # some boxes want the event before the enable bit
            bus.write(box.space, registers.control, control)
        _write_checked(
            bus, box, Write(box.space, registers.control, control | box.bits.enable), box.bits.enable | box.event_bits
        )


def _write_checked(bus: Bus, box: Box, write: Write, bits: int) -> None:
    bus.write(*write)
    if (found := bus.read(write.space, write.address)) & bits != write.value & bits:
        raise UncoreError(
            f"cannot program {box.name} on package {bus.package}: register {write.address:#x} reads {found:#x} after "
            f"{write.value:#x} was written. Firmware has switched the box off, or msr-safe's write mask is too narrow."
        )


def set_counting(bus: Bus, planned: DirectBox, counting: bool) -> None:
    box = planned.box
    if box.control is not None:
        bus.write(box.space, box.control, box.bits.run if counting else box.bits.run | box.bits.freeze)
        return
    for counter in planned.counters:  # the Ubox has no control of its own
        bus.write(box.space, counter.registers.control, counter.control | box.bits.enable * counting)


def write_masks(planned: DirectBox) -> Iterator[tuple[int, int, str]]:
    """Each register that the functions above touch: its address, the bits that they may write, and its name."""
    box = planned.box
    if box.control is not None:
        yield box.control, box.bits.run | box.bits.freeze | box.bits.reset_counters | box.bits.reset_controls, "control"
    if box.status is not None:
        yield box.status, _WORD, "status"
    for name, entry in box.filters.items() if planned.filters else ():
        yield entry.address, entry.valid_bits, name
    for number, counter in enumerate(box.all_counters):
        name = "fixed counter" if counter == box.fixed else f"counter {number}"
        yield counter.control, box.bits.enable | (0 if counter == box.fixed else box.event_bits), f"{name} control"
        yield counter.address, (1 << counter.bits) - 1, name
