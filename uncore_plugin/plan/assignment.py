"""Which events can share one box, and on which counters."""

from __future__ import annotations

from collections.abc import Sequence

from uncore_plugin.events.model import Event


def assign(allowed: Sequence[Sequence[int]]) -> list[int] | None:
    """A different counter for each event, out of those allowed to it. None only if no such choice exists."""
    owners: dict[int, int] = {}

    def place(event: int, tried: set[int]) -> bool:
        for counter in sorted(allowed[event], key=lambda counter: counter in owners):
            if counter not in tried:
                tried.add(counter)
                if counter not in owners or place(owners[counter], tried):
                    owners[counter] = event
                    return True
        return False

    if not all(place(event, set()) for event in range(len(allowed))):
        return None
    return sorted(owners, key=owners.__getitem__)


def filter_clash(first: Event, second: Event) -> str | None:
    """The filter register in which two events need different values of the same bits."""
    for register, mask in first.filter_masks.items():
        differing = first.filters.get(register, 0) ^ second.filters.get(register, 0)
        if differing & mask & second.filter_masks.get(register, 0):
            return register
    return None


def describe_clash(events: Sequence[Event], newcomer: Event, box: str) -> str | None:
    for event in events:
        if register := filter_clash(event, newcomer):
            return (
                f"{event.name} and {newcomer.name} need different values in {register} of {box} "
                f"({event.filters.get(register, 0):#x} and {newcomer.filters.get(register, 0):#x})"
            )
    return None


def have_counters(events: Sequence[Event]) -> bool:
    """Whether one box can count all of them at once, as far as the tables tell."""
    return assign([event.counters for event in events if event.counters and not event.fixed]) is not None
