"""Opens sampling events, and reads their counts."""

from __future__ import annotations

import errno
import fcntl
import os
import struct
import time
from typing import NamedTuple

from uncore_plugin._native.sample_worker import Data, Use
from uncore_plugin._native.system import perf_event_open
from uncore_plugin.events.model import Event, Scope
from uncore_plugin.events.spellings.core import SOFTWARE
from uncore_plugin.machine.machine import Machine

_IP, _TID, _TIME, _ADDRESS, _CPU, _EVENT_ID = 1, 2, 4, 8, 1 << 7, 1 << 16
BASIC_CONTENTS = _IP | _TID | _TIME | _ADDRESS | _CPU | _EVENT_ID
"""What every sample holds. cython/sampling/perf_records.pxd relies on it."""
_CALLCHAIN, _BRANCH_STACK, _REGS_USER, _STACK_USER = 1 << 5, 1 << 11, 1 << 12, 1 << 13
_SECOND_ID, _DATA_SOURCE, _DATA_PAGE_SIZE = 1 << 6, 1 << 15, 1 << 22
_USER_BRANCHES_WITH_TYPES = 1 | 1 << 3 | 1 << 16
_BASIC_BYTES, _USUAL_CHAIN_BYTES, _BRANCH_BYTES = 56, 456, 1024
_WAKE_UP_S, _LEAST_STACK_BYTES = 0.01, 256

_ATTRIBUTES = struct.Struct("=IIQQQQQIIQQQQIi12xH2x")  # perf_event_attr up to sample_max_stack
_DISABLED, _INHERIT, _EXCLUDE_USER, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1, 1 << 1, 1 << 4, 1 << 5, 1 << 6
_PER_SECOND, _ENABLE_ON_EXEC, _WATERMARK, _SAMPLE_ID_ALL = 1 << 10, 1 << 12, 1 << 14, 1 << 18
_NO_SKID, _NO_KERNEL_CHAIN, _USE_CLOCK, _BUILD_IDS = 2 << 15, 1 << 21, 1 << 25, 1 << 34
_TRACKING = 1 << 8 | 1 << 9 | 1 << 13 | 1 << 23 | 1 << 24  # mmap, comm, task, mmap2 and comm_exec
_TIME_RUNNING, _LOST = 2, 16
_SET_OUTPUT, _GET_ID = 0x2405, 0x80082407
_DUMMY = Event("dummy", Scope.CPU, "software", perf_type=SOFTWARE, config=9, exclude_kernel=True)


