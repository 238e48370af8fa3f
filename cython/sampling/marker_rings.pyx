"""Turns the rings in a process's shared memory into threads' records, as docs/trace-format.md specifies them.

The program can write to that memory at any time. So each value is read once, and checked before it is used.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_SetFromErrno
from libc.math cimport isfinite
from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy
from posix.mman cimport MAP_FAILED, MAP_SHARED, PROT_READ, PROT_WRITE, mmap, munmap

from uncore_plugin._native cimport marker_layout as layout
from uncore_plugin._native.byte_buffer cimport ByteBuffer, extend
from uncore_plugin._native.marker_clock cimport CycleClock
from uncore_plugin._native.marker_layout cimport (
    BLOCK_BYTES, BLOCK_RECORDS, DEEPEST, LONGEST_NAME, MOST_NAMES, MOST_RINGS, MOST_SEGMENTS, NO_BLOCK, RING_BLOCKS,
    SEGMENT_BLOCKS, SEGMENT_BYTES, TEXT_BYTES, Record, Ring, Shared,
)
from uncore_plugin._native.object_events cimport RingEvent, size_of
from uncore_plugin._native.object_records cimport NONE
from uncore_plugin._native.system cimport allocate, load32, load64, store32, store64
from uncore_plugin._native.thread_records cimport (
    ARGUMENT_SHIFT, ENTER_RECORD, LEAVE_RECORD, RECORD_WORDS, WORK_RECORD, WORK_WORDS,
)

import os
from collections import Counter

cdef extern from "system.h":
    uint16_t load16 "load_acquire"(uint16_t *address)

LAYOUT_VERSION = layout.LAYOUT_VERSION
LEAST_SHARED_BYTES = SEGMENT_BYTES
MOST_SHARED_BYTES = <Py_ssize_t>MOST_SEGMENTS * SEGMENT_BYTES
LIMITS = {"depth": DEEPEST, "name": LONGEST_NAME, "rings": MOST_RINGS}
UNNAMED, SURPLUS = "(unnamed)", "(other names)"

cpdef enum MessageKind:
    MEMORY = layout.MEMORY_MESSAGE
    FAILURE = layout.FAILURE_MESSAGE
    PAUSE = layout.PAUSE_MESSAGE
    RESUME = layout.RESUME_MESSAGE

cdef dict TROUBLES = {
    "dropped_visits": layout.DROPPED_VISITS,
    "dropped_work": layout.DROPPED_WORK,
    "too_deep": layout.TOO_DEEP,
    "ends_without_begin": layout.ENDS_WITHOUT_BEGIN,
    "bad_handles": layout.BAD_HANDLES,
    "in_signal_handlers": layout.IN_SIGNAL_HANDLERS,
    "likwid_resets": layout.LIKWID_RESETS,
    "dropped_object_events": layout.DROPPED_OBJECT_EVENTS,
    "waited_microseconds": layout.WAITED_MICROSECONDS,
}

cdef enum:
    CHUNK_WORDS = 1 << 17
    CLOCK_SLACK_NS = 100_000_000
    NO_THREAD = -3
    UNNUMBERED_THREAD = -2  # it gets its number with its first marker, as it may only allocate
    UNWANTED_THREAD = -1

cdef enum Kind:  # of region
    PLAIN
    KERNEL
    CONTINUED
    KINDS

cdef tuple KIND_NAMES = ("plain", "kernel", "continued")

cdef struct Call:
    uint32_t region
    uint16_t name
    bint inherited


class Damaged(Exception):
    """A ring holds what the library does not write."""


@cython.final
@cython.internal
cdef class RingState:
    cdef Ring *ring
    cdef uint64_t read, unread, last_time
    cdef Py_ssize_t thread, depth
    cdef uint32_t thread_id
    cdef bint damaged
    cdef Call calls[DEEPEST]


@cython.final
cdef class ProcessRings:
    cdef Shared *shared
    cdef char *segments[MOST_SEGMENTS]
    cdef int descriptor
    cdef Py_ssize_t segments_in_file
    cdef CycleClock clock
    cdef object numbers
    cdef bint in_cycles
    cdef uint64_t earliest, latest
    cdef list states, pieces
    cdef int32_t *regions
    """By name and kind, one more than the region's number, or 0."""
    cdef dict measures
    cdef uint64_t *words
    cdef Py_ssize_t used, spare_bytes
    cdef ByteBuffer object_events
    cdef uint32_t pid
    cdef public list object_pieces
    cdef object counts
    cdef readonly dict examples
    cdef readonly str program, rank

    def __cinit__(self, int descriptor, CycleClock clock, uint64_t earliest, numbers):
        """The file must be sealed against shrinking, and stay open as long as this object is used."""
        self.descriptor = descriptor
        self.segments_in_file = min(os.fstat(descriptor).st_size // SEGMENT_BYTES, <Py_ssize_t>MOST_SEGMENTS)
        self.shared, self.clock, self.earliest, self.numbers = <Shared *>self.block_at(0), clock, earliest, numbers
        self.in_cycles = load32(&self.shared.in_cycles) != 0
        self.program = decoded(self.shared.program[:sizeof(self.shared.program)])
        self.rank = decoded(self.shared.rank[:sizeof(self.shared.rank)])
        self.regions = <int32_t *>allocate(<int>KINDS * MOST_NAMES, sizeof(int32_t))
        # One marker can end all open calls and begin them again.
        self.words = <uint64_t *>allocate(CHUNK_WORDS + 4 * DEEPEST * RECORD_WORDS, sizeof(uint64_t))
        self.states, self.measures, self.counts, self.examples = [], {}, Counter(), {}
        self.pid, self.object_pieces = numbers.pid, []

    def __dealloc__(self):
        cdef int index
        if self.shared:
            store32(&self.shared.abandoned, True)
        for index in range(MOST_SEGMENTS):
            if self.segments[index]:
                munmap(self.segments[index], SEGMENT_BYTES)
        free(self.regions)
        free(self.words)
        free(self.object_events.data)

    cdef inline char *block_at(self, uint32_t block) except NULL:
        cdef Py_ssize_t index = block // SEGMENT_BLOCKS
        cdef void *mapped
        if index >= self.segments_in_file:
            raise Damaged
        if not self.segments[index]:
            mapped = mmap(NULL, SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, self.descriptor, index * SEGMENT_BYTES)
            if mapped == MAP_FAILED:
                PyErr_SetFromErrno(OSError)
            self.segments[index] = <char *>mapped
        return self.segments[index] + block % SEGMENT_BLOCKS * BLOCK_BYTES

    cdef uint64_t written_to(self, RingState state, Py_ssize_t index) except? 0:
        """How many records a ring has had. 0 while its thread is still setting it up."""
        cdef uint16_t block = load16(&self.shared.ring_blocks[index])
        if not state.ring and not state.damaged and block != NO_BLOCK:
            try:
                state.ring = <Ring *>self.block_at(block)
            except Damaged:
                self.give_up(state)
        return load64(&state.ring.written) if state.ring else 0

    cdef int give_up(self, RingState state) except -1:
        state.damaged = True
        self.counts["damaged_rings"] += 1
        return self.end_thread(state, False)

    cdef inline int take_record(self, RingState state, void *copy) except -1:
        cdef uint16_t block = load16(&state.ring.blocks[state.read // BLOCK_RECORDS % RING_BLOCKS])
        cdef uint64_t *source = <uint64_t *>(<Record *>self.block_at(block) + state.read % BLOCK_RECORDS)
        cdef uint64_t words[2]
        words[0], words[1] = load64(source), load64(source + 1)
        memcpy(copy, words, sizeof(words))
        state.read += 1
        return 0

    def troubles(self):
        """How often each has occurred so far. `examples` then has names for some."""
        cdef RingState state
        cdef int index
        found = self.counts.copy()
        found["markers_without_ring"] = load64(&self.shared.markers_without_ring)
        for state in self.states:
            if state.ring and not state.damaged:
                for trouble, index in TROUBLES.items():
                    found[trouble] += load64(&state.ring.troubles[index])
                if name := self.text_of(load32(&state.ring.unmatched_name)):
                    self.examples["ends_without_begin"] = name
        return +found

    def drain(self, Py_ssize_t spare_bytes):
        """Pairs of a thread's number and its records. It stops when they take more than `spare_bytes`."""
        cdef RingState state
        cdef Py_ssize_t index
        self.pieces, self.spare_bytes = [], spare_bytes
        while len(self.states) < min(load32(&self.shared.rings_used), <uint32_t>MOST_RINGS):
            state = RingState()
            state.thread, state.last_time = NO_THREAD, self.earliest
            self.states.append(state)
        ends = [self.written_to(self.states[index], index) for index in range(len(self.states))]
        self.latest = 0
        for index, state in enumerate(self.states):
            if not state.damaged and ends[index] != state.read:
                self.latest = self.latest or self.clock.note()
                try:
                    self.read_ring(state.ring, state, ends[index])
                except Damaged:
                    self.give_up(state)
                state.unread = 0 if state.damaged else ends[index] - state.read
                self.hand_over(state)
        return self.pieces

    def finish(self, bint has_ended):
        """The records that end the calls which are still open. For after the last `drain`."""
        cdef RingState state
        cdef uint64_t exit_time = load64(&self.shared.exit_time)
        self.pieces, self.latest = [], self.clock.note()
        end = min(self.nanoseconds(exit_time), self.latest) if exit_time else self.latest
        for state in self.states:
            self.counts["unread"] += state.unread
            state.last_time = max(state.last_time, end)
            self.end_thread(state, has_ended or exit_time)
        return self.pieces

    cdef int read_ring(self, Ring *ring, RingState state, uint64_t written) except -1:
        cdef Record record
        cdef double work[2]
        if written - state.read > RING_BLOCKS * BLOCK_RECORDS:
            raise Damaged
        while state.read < written and self.spare_bytes > 0:
            self.take_record(state, &record)
            if (record.kind == layout.THREAD_BEGIN) != (state.thread == NO_THREAD):
                raise Damaged
            if record.kind == layout.THREAD_BEGIN:
                state.thread, state.thread_id, state.last_time = UNNUMBERED_THREAD, record.detail, self.earliest
                continue
            if record.kind == layout.OBJECT_EVENT:
                self.take_object_event(state, &record, written - state.read)
                continue
            if state.thread == UNNUMBERED_THREAD and record.kind != layout.THREAD_END:
                state.thread = self.numbers.thread(state.thread_id)
            self.move_to(state, record.time)
            if record.kind == layout.REGION_BEGIN:
                self.begin(state, record.name, record.detail)
            elif record.kind == layout.REGION_END:
                self.end(state, record.name)
            elif record.kind == layout.THREAD_END:
                self.end_thread(state, True)
            elif record.kind == layout.REGION_WORK and state.read < written:
                self.take_record(state, work)
                self.add_work(state, record.name, record.detail, work[0], work[1])
            else:
                raise Damaged
            if self.used >= CHUNK_WORDS:
                self.hand_over(state)
                store64(&ring.read, state.read)
        store64(&ring.read, state.read)
        return 0

    cdef int take_object_event(self, RingState state, const Record *record, uint64_t unread) except -1:
        cdef size_t size = record.detail * sizeof(Record), at
        cdef RingEvent head
        if not sizeof(layout.ObjectEvent) <= size <= min(unread * sizeof(Record), <size_t>BLOCK_BYTES):
            raise Damaged
        head.time, head.pid = record.time, self.pid
        head.label = NONE if record.name == layout.NO_NAME else self.numbers.label(self.name_of(record.name))
        for at in range(sizeof(layout.ObjectEvent) // sizeof(Record)):
            self.take_record(state, <Record *>&head.event + at)
        if (size_of(&head.event) != size or not layout.WATCHING <= head.event.kind <= layout.NAME_REMOVED
                or not head.event.since <= head.time <= self.latest + CLOCK_SLACK_NS):
            raise Damaged
        cdef size_t before = self.object_events.used
        cdef RingEvent *kept = <RingEvent *>extend(&self.object_events, sizeof(head) - sizeof(head.event) + size)
        if not kept:
            raise MemoryError
        kept[0] = head
        try:
            for at in range((size - sizeof(head.event)) // sizeof(Record)):
                self.take_record(state, <Record *>(kept + 1) + at)
        except Damaged:
            self.object_events.used = before
            raise
        self.spare_bytes -= self.object_events.used - before
        if self.object_events.used >= 8 * CHUNK_WORDS:
            self.hand_over(state)
            store64(&state.ring.read, state.read)
        return 0

    cdef inline uint64_t nanoseconds(self, uint64_t time) noexcept:
        return self.clock.nanoseconds(time) if self.in_cycles else time

    cdef inline int move_to(self, RingState state, uint64_t stamp) except -1:
        cdef uint64_t time = self.nanoseconds(stamp)
        if time > self.latest + CLOCK_SLACK_NS or time + CLOCK_SLACK_NS < self.earliest:
            raise Damaged
        state.last_time = max(state.last_time, min(time, self.latest))
        return 0

    cdef inline void put(self, RingState state, uint64_t kind, uint64_t argument) noexcept:
        self.words[self.used] = state.last_time
        self.words[self.used + 1] = kind | argument << ARGUMENT_SHIFT
        self.used += RECORD_WORDS

    cdef int hand_over(self, RingState state) except -1:
        if self.used and state.thread >= 0:
            self.pieces.append((state.thread, PyBytes_FromStringAndSize(<char *>self.words, 8 * self.used)))
            self.spare_bytes -= 8 * self.used
        if self.object_events.used and self.pid:  # a process that we cannot see has no samples either
            self.object_pieces.append(self.object_events.data[:self.object_events.used])
        self.used = self.object_events.used = 0
        return 0

    cdef inline int begin(self, RingState state, uint16_t name, uint32_t flags) except -1:
        if state.depth == DEEPEST:
            raise Damaged
        cdef bint inherited = flags & layout.INHERITED_FLAG != 0
        cdef Kind kind = CONTINUED if inherited else KERNEL if flags & layout.KERNEL_FLAG else PLAIN
        cdef uint32_t region = self.region(name, kind)
        state.calls[state.depth] = Call(region, name, inherited)
        state.depth += 1
        self.put(state, ENTER_RECORD, region)
        return 0

    cdef inline int end(self, RingState state, uint16_t name) except -1:
        """OTF2's regions nest. So calls that began later and are still open end here too, and are continued."""
        cdef Py_ssize_t index, later, place = state.depth - 1
        while place >= 0 and state.calls[place].name != name:
            place -= 1
        if place < 0:
            raise Damaged
        for index in range(state.depth - 1, place - 1, -1):
            self.put(state, LEAVE_RECORD, state.calls[index].region)
        later, state.depth = state.depth, place
        for index in range(place + 1, later):
            state.calls[state.depth] = state.calls[index]
            state.calls[state.depth].region = self.region(state.calls[index].name, CONTINUED)
            self.put(state, ENTER_RECORD, state.calls[state.depth].region)
            state.depth += 1
        return 0

    cdef int end_thread(self, RingState state, bint by_itself) except -1:
        while state.depth:
            state.depth -= 1
            self.put(state, LEAVE_RECORD, state.calls[state.depth].region)
            if by_itself and not state.calls[state.depth].inherited:
                self.count("begins_without_end", state.calls[state.depth].name)
        self.hand_over(state)
        state.thread = NO_THREAD
        return 0

    cdef int add_work(self, RingState state, uint16_t name, uint32_t unit, double amount, double model) except -1:
        cdef double work[WORK_WORDS]
        work[0], work[1] = amount, amount * model
        if not (amount >= 0 and model >= 0 and isfinite(work[0]) and isfinite(work[1])):
            return self.count("bad_work", name)
        key = <uint64_t>unit << 16 | name
        if key not in self.measures:
            unit_text = "units" if unit == layout.EMPTY_NAME else self.name_of(unit)
            self.measures[key] = self.numbers.measure(self.name_of(name), unit_text)
        cdef Py_ssize_t measure = self.measures[key]
        if measure < 0:
            del self.measures[key]
            return self.count("surplus_work", name)
        self.put(state, WORK_RECORD, measure)
        memcpy(self.words + self.used, work, sizeof(work))
        self.used += WORK_WORDS
        return 0

    cdef inline int32_t region(self, uint16_t name, Kind kind) except -1:
        cdef int32_t *known = &self.regions[<int>KINDS * name + <int>kind]
        if not known[0]:
            known[0] = 1 + self.numbers.region(self.name_of(name), KIND_NAMES[<int>kind])
        return known[0] - 1

    cdef int count(self, str trouble, uint16_t name) except -1:
        self.counts[trouble] += 1
        self.examples.setdefault(trouble, self.text_of(name))
        return 0

    cdef str name_of(self, uint32_t number):
        text = self.text_of(number)
        if not text:
            raise Damaged
        if number == layout.EMPTY_NAME:
            self.counts["empty_names"] = 1
        elif text is SURPLUS:
            self.counts["surplus_names"] = 1
        elif load32(&self.shared.names[number].length) > LONGEST_NAME:
            self.count("long_names", number)
        return text

    cdef str text_of(self, uint32_t number):
        """Empty if there is no such name."""
        if number in (layout.EMPTY_NAME, layout.SURPLUS_NAME):
            return UNNAMED if number == layout.EMPTY_NAME else SURPLUS
        if number >= MOST_NAMES:
            return ""
        cdef uint32_t length = load32(&self.shared.names[number].length)
        cdef uint64_t start = load32(&self.shared.names[number].start), kept = min(length, <uint32_t>LONGEST_NAME)
        if start == TEXT_BYTES:
            return SURPLUS
        if not length or start > TEXT_BYTES or start % BLOCK_BYTES + kept > BLOCK_BYTES:
            return ""
        cdef uint16_t block = load16(&self.shared.text_blocks[start // BLOCK_BYTES])
        if block == NO_BLOCK or block // SEGMENT_BLOCKS >= self.segments_in_file:
            return ""
        cdef char *text = self.block_at(block) + start % BLOCK_BYTES
        return decoded(text[:kept]) + ("..." if length > kept else "")


cdef str decoded(bytes text):
    return text.partition(b"\0")[0].decode(errors="backslashreplace")
