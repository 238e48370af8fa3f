"""Takes call-stack samples out of the kernel's rings, and numbers their stacks."""

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport free, qsort
from libc.string cimport memcpy

from uncore_plugin._native.perf_records cimport (
    IP, PERF_CONTEXT_MAX, PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_USER, PERF_RECORD_SAMPLE,
    PERF_SAMPLE_BRANCH_STACK, PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_PERIOD, PERF_SAMPLE_STACK_USER, TASK, TIME, Word,
)
from uncore_plugin._native.sample_buffer cimport SampleBuffer
from uncore_plugin._native.stack_record cimport StackRecord
from uncore_plugin._native.system cimport allocate, store64

cdef enum:
    LONGEST_RECORD = 65536
    MOST_FRAMES = 1024
    BRANCH_WORDS = 3  # from, to and flags
    MISPREDICTED = 1
    PREDICTED = 2
    BRANCH_TYPE_SHIFT = 20
    CALLS_AND_RETURNS = 0b1110000  # a bit for each of the kernel's branch types

cdef struct Due:
    uint64_t time, record
    Py_ssize_t ring


cdef int earlier(const void *one, const void *other) noexcept nogil:
    cdef const Due *a = <const Due *>one
    cdef const Due *b = <const Due *>other
    if a.time != b.time:
        return -1 if a.time < b.time else 1
    return (a.record > b.record) - (a.record < b.record)


