"""Finds the allocation that each sampled address lay in at the sample's time.

Samples and changes wait until all before them must have arrived. Then both are played in the order of time, against
each process's live blocks. That takes O(log n) for each.
"""

cimport cython
from libc.stdint cimport UINT64_MAX
from libc.stdlib cimport free, qsort
from libc.string cimport memmove

from uncore_plugin._native cimport marker_layout as layout
from uncore_plugin._native cimport object_records as records
from uncore_plugin._native.block_map cimport borrow_all, clear, insert, overlapping, remove
from uncore_plugin._native.byte_buffer cimport append
from uncore_plugin._native.finished_samples cimport FinishedSamples
from uncore_plugin._native.object_records cimport NONE, ON_STACK, POINTER, AllocationRecord

cdef enum:
    HEADER_BYTES = 4096  # a name for all of a block but so much, as without Kokkos's header, is the block's


cdef int changes_in_order(const void *one, const void *other) noexcept nogil:
    cdef const Change *a = <const Change *>one
    cdef const Change *b = <const Change *>other
    if a.time != b.time:
        return -1 if a.time < b.time else 1
    return (a.sequence > b.sequence) - (a.sequence < b.sequence)


cdef int samples_in_order(const void *one, const void *other) noexcept nogil:
    cdef uint64_t a = (<const Sample *>one).record.sample.time, b = (<const Sample *>other).record.sample.time
    return (a > b) - (a < b)


cdef inline uint64_t end_of(const Change *change) noexcept:
    """The program gives the size, which may be anything."""
    return change.address + min(change.bytes, UINT64_MAX - change.address)


cdef inline void drop_first(ByteBuffer *buffer, size_t size) noexcept:
    buffer.used -= size
    if size:
        memmove(buffer.data, buffer.data + size, buffer.used)


cdef Block *block_at(AddressSpace space, uint64_t address, int layers) noexcept:
    """The uppermost among so many layers, or NULL."""
    cdef Block *block = NULL
    while layers and not block and address < UINT64_MAX:
        layers -= 1
        block = overlapping(&space.layers[layers], address, address + 1)
    return block


@cython.final
cdef class AddressSpace:
    def __cinit__(self):
        self.stack = NONE

    def __dealloc__(self):
        cdef int layer
        for layer in range(<int>LAYERS):
            clear(&self.layers[layer])