class Generator(NamedTuple):
    """An event with its period and the contents of its samples. OTF2 calls that an interrupt generator."""

    event: Event
    perf_type: int
    period: int
    per_second: bool = False
    """The period is a rate, which the kernel keeps."""
    use: Use = Use.STACKS
    registers: int = 0
    stack_bytes: int = 0
    in_second_ring: bool = False
    """It can come in floods, which must not crowd out other records."""
    without_callers: bool = False
    most_a_second: int = 0
    """Of a busy CPU, if its period is fixed and nothing stands in for lost samples."""
    data: Data = Data.NO_DATA
    has_page_size: bool = False
    precise: bool = False
    leader: Event | None = None
    """An event of the same PMU that must come before it in its group."""
    repeats_id: bool = False
    """Its samples have their id in a further field, for which Linux looks it up anew. See periods.py.

    It must be opened before the event that shares its faults, since the kernel serves the last one first.
    """

    @property
    def contents(self) -> int:
        if self.use != Use.STACKS:
            return BASIC_CONTENTS | _BRANCH_STACK * (self.use == Use.BRANCHES)
        stack = _STACK_USER if self.stack_bytes else _CALLCHAIN
        last_word = _DATA_SOURCE * (self.data == Data.ACCESSES) | _DATA_PAGE_SIZE * self.has_page_size
        return BASIC_CONTENTS | stack | _REGS_USER * bool(self.registers) | last_word | _SECOND_ID * self.repeats_id

    @property
    def sample_bytes(self) -> int:
        """Of a usual sample, or a little more."""
        if self.use != Use.STACKS:
            return _BASIC_BYTES + _BRANCH_BYTES * (self.use == Use.BRANCHES)
        return _BASIC_BYTES + _USUAL_CHAIN_BYTES + self.stack_bytes

    def fitted_to(self, ring_bytes: int) -> Generator:
        """With so much of the stack as lets a ring hold the samples that come until its reader has woken up."""
        room = int(ring_bytes / (_WAKE_UP_S * self.most_a_second)) if self.most_a_second else self.sample_bytes
        stack_bytes = max(_LEAST_STACK_BYTES, (room - _BASIC_BYTES - _USUAL_CHAIN_BYTES) // 8 * 8)
        return self._replace(stack_bytes=min(self.stack_bytes, stack_bytes))

    @property
    def branch_filter(self) -> int:
        return _USER_BRANCHES_WITH_TYPES * (self.use == Use.BRANCHES)


class Count(NamedTuple):
    """What an event says of itself and its inherited copies."""

    events: int = 0
    running_ns: int = 0
    lost: int = 0
    """Records that did not fit the ring. Kernels before 6.0 do not say."""

    def plus(self, other: Count) -> Count:
        return Count(self.events + other.events, self.running_ns + other.running_ns, self.lost + other.lost)


def perf_type_of(event: Event, machine: Machine) -> int:
    return machine.family(event.pmu)[0].type if event.perf_type is None else event.perf_type


def _open(
    generator: Generator, task: int, cpu: int, flags: int, read_format: int = 0, watermark: int = 0, group: int = -1
) -> int:
    event = generator.event
    excluded = _EXCLUDE_USER * event.exclude_user | _EXCLUDE_KERNEL * event.exclude_kernel
    flags |= excluded | _EXCLUDE_HYPERVISOR * bool(excluded) | _PER_SECOND * generator.per_second
    flags |= _DISABLED * (group < 0) | _NO_SKID * generator.precise | _SAMPLE_ID_ALL | _NO_KERNEL_CHAIN | _USE_CLOCK
    attributes = _ATTRIBUTES.pack(
        generator.perf_type, _ATTRIBUTES.size, event.config, generator.period, generator.contents, read_format, flags,
        watermark, 0, event.config1, event.config2, generator.branch_filter, generator.registers,
        generator.stack_bytes, time.CLOCK_MONOTONIC, generator.without_callers,
    )  # fmt: skip
    return perf_event_open(attributes, task, cpu, group)


class OpenEvent(NamedTuple):
    descriptor: int
    switch: int
    """The descriptor that enables it: its own, or its group's leader's."""

    def close(self) -> None:
        for each in {self.descriptor, self.switch}:
            os.close(each)


def open_event(
    generator: Generator, task: int, cpu: int, *, inherit: bool = False, from_exec: bool = False, tracks: bool = False
) -> OpenEvent:
    """Return a disabled event, or raise OSError. If it `tracks`, it also tells of tasks and code."""
    flags = _INHERIT * inherit | _TRACKING * tracks
    if generator.leader is None:
        descriptor = _open_newest(generator, task, cpu, flags | _ENABLE_ON_EXEC * from_exec, -1)
        return OpenEvent(descriptor, descriptor)
    counting = Generator(generator.leader, generator.perf_type, 0, use=Use.ADDRESSES)
    leader = _open(counting, task, cpu, flags | _ENABLE_ON_EXEC * from_exec)
    try:
        return OpenEvent(_open_newest(generator, task, cpu, flags, leader), leader)
    except OSError:
        os.close(leader)
        raise


def _open_newest(generator: Generator, task: int, cpu: int, flags: int, group: int) -> int:
    """With as much as the kernel knows: the count of lost records is from Linux 6.0, and build ids are from 5.12."""
    build_ids = _BUILD_IDS * bool(flags & _TRACKING)
    for read_format in (_LOST, 0):
        try:
            return _open(generator, task, cpu, flags | build_ids, _TIME_RUNNING | read_format, group=group)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
    return _open(generator, task, cpu, flags, _TIME_RUNNING, group=group)


def open_ring_owner(task: int, cpu: int, watermark: int) -> int:
    """An event that only holds a ring, and wakes its reader each time that so many bytes have been written."""
    return _open(Generator(_DUMMY, SOFTWARE, 0, use=Use.ADDRESSES), task, cpu, _WATERMARK, watermark=watermark)


def send_to(descriptor: int, ring_owner: int) -> int:
    """Have the event write to the owner's ring. Return the id that its records will carry."""
    fcntl.ioctl(descriptor, _SET_OUTPUT, ring_owner)
    return int(struct.unpack("Q", fcntl.ioctl(descriptor, _GET_ID, bytes(8)))[0])


def read_count(descriptor: int) -> Count:
    return Count(*memoryview(os.read(descriptor, 24)).cast("Q"))
