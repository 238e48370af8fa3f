"""A register-level model of one package. It refuses what the hardware would silently get wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakSet

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.simulator import SimulatedRegisters
from uncore_plugin.machine.boxes import MSR, Box, Counter, RegisterMap

Load = Callable[[Box, int | None], float]
"""Counts a second in a box, for a control value; None stands for the fixed counter."""

running: WeakSet[Simulator] = WeakSet()
"""The simulated packages of this process."""


def steady_load(box: Box, control: int | None) -> float:
    """Invented rates that differ by package, box and event, so that a mix-up shows."""
    per_package = (box.package or 0) + 1
    return per_package * (1e9 if control is None else 1e6 * 1.05 ** ((control + box.instance) % 97))


@dataclass
class _State:
    box: Box
    control: int = 0
    controls: dict[Counter, int] = field(default_factory=dict)

    @property
    def is_busy(self) -> bool:
        bits = self.box.bits
        return bool(self.control & bits.freeze) or any(control & bits.enable for control in self.controls.values())


class Simulator(SimulatedRegisters):
    def __init__(self, chip: RegisterMap, boxes: Sequence[Box]) -> None:
        names = [box.space for box in boxes] + [entry.space for box in boxes for entry in box.filters.values()]
        self.spaces = list(dict.fromkeys([MSR, *names]))
        super().__init__(len(self.spaces), chip.global_control, chip.freeze, chip.unfreeze)
        self._load: Load = steady_load
        self._states = [_State(box) for box in boxes]
        self._writers: dict[tuple[int, int], tuple[str, int, Callable[[Simulator, int], None] | None]] = {}
        self._chip = chip
        for state in self._states:
            self._wire(state)
        running.add(self)

    def _add(
        self, space: str, address: int, name: str, valid: int, effect: Callable[[Simulator, int], None] | None = None
    ) -> None:
        self.define(self.spaces.index(space), address, max(32, valid.bit_length()))
        self._writers[self.spaces.index(space), address] = name, valid, effect

    def _wire(self, state: _State) -> None:
        box = state.box
        if box.control is not None:
            valid = box.bits.run | box.bits.freeze | box.bits.reset_controls | box.bits.reset_counters
            self._add(box.space, box.control, f"the control of {box.name}", valid, partial(_control_box, state))
        if box.status is not None:
            self._add(box.space, box.status, f"the status of {box.name}", 0x1F)
        for name, entry in box.filters.items():
            self._add(entry.space, entry.address, f"{name} of {box.name}", entry.valid_bits)
        for counter in box.all_counters:
            valid = box.bits.enable if counter == box.fixed else box.bits.enable | box.event_bits
            effect = partial(_control_counter, state, counter)
            self._add(box.space, counter.control, f"a counter control of {box.name}", valid, effect)
            self._add(box.space, counter.address, f"a counter of {box.name}", (1 << counter.bits) - 1)

    def write(self, space: int, address: int, value: int) -> None:
        if (space, address) == (0, self._chip.global_control):
            if value not in (self._chip.freeze, self._chip.unfreeze):
                raise UncoreError(f"the simulator refuses {value:#x} for the global control.")
            return super().write(space, address, value)
        if space and self._writers.get((space, address - 4), ("", 0))[1] >> 32:  # the upper half of a counter
            return self.write(space, address - 4, value << 32 | self.read(space, address - 4))
        if (space, address) not in self._writers:
            raise UncoreError(f"the simulator has no register at {address:#x} in {self.spaces[space]}.")
        name, valid, effect = self._writers[space, address]
        if value & ~valid:
            raise UncoreError(f"the simulator refuses {value:#x} for {name}: bits {value & ~valid:#x} are reserved.")
        if effect:
            return effect(self, value)
        return self.set_value(space, address, value)

    def set_load(self, load: Load) -> None:
        self._load = load
        for state in self._states:
            self.refresh(state)

    def refresh(self, state: _State) -> None:
        box, space = state.box, self.spaces.index(state.box.space)
        for counter, control in state.controls.items():
            counting = control & box.bits.enable and not state.control & box.bits.freeze
            rate = self._load(box, None if counter == box.fixed else control & ~box.bits.enable) if counting else 0
            self.set_value(space, counter.control, control)
            self.set_rate(space, counter.address, rate)

    def leftovers(self) -> list[str]:
        """What is still frozen or counting."""
        busy = (state for state in self._states if state.is_busy)
        return ["global"] * self.frozen + [state.box.name for state in busy]


def _control_box(state: _State, simulator: Simulator, value: int) -> None:
    box, space = state.box, simulator.spaces.index(state.box.space)
    assert box.control is not None
    if len(box.start_values) > 1 and value == box.start_values[-1] and state.control != box.start_values[-2]:
        raise UncoreError(f"the simulator refuses {value:#x} for {box.name}: it takes those bits one at a time.")
    state.control = value
    simulator.set_value(space, box.control, value & ~(box.bits.reset_controls | box.bits.reset_counters))
    if value & box.bits.reset_controls:
        state.controls = dict.fromkeys(state.controls, 0)
    simulator.refresh(state)
    for counter in box.all_counters if value & box.bits.reset_counters else ():
        simulator.set_value(space, counter.address, 0)


def _control_counter(state: _State, counter: Counter, simulator: Simulator, value: int) -> None:
    box = state.box
    if value & box.bits.enable and counter != box.fixed:
        number = box.counters.index(counter)
        if number not in box.type.constraints.get(value & 0xFF, (number,)):
            raise UncoreError(f"the simulator refuses event {value & 0xFF:#x} on counter {number} of {box.name}.")
    state.controls[counter] = value
    simulator.refresh(state)