@cython.final
cdef class ObjectTracker:
    def __cinit__(self, uint64_t least_bytes, uint64_t most_allocations):
        self.least_bytes, self.most_allocations = least_bytes, most_allocations
        self.spaces, self.latest, self.unwatched, self.pages = {}, {}, {}, {}

    def __dealloc__(self):
        free(self.changes.data)
        free(self.samples.data)
        free(self.records.data)

    cdef int expect(self, Change change) except -1:
        self.sequence += 1
        change.sequence = self.sequence
        change.time = change.time or change.returned
        append(&self.changes, &change, sizeof(change))
        if self.changes.is_out_of_memory:
            raise MemoryError
        return 0

    def add_change(self, ProcessChange kind, uint64_t time, uint32_t pid, uint64_t address=0, uint64_t bytes=0,
                   uint32_t label=NONE, uint32_t thread=0):
        self.expect(Change(time, 0, time, address, bytes, kind, pid, label, NONE, thread))

    def advance(self, FinishedSamples arrived not None, uint64_t until):
        cdef FinishedSamples done = FinishedSamples()
        if arrived.buffer.used:
            append(&self.samples, arrived.buffer.data, arrived.buffer.used)
        cdef Sample *samples = <Sample *>self.samples.data
        cdef Change *changes = <Change *>self.changes.data
        cdef size_t sample = 0, sample_count = self.samples.used // sizeof(Sample)
        cdef size_t change = 0, change_count = self.changes.used // sizeof(Change)
        cdef uint64_t time
        qsort(changes, change_count, sizeof(Change), changes_in_order)
        with nogil:  # only this method changes the samples
            qsort(samples, sample_count, sizeof(Sample), samples_in_order)
        changes = <Change *>self.changes.data
        while True:
            time = min(samples[sample].record.sample.time, until) if sample < sample_count else until
            while change < change_count and changes[change].time <= time:
                self.apply(&changes[change])
                change += 1
            if sample == sample_count or samples[sample].record.sample.time > until:
                break
            self.resolve(&samples[sample])
            sample += 1
        if sample:
            append(&done.buffer, samples, sample * sizeof(Sample))
        drop_first(&self.samples, sample * sizeof(Sample))
        drop_first(&self.changes, change * sizeof(Change))
        if self.samples.is_out_of_memory or self.records.is_out_of_memory or done.buffer.is_out_of_memory:
            raise MemoryError
        allocations = self.records.data[:self.records.used] if self.records.used else b""
        self.records.used = 0
        return allocations, done

    cdef AddressSpace space_of(self, uint32_t pid):
        space = self.spaces.get(pid)
        if space is None:
            space = self.spaces[pid] = AddressSpace()
        return <AddressSpace>space

    cdef int resolve(self, Sample *sample) except -1:
        cdef records.DataRecord *data = &sample.record
        cdef AddressSpace space = self.space_of(sample.pid)
        cdef Block *block = block_at(space, data.address, LAYERS) if data.address else NULL
        data.allocation = block.number if block else NONE
        if not block and data.access & <uint32_t>ON_STACK:
            data.allocation = self.stack_of(space, sample.pid, sample.thread, data.sample.time)
        data.access &= ~<uint32_t>ON_STACK
        if data.access & POINTER and data.allocation == NONE:  # it may be no address, but a value of the program's
            data.address, data.access = 0, data.access & ~POINTER
        self.resolved += 1
        if space.is_unwatched:
            space.unwatched_samples += 1
            self.unwatched[sample.pid] = self.unwatched.get(sample.pid, 0) + 1
        return 0

    cdef int apply(self, const Change *change) except -1:
        cdef AddressSpace parent, space = self.space_of(change.pid)
        cdef Block *block
        cdef int layer
        cdef uint32_t number
        if change.kind == layout.HEAP_BLOCK:
            self.place(space, BLOCKS, records.HEAP, change)
        elif change.kind == layout.BLOCK_FREED:
            block = overlapping(&space.layers[<int>BLOCKS], change.address, change.address + 1)
            if block != NULL and block.start == change.address:
                self.release(space, BLOCKS, block.start, block.end, change)
        elif change.kind == layout.MAPPING:
            self.place(space, MAPPINGS, records.MAPPED, change)
        elif change.kind == LOADED_STATIC:
            self.place(space, MAPPINGS, records.STATIC, change)
        elif change.kind == layout.RANGE_UNMAPPED:
            self.release(space, MAPPINGS, change.address, end_of(change), change)
        elif change.kind == layout.NAMED_RANGE:
            self.name(space, change)
        elif change.kind == layout.NAME_REMOVED:
            self.release(space, NAMES, change.address, end_of(change), change)
        elif change.kind == layout.MAIN_STACK:
            if change.bytes and not overlapping(&space.layers[<int>MAPPINGS], change.address, end_of(change)):
                number = self.stack_of(space, change.pid, change.thread, change.time)
                insert(&space.layers[<int>MAPPINGS], Block(change.address, end_of(change), 0, number, True, True))
        elif change.kind == layout.WATCHING:
            if space.unwatched_samples:  # those were the loader's
                self.unwatched[change.pid] -= space.unwatched_samples
            space.is_unwatched, space.unwatched_samples = False, 0
        elif change.kind == PAGE_SEEN:
            block = block_at(space, change.address, LAYERS)
            if block != NULL and block.number != NONE:
                tally = self.pages.setdefault((block.number, change.node), [0, 0, 0])
                tally[0] += 1
                tally[1] += change.bytes
                tally[2] += <uint64_t>(change.bytes * (change.label / 1e6))
        else:
            del self.spaces[change.pid]
            if change.kind == EXECUTED:
                self.space_of(change.pid).is_unwatched = True
            elif change.kind == FORKED:
                parent, space = self.space_of(change.address), self.space_of(change.pid)
                space.is_unwatched, space.stack = parent.is_unwatched, parent.stack
                for layer in range(<int>LAYERS):
                    borrow_all(&space.layers[layer], parent.layers[layer])
        return 0

    cdef int record(self, uint32_t kind, uint32_t number, const Change *change) except -1:
        cdef AllocationRecord record = AllocationRecord(
            change.time, change.address, change.bytes, kind, number, change.node, change.label, change.thread, 0)
        append(&self.records, &record, sizeof(record))
        return 0

    cdef Block new_block(self, uint32_t kind, const Change *change) except *:
        """Beyond the limit, a block counts for the latest allocation like it, so that samples keep their objects."""
        key = change.pid, kind, change.node, change.label
        if self.allocations == self.most_allocations:
            self.surplus += 1
            return Block(change.address, end_of(change), change.returned, self.latest.get(key, NONE), True, False)
        self.latest[key] = self.allocations
        self.record(kind, self.allocations, change)
        self.allocations += 1
        return Block(change.address, end_of(change), change.returned, self.allocations - 1, False, False)

    cdef uint32_t stack_of(self, AddressSpace space, uint32_t pid, uint32_t thread, uint64_t time) except? 0:
        cdef Change change = Change(time, 0, time, 0, 0, 0, pid, NONE, NONE, thread)
        if space.stack == NONE:
            space.stack = self.new_block(records.STACK, &change).number
        return space.stack

    cdef int place(self, AddressSpace space, int layer, uint32_t kind, const Change *change) except -1:
        """What was there is gone, even if its release was not seen, or has a later time than this call's beginning."""
        cdef Change evicting = change[0]
        evicting.time = change.returned
        if change.address < end_of(change):
            self.release(space, layer, change.address, end_of(change), &evicting)
            if not overlapping(&space.layers[layer], change.address, end_of(change)):
                return insert(&space.layers[layer], self.new_block(kind, change))
        return 0

    cdef int release(self, AddressSpace space, int layer, uint64_t start, uint64_t end, const Change *change) except -1:
        """With the names in it. A mapping or a name can go in part.

        A block that was returned after the release began is another thread's, which has got the same addresses.
        """
        cdef void **blocks = &space.layers[layer]
        cdef Block *found
        cdef Block old, rest
        while start < end:
            found = overlapping(blocks, start, end)
            if not found or found.returned > change.time:
                break
            old = found[0]
            remove(blocks, found)
            if layer != BLOCKS and old.start < start:
                rest = old
                rest.end = start
                insert(blocks, rest)
            if layer != BLOCKS and old.end > end:
                rest = old
                rest.start = end
                insert(blocks, rest)
            if layer != NAMES:
                self.release(space, NAMES, max(start, old.start), min(end, old.end), change)
            if not old.is_borrowed and (layer == BLOCKS or start <= old.start and old.end <= end):
                self.record(records.RELEASED, old.number, change)
        return 0

    cdef int name(self, AddressSpace space, const Change *change) except -1:
        """An allocation's first name holds for all its life. Any other holds from now on."""
        cdef Block *block = block_at(space, change.address, NAMES)
        if not block and change.bytes < self.least_bytes:  # its release would not be seen
            self.small_names += 1
            return 0
        if (block != NULL and not block.is_renamed and not block.is_borrowed
                and block.end - block.start <= change.bytes + min(<uint64_t>HEADER_BYTES, change.bytes // 8)
                and end_of(change) <= block.end + HEADER_BYTES):
            block.is_renamed = True
            return self.record(records.RENAMED, block.number, change)
        return self.place(space, NAMES, records.NAMED, change)
