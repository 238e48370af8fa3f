"""Turns the kernel's samples into stacks of places, without the GIL. Several workers can run at once."""

cimport cython
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from uncore_plugin._native.byte_buffer cimport append
from uncore_plugin._native.code_map cimport KERNEL, UNMAPPED, Code, code_at
from uncore_plugin._native.mutex cimport pthread_mutex_lock, pthread_mutex_unlock
from uncore_plugin._native.perf_records cimport (
    ADDRESS, BASIC_WORDS, CPU, EVENT_ID, IP, PERF_CONTEXT_MAX, PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_USER,
    PERF_RECORD_SAMPLE, PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER, TASK, TIME,
)
from uncore_plugin._native.system cimport allocate

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) nogil

cdef enum:
    BRANCH_WORDS = 3  # from, to and flags
    RECORDS_A_TURN = 16  # with the ring's lock held
    FIRST_SLOTS = 4096
    MOST_KNOWN = 1 << 20  # stacks. A worker that knows more forgets them all
    CACHE_LINE = 64
    USUAL_STACK_BYTES = 1024


cdef inline uint64_t mixed(uint64_t hash, uint64_t value) noexcept nogil:
    hash = (hash ^ value) * 0x9E3779B97F4A7C15ULL
    return hash ^ hash >> 32


cdef inline Place place_of(const Code *code, uint64_t address) noexcept nogil:
    return Place(address + code.to_offset, code.module) if code else Place(address, UNMAPPED)


cdef inline bint is_in_kernel(const Word *sample) noexcept nogil:
    return sample.header.misc & PERF_RECORD_MISC_CPUMODE_MASK != PERF_RECORD_MISC_USER


cdef inline Py_ssize_t generator_of(const Batch *batch, uint64_t id) noexcept nogil:
    """-1 for an event that is not known."""
    cdef Py_ssize_t middle, low = 0, high = batch.id_count
    while low < high:
        middle = (low + high) >> 1
        if batch.ids[middle].id < id:
            low = middle + 1
        else:
            high = middle
    return <Py_ssize_t>batch.ids[low].generator if low < batch.id_count and batch.ids[low].id == id else -1


cdef inline uint32_t life_of(const Batch *batch, uint32_t tid, uint64_t time) noexcept nogil:
    """Each thread of the batch has a life from the time 0 on."""
    cdef Py_ssize_t middle, low = 0, high = batch.life_count
    while low < high:
        middle = (low + high) >> 1
        if batch.lives[middle].tid < tid or batch.lives[middle].tid == tid and batch.lives[middle].since <= time:
            low = middle + 1
        else:
            high = middle
    return low - 1