@cython.final
cdef class StackReader:
    cdef object tasks
    cdef uint64_t sample_type
    cdef Py_ssize_t register_count, most_nodes
    cdef dict numbers
    cdef Word *copy
    cdef public bint paused
    cdef public list nodes
    cdef readonly dict branches
    cdef readonly uint64_t samples, shortened

    def __cinit__(self, tasks, uint64_t sample_type, uint64_t registers, Py_ssize_t most_nodes):
        self.tasks = tasks
        self.sample_type = sample_type
        self.register_count = int(registers).bit_count()
        self.most_nodes = most_nodes
        self.numbers, self.nodes, self.branches = {}, [], {}
        self.copy = <Word *>allocate(LONGEST_RECORD, 1)

    def __dealloc__(self):
        free(self.copy)

    def read(self, list rings, uint64_t until):
        cdef SampleBuffer ring
        cdef Py_ssize_t index, count = 0
        cdef uint64_t record
        cdef list ends = []
        for ring in rings:
            record = ring.control.data_tail
            while ring.is_due(record, until):
                record += ring.word(record, 0).header.size
                count += 1
            ends.append(record)
        cdef Due *due = <Due *>allocate(count, sizeof(Due))
        try:
            count = 0
            for index, ring in enumerate(rings):
                record = ring.control.data_tail
                while record != ends[index]:
                    due[count] = Due(ring.time_of(record), record, index)
                    record += ring.word(record, 0).header.size
                    count += 1
            qsort(due, count, sizeof(Due), earlier)
            for index in range(count):
                ring = <SampleBuffer>rings[due[index].ring]
                ring.note_trouble(due[index].record)
                self.take(self.in_one_piece(ring, due[index].record), ring.cpu)
        finally:
            free(due)
            for index, ring in enumerate(rings):
                store64(<uint64_t *>&ring.control.data_tail, ends[index])

    def feed(self, bytes record, int cpu):
        if not 8 <= len(record) == (<const Word *><const char *>record).header.size:
            raise ValueError("not one whole record")
        self.take(<const Word *><const char *>record, cpu)

    cdef const Word *in_one_piece(self, SampleBuffer ring, uint64_t record) noexcept:
        cdef Word *start = ring.word(record, 0)
        cdef uint64_t to_end = ring.size - record % ring.size
        if start.header.size <= to_end:
            return start
        memcpy(self.copy, start, to_end)
        memcpy(<char *>self.copy + to_end, ring.ring, start.header.size - to_end)
        return self.copy

    cdef int take(self, const Word *words, int cpu) except -1:
        if words.header.type != PERF_RECORD_SAMPLE:
            self.tasks.apply(words.header.type, words.header.misc, (<const char *>words)[8:words.header.size])
        elif not self.paused:
            self.take_sample(words, cpu)
        return 0

    cdef int take_sample(self, const Word *words, int cpu) except -1:
        cdef const uint64_t *at = &words[TIME + 1].whole + (self.sample_type & PERF_SAMPLE_PERIOD != 0)
        cdef const uint64_t *addresses = NULL
        cdef Py_ssize_t count = 0
        cdef bytes unwound
        cdef uint64_t with_caller[MOST_FRAMES]
        thread = self.tasks.thread(words[TASK].task.pid, words[TASK].task.tid)
        process = thread.process
        if self.sample_type & PERF_SAMPLE_CALLCHAIN:
            addresses, count = at + 1, at[0]
            at += 1 + count
            while count and addresses[0] >= PERF_CONTEXT_MAX:  # says whose addresses follow
                addresses, count = addresses + 1, count - 1
        if self.sample_type & PERF_SAMPLE_BRANCH_STACK:
            self.count_branches(process, at + 1, at[0])
            at += 1 + BRANCH_WORDS * at[0]
        if self.sample_type & PERF_SAMPLE_STACK_USER:
            unwound = self.unwind(process, at)
            addresses, count = <const uint64_t *><const char *>unwound, len(unwound) // 8
        elif self.register_count and count and at[0]:  # the link register, after the registers' ABI
            with_caller[0], with_caller[1] = addresses[0], process.unwinder.caller_from_register(addresses[0], at[1])
            if with_caller[1]:
                count = min(count + 1, <Py_ssize_t>MOST_FRAMES)
                memcpy(with_caller + 2, addresses + 1, 8 * (count - 2))
                addresses = with_caller
        cdef bint in_kernel = words.header.misc & PERF_RECORD_MISC_CPUMODE_MASK != PERF_RECORD_MISC_USER
        if not count and not in_kernel:
            addresses, count = &words[IP].whole, 1
        cdef StackRecord record = StackRecord(words[TIME].whole, self.node_of(process, addresses, count, in_kernel), cpu)
        (<list>thread.records).append((<char *>&record)[:sizeof(record)])
        self.samples += 1
        return 0

    cdef bytes unwind(self, process, const uint64_t *at):
        """The registers come after their ABI, unless that is 0. The stack comes between its room and its length."""
        if not at[0]:
            return b""
        cdef const uint64_t *stack = at + 1 + self.register_count
        cdef uint64_t length = min(stack[0], stack[1 + stack[0] // 8]) if stack[0] else 0
        return process.unwinder.unwind(
            (<const char *>(at + 1))[:8 * self.register_count], (<const char *>(stack + 1))[:length])

    cdef inline int64_t frame_of(self, process, dict known, uint64_t address) except -2:
        frame = known.get(address)
        return process.frame_at(address) if frame is None else frame

    cdef int64_t node_of(self, process, const uint64_t *addresses, Py_ssize_t count, bint in_kernel) except -1:
        """A stack ends at the first address outside all code, as a frame pointer can lead anywhere."""
        cdef int64_t frames[MOST_FRAMES]
        cdef int64_t node = -1
        cdef dict known = process.frames
        cdef Py_ssize_t depth = 0
        while depth < min(count, <Py_ssize_t>MOST_FRAMES):
            # A return address is that of the instruction after the call, which may be in another line or function.
            frames[depth] = self.frame_of(process, known, addresses[depth] - (depth > 0))
            if frames[depth] < 0:
                break
            depth += 1
        if not depth:
            return self.child(-1, self.tasks.frame_outside_code(in_kernel), True)
        while depth:
            depth -= 1
            node = self.child(node, frames[depth], len(self.numbers) < self.most_nodes)
            if node < 0:
                self.shortened += 1
                return self.child(-1, frames[0], True)
        return node

    cdef inline int64_t child(self, int64_t parent, int64_t frame, bint may_add) except -2:
        key = (parent + 1) << 32 | frame
        node = self.numbers.get(key)
        if node is None:
            if not may_add:
                return -1
            node = self.numbers[key] = len(self.numbers)
            self.nodes.append((parent, frame))
        return node

    cdef int count_branches(self, process, const uint64_t *entry, uint64_t count) except -1:
        cdef dict known = process.frames
        cdef list tally
        cdef int64_t source, target
        for _ in range(count):
            source, target = self.frame_of(process, known, entry[0]), self.frame_of(process, known, entry[1])
            if source >= 0 and target >= 0:  # a return from the kernel comes from no code of the process
                key = source, target, CALLS_AND_RETURNS >> (entry[2] >> BRANCH_TYPE_SHIFT & 15) & 1
                tally = self.branches.get(key)
                if tally is None:
                    tally = self.branches[key] = [0, 0, 0]
                tally[0] += 1
                tally[1] += entry[2] & (MISPREDICTED | PREDICTED) != 0
                tally[2] += entry[2] & MISPREDICTED
            entry += BRANCH_WORDS
        return 0
