"""The metric definitions of an archive that is being written. Classes come into being when a record needs them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from uncore_plugin._native.otf2_write import Slot
from uncore_plugin.trace.format.members import NANOSECOND, Member, Role
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.otf2.constants import MetricScope, ValueType

_CLASS_SIZE = 255
_OTHER_METRIC = 0
_ACCUMULATED_START, _ABSOLUTE_POINT = 0x00, 0x11
_SYNCHRONOUS, _ASYNCHRONOUS = 1, 2
_ABSTRACT_RECORDER, _CPU_RECORDER = 1, 2


class Metrics:
    def __init__(self) -> None:
        self._members: list[Member] = []
        self._metrics: list[tuple[str, tuple[object, ...]]] = []

    def add_members(self, members: Sequence[Member]) -> range:
        self._members += members
        return range(len(self._members) - len(members), len(self._members))

    def add_class(self, numbers: Sequence[int], place: tuple[int, int] | None) -> int:
        """The id for records. `place` is a lane's location and node; without it the class is for threads."""
        kind = (_ASYNCHRONOUS, _ABSTRACT_RECORDER) if place else (_SYNCHRONOUS, _CPU_RECORDER)
        self._metrics.append(("MetricClass", (len(numbers), list(numbers), *kind)))
        if place:
            self._metrics.append(
                ("MetricInstance", (len(self._metrics) - 1, place[0], MetricScope.SYSTEM_TREE_NODE, place[1]))
            )
        return len(self._metrics) - 1

    def add_work_class(self, members: Sequence[Member]) -> int:
        """The id for records, which a thread writes at any time."""
        numbers = list(self.add_members(members))
        self._metrics.append(("MetricClass", (len(numbers), numbers, _ASYNCHRONOUS, _CPU_RECORDER)))
        return len(self._metrics) - 1

    def set_coverage(self, numbers: range, shares: Sequence[float]) -> None:
        for number, share in zip(numbers, shares, strict=False):
            if share < 1:
                member = self._members[number]
                void = {"role": Role.VOID.value} if member.details.get("optional") and not share else {}
                self._members[number] = replace(member, details={**member.details, "coverage": share, **void})

    def define(self, archive: Archive) -> None:
        for number, member in enumerate(self._members):
            base, exponent, unit = member.otf2_scaling
            mode = _ABSOLUTE_POINT if member.role and member.role.holds_lengths else _ACCUMULATED_START
            mode, kind = (_ABSOLUTE_POINT, ValueType.DOUBLE) if member.role is Role.WORK else (mode, ValueType.UINT64)
            texts = member.otf2_name, member.otf2_description
            scaling = int(base == 10), exponent, unit
            archive.define("MetricMember", number, *texts, _OTHER_METRIC, mode, kind, *scaling)
        for number, (definition, arguments) in enumerate(self._metrics):
            archive.define(definition, number, *arguments)


class Classes:
    """The classes over the members of one lane, or over those that all threads share."""

    def __init__(
        self, metrics: Metrics, members: Sequence[Member], package: int | None, place: tuple[int, int] | None
    ) -> None:
        self.members, self.numbers = members, metrics.add_members(members)
        self._metrics, self._package, self._place = metrics, package, place
        self._known: dict[tuple[int, int], int] = {}

    def get(self, slot: Slot, index: int) -> int:
        if (slot, index) not in self._known:
            if slot == Slot.WIDE:
                numbers = self.numbers[index * _CLASS_SIZE :][:_CLASS_SIZE]
            elif slot == Slot.SINGLE:
                numbers = self.numbers[index : index + 1]
            else:
                marker = _gap_marker(self.members[index]) if slot == Slot.GAP else _pause_marker(self._package)
                numbers = self._metrics.add_members([marker])
            self._known[slot, index] = self._metrics.add_class(numbers, self._place)
        return self._known[slot, index]

    def finish(self, coverage: Sequence[float]) -> None:
        """A member that never had a value gets a class too, which says where it belongs."""
        self._metrics.set_coverage(self.numbers, coverage)
        for index in range(len(self.members)):
            if (Slot.WIDE, index // _CLASS_SIZE) not in self._known:
                self.get(Slot.SINGLE, index)


def _gap_marker(member: Member) -> Member:
    description = "The length of an interval in which a counter of the series failed"
    details = {"role": Role.GAP.value, "of": member.name}
    return Member(f"{member.name} (gap)", member.package, member.box, "s", NANOSECOND, description, details)


def _pause_marker(package: int | None) -> Member:
    return Member(
        "paused", package, "", "s", NANOSECOND, "The length of a pause that ends here", {"role": Role.PAUSE.value}
    )