@cython.final
cdef class SampleWorker:
    def __cinit__(self, StackWalker walker, int register_count):
        self.walker, self.register_count, self.slots = walker, register_count, FIRST_SLOTS
        self.tallies = <Tally *>allocate(MOST_GENERATORS, sizeof(Tally))
        self.known = <KnownStack *>allocate(self.slots, sizeof(KnownStack))

    def __dealloc__(self):
        free(self.samples.data)
        free(self.new_stacks.data)
        free(self.hits.data)
        free(self.branches.data)
        free(self.nodes.data)
        free(self.tallies)
        free(self.known)

    cdef int begin_batch(self) except -1:
        self.samples.used = self.new_stacks.used = self.hits.used = self.branches.used = 0
        if self.stacks > MOST_KNOWN:
            memset(self.known, 0, self.slots * sizeof(KnownStack))
            self.stacks = self.nodes.used = 0
        return 0

    cdef void drain(self, SampleRing ring, SampleRing second) noexcept nogil:
        """Take the ring's samples of this batch. `second` is the CPU's other ring if that has been drained, or None."""
        cdef const Word *record
        cdef int taken, line
        cdef bint is_done = False
        while not is_done:
            pthread_mutex_lock(&ring.lock)
            taken = 0
            while ring.consumed < ring.scanned and taken < RECORDS_A_TURN:
                record = ring.record_at(ring.consumed, self.spare)
                ring.consumed += record.header.size
                if record.header.size > USUAL_STACK_BYTES:  # another CPU wrote the next, so it is not in this one's cache
                    for line in range(USUAL_STACK_BYTES // CACHE_LINE):
                        prefetch(<const char *>record + record.header.size + line * CACHE_LINE)
                if record.header.type == PERF_RECORD_SAMPLE:
                    self.take(record, second)
                taken += 1
            ring.give_back()
            if ring.backlog_used:  # the ring fills meanwhile
                ring.relieve()
            is_done = ring.consumed == ring.scanned
            if is_done:
                ring.shrink_backlog()
            pthread_mutex_unlock(&ring.lock)

    cdef void take(self, const Word *words, SampleRing second) noexcept nogil:
        cdef Py_ssize_t number = generator_of(self.batch, words[EVENT_ID].whole)
        if number < 0:
            return
        cdef const Generator *generator = &self.batch.generators[number]
        cdef uint64_t time = words[TIME].whole, address = words[IP].whole
        if time >= generator.until:
            self.tallies[number].late += 1
            return
        if time < generator.since and not (generator.stands_in and second is not None and second.was_full_at(time)):
            return
        self.tallies[number].kept += 1
        if self.batch.paused:
            return
        cdef uint32_t index = life_of(self.batch, words[TASK].task.tid, time)
        cdef const Life *life = &self.batch.lives[index]
        cdef Sample sample
        cdef Hit hit
        if generator.use == STACKS:
            sample.record.node = self.number_of(
                self.follow(words, generator.contents, life.view), is_in_kernel(words), index)
            sample.record.time, sample.record.cpu, sample.record.generator = time, words[CPU].cpu, number
            sample.thread = life.thread
            append(&self.samples, &sample, sizeof(sample))
        elif generator.use == ADDRESSES:
            hit = Hit(place_of(code_at(life.view, address, NULL), address), address, words[ADDRESS].whole, index)
            if is_in_kernel(words):
                hit.place = Place(address, KERNEL)
            append(&self.hits, &hit, sizeof(hit))
        else:
            self.add_branches(&words[BASIC_WORDS].whole, index)

    cdef int follow(self, const Word *words, uint64_t contents, CodeView view) noexcept nogil:
        """Put the sample's stack into `steps`, and return its depth. Only the innermost can be outside all code."""
        cdef const uint64_t *at = &words[BASIC_WORDS].whole
        cdef const uint64_t *chain = NULL
        cdef const uint64_t *stack
        cdef uint64_t caller, address = words[IP].whole, count = 0
        cdef int depth = 1
        if contents & PERF_SAMPLE_CALLCHAIN:
            chain, count = at + 1, at[0]
            at += 1 + count
            while count and chain[0] >= PERF_CONTEXT_MAX:  # says whose addresses follow
                chain, count = chain + 1, count - 1
        # The registers come after their ABI, unless that is 0. The stack comes between its room and its length.
        if contents & PERF_SAMPLE_STACK_USER and at[0]:
            stack = at + 1 + self.register_count
            count = min(stack[0], stack[1 + stack[0] // 8]) if stack[0] else 0
            return self.walker.unwind(view, at + 1, <const char *>(stack + 1), count, self.steps)
        if count:
            address, chain, count = chain[0], chain + 1, count - 1
        elif is_in_kernel(words):
            return 0
        cdef const Code *code = code_at(view, address, NULL)
        self.steps[0] = Step(address, code)
        caller = 0
        if contents & PERF_SAMPLE_REGS_USER and not contents & PERF_SAMPLE_STACK_USER and at[0]:
            caller = self.walker.caller_from_register(code, address, at[1])
        while (caller or count) and depth < MOST_FRAMES:
            if not caller:
                caller, chain, count = chain[0], chain + 1, count - 1
            # A return address is that of the instruction after the call, which may be in another line or function.
            code = code_at(view, caller - 1, code)
            if not code:  # a frame pointer can lead anywhere
                break
            self.steps[depth] = Step(caller - 1, code)
            caller, depth = 0, depth + 1
        return depth

    cdef KnownStack *slot_of(self, uint64_t hash) noexcept nogil:
        cdef uint64_t slot = hash & (self.slots - 1)
        while self.known[slot].hash and self.known[slot].hash != hash:
            slot = (slot + 1) & (self.slots - 1)
        return &self.known[slot]

    cdef void make_room(self) noexcept nogil:
        cdef KnownStack *old = self.known
        cdef KnownStack *larger = <KnownStack *>calloc(2 * self.slots, sizeof(KnownStack))
        cdef uint64_t slot
        if not larger:  # the reader raises MemoryError at the end of the batch
            self.new_stacks.is_out_of_memory, self.stacks = True, 0
            memset(old, 0, self.slots * sizeof(KnownStack))
            return
        self.known, self.slots = larger, 2 * self.slots
        for slot in range(self.slots // 2):
            if old[slot].hash:
                self.slot_of(old[slot].hash)[0] = old[slot]
        free(old)

    cdef uint32_t number_of(self, int depth, bint in_kernel, uint32_t life) noexcept nogil:
        """The worker's number for the stack in `steps`. A new one goes into `new_stacks`.

        Stacks are told apart by a 64-bit hash of their places, so processes that run one program share them.
        """
        cdef Place place
        cdef NewStack new = NewStack(life, max(depth, 1))
        cdef uint64_t hash = 1
        cdef int index
        if depth and in_kernel and not self.steps[0].code:  # it works for a process that has no code yet, or any more
            depth, new.depth = 0, 1
        for index in range(depth):
            place = place_of(self.steps[index].code, self.steps[index].address)
            hash = mixed(mixed(hash, place.offset), place.module)
            if place.module < 0:
                hash = mixed(hash, self.batch.lives[life].salt)
        hash |= <uint64_t>1 << 63
        cdef KnownStack *slot = self.slot_of(hash)
        if slot.hash:
            return slot.number
        slot[0] = KnownStack(hash, self.stacks)
        append(&self.new_stacks, &new, sizeof(new))
        for index in range(<int>new.depth):
            place = place_of(self.steps[index].code, self.steps[index].address) if depth else Place(0, KERNEL)
            append(&self.new_stacks, &place, sizeof(place))
        self.stacks += 1
        index = self.stacks - 1
        if 2 * self.stacks > self.slots:
            self.make_room()
        return index

    cdef void add_branches(self, const uint64_t *stack, uint32_t life) noexcept nogil:
        cdef CodeView view = self.batch.lives[life].view
        cdef const uint64_t *entry = stack + 1
        cdef const Code *source
        cdef const Code *target
        cdef Branch branch
        while entry < stack + 1 + BRANCH_WORDS * stack[0]:
            source, target = code_at(view, entry[0], NULL), code_at(view, entry[1], NULL)
            if source != NULL and target != NULL:  # a return from the kernel comes from no code of the process
                branch = Branch(place_of(source, entry[0]), place_of(target, entry[1]), entry[2], life)
                append(&self.branches, &branch, sizeof(branch))
            entry += BRANCH_WORDS
