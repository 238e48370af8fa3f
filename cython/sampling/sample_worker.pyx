"""Turns the kernel's samples into stacks of places, without the GIL. Several workers can run at once."""

cimport cython
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memmove, memset

from uncore_plugin._native.byte_buffer cimport append
from uncore_plugin._native.code_map cimport KERNEL, UNMAPPED, Code, code_at
from uncore_plugin._native.missing_callers cimport MOST_REGISTERS, Visit
from uncore_plugin._native.mutex cimport pthread_mutex_lock, pthread_mutex_unlock
from uncore_plugin._native.object_records cimport FAULT, FIRST_TOUCH, IN_KERNEL, ON_STACK, POINTER, REFAULT
from uncore_plugin._native.perf_records cimport (
    ADDRESS, BASIC_WORDS, CPU, EVENT_ID, IP, PERF_CONTEXT_MAX, PERF_RECORD_MISC_CPUMODE_MASK, PERF_RECORD_MISC_USER,
    PERF_RECORD_SAMPLE, PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_DATA_PAGE_SIZE_BIT, PERF_SAMPLE_ID,
    PERF_SAMPLE_REGS_USER, PERF_SAMPLE_STACK_USER, TASK, TIME,
)
from uncore_plugin._native.sample_data cimport access_of, some_pointer
from uncore_plugin._native.stack_record cimport StackRecord
from uncore_plugin._native.system cimport allocate, finish_loads, load64

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *address) nogil

cdef enum:
    BRANCH_WORDS = 3  # from, to and flags
    FIRST_SLOTS = 4096
    MOST_KNOWN = 1 << 20  # stacks. A worker that knows more forgets them all
    CACHE_LINE = 64
    USUAL_STACK_BYTES = 1024
    RED_ZONE = 256  # a function may use so much below the stack pointer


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
    def __cinit__(self, StackWalker walker, int register_count, bint lacks_callers=False):
        self.missing = MissingCallers(register_count) if lacks_callers else None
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
            if self.missing is not None:
                self.missing.forget()
            self.stacks = self.nodes.used = 0
        return 0

    cdef void drain(self, SampleRing ring, SampleRing second) noexcept nogil:
        """Take the ring's samples of this batch. `second` is the CPU's other ring if that has been drained, or None.

        Unwinding can be slow, and the ring must be open to relief meanwhile. So a copy of a stack is read in place and
        without the lock. If the ring was relieved before that is done, it is read again from the backlog.
        """
        cdef const Word *record
        cdef Word basic[BASIC_WORDS]
        cdef uint64_t size
        cdef bint is_in_ring
        cdef int line
        while ring.consumed < ring.scanned:
            pthread_mutex_lock(&ring.lock)
            ring.give_back()
            record = ring.record_at(ring.consumed, self.spare)
            size = record.header.size
            is_in_ring = record != self.spare and ring.consumed >= ring.control.data_tail
            memcpy(basic, record, min(size, sizeof(basic)))
            if is_in_ring and not self.has_stack_copy(basic):
                record, is_in_ring = <const Word *>memcpy(self.spare, record, size), False
            pthread_mutex_unlock(&ring.lock)
            # Another CPU has written the next record, so it is not in this one's cache.
            for line in range(USUAL_STACK_BYTES // CACHE_LINE if is_in_ring else 0):
                prefetch(<const char *>record + size + line * CACHE_LINE)
            if basic.header.type != PERF_RECORD_SAMPLE or self.take(basic, record, ring, is_in_ring, second):
                ring.consumed += size
        pthread_mutex_lock(&ring.lock)
        ring.give_back()
        ring.shrink_backlog()
        pthread_mutex_unlock(&ring.lock)

    cdef bint has_stack_copy(self, const Word *basic) noexcept nogil:
        cdef Py_ssize_t number = -1
        if basic.header.type == PERF_RECORD_SAMPLE:
            number = generator_of(self.batch, basic[EVENT_ID].whole)
        return number >= 0 and self.batch.generators[number].contents & PERF_SAMPLE_STACK_USER != 0

    cdef bint take(self, const Word *basic, const Word *record, SampleRing ring, bint is_in_ring,
                   SampleRing second) noexcept nogil:
        """`basic` is a copy of the record's first words. Return False if the kernel may have written over the record,
        which can happen only while it `is_in_ring`."""
        cdef Py_ssize_t number = generator_of(self.batch, basic[EVENT_ID].whole)
        if number < 0:
            return True
        cdef const Generator *generator = &self.batch.generators[number]
        cdef uint64_t time = basic[TIME].whole, address = basic[IP].whole
        if time >= generator.until:
            self.tallies[number].late += 1
            return True
        cdef bint is_in_gap = second is not None and second.was_full_at(time)
        cdef bint is_kept = time >= generator.since or is_in_gap and time >= generator.stands_in_since
        if not is_kept and (generator.lacks_callers or not is_in_gap):  # in a gap, others need its callers
            return True
        cdef uint32_t index = life_of(self.batch, basic[TASK].task.tid, time)
        cdef const Life *life = &self.batch.lives[index]
        cdef Sample sample
        cdef Hit hit
        cdef int depth
        cdef uint32_t node, cpu, shift
        cdef const uint64_t *end
        cdef const uint64_t *registers
        cdef uint64_t copy[MOST_REGISTERS]
        if self.batch.paused:
            pass
        elif generator.use == STACKS:
            shift = generator.contents & PERF_SAMPLE_ID != 0
            cpu, end = record[CPU + shift].cpu, &record[basic.header.size // 8].whole
            depth = self.follow(basic, &record[BASIC_WORDS + shift].whole, end, generator.contents, life.view)
            self.describe_data(&sample.record, basic, self.rest[0] if self.rest < end else 0, generator, life.view)
            registers = self.registers if self.registers else self.bare_registers
            if self.missing is not None and registers:
                registers = <const uint64_t *>memcpy(copy, registers, 8 * self.missing.register_count)
            finish_loads()
            if is_in_ring and load64(<uint64_t *>&ring.control.data_tail) > ring.consumed:
                return False
            node = self.stack_of(basic, depth, index, number, registers)
            if not is_kept:
                return True
            sample.record.sample = StackRecord(time, node, cpu, number)
            sample.thread, sample.pid = life.thread, basic[TASK].task.pid
            if generator.data != ACCESSES or sample.record.access:
                append(&self.samples, &sample, sizeof(sample))
        elif generator.use == ADDRESSES:
            hit = Hit(place_of(code_at(life.view, address, NULL), address), address, basic[ADDRESS].whole, index)
            if is_in_kernel(basic):
                hit.place = Place(address, KERNEL)
            append(&self.hits, &hit, sizeof(hit))
        else:
            self.add_branches(&record[BASIC_WORDS].whole, index)
        self.tallies[number].kept += 1
        return True

    cdef void describe_data(self, DataRecord *data, const Word *basic, uint64_t last, const Generator *generator,
                            CodeView view) noexcept nogil:
        """For a sample that has just been followed. `last` is its data source or its page's size, if it has one."""
        data.address, data.access = 0, 0
        if generator.data == NO_DATA:
            return
        if generator.data == POINTERS:
            if is_in_kernel(basic):
                data.access = IN_KERNEL
            elif self.registers:
                data.address = some_pointer(
                    self.registers, self.register_count, self.walker.lowest, view, mixed(1, basic[TIME].whole))
                data.access = POINTER if data.address else 0
            return
        data.address = basic[ADDRESS].whole
        data.access = access_of(last) if generator.data == ACCESSES else FAULT
        if generator.data == TOUCHES:  # a page that is mapped already has a size
            data.access |= REFAULT if generator.contents & PERF_SAMPLE_DATA_PAGE_SIZE_BIT and last else FIRST_TOUCH
        if data.access and self.registers and self.walker.lowest - RED_ZONE <= data.address < self.walker.highest:
            data.access |= <uint32_t>ON_STACK

    cdef int follow(self, const Word *basic, const uint64_t *at, const uint64_t *end, uint64_t contents,
                    CodeView view) noexcept nogil:
        """Put the sample's stack into `steps`, and return its depth. Only the innermost can be outside all code.

        The words `at` follow the basic ones. If they hold a copy of the stack, they may be anything by now.
        What follows the stack is left in `rest`. The record's `end` may be later: see periods.py on shared samples.
        """
        cdef uint64_t room
        cdef const uint64_t *chain = NULL
        cdef const uint64_t *stack
        cdef uint64_t caller, address = basic[IP].whole, count = 0
        cdef int depth = 1
        self.registers = self.bare_registers = NULL
        if contents & PERF_SAMPLE_CALLCHAIN:
            chain, count = at + 1, at[0]
            at += 1 + count
            while count and chain[0] >= PERF_CONTEXT_MAX:  # says whose addresses follow
                chain, count = chain + 1, count - 1
        # The registers come after their ABI, unless that is 0. The stack comes between its room and its length.
        cdef bint has_registers = end - at >= 2 + self.register_count
        self.rest = at
        if contents & PERF_SAMPLE_REGS_USER:
            self.rest += 1 + (self.register_count if at[0] else 0) + (contents & PERF_SAMPLE_STACK_USER != 0)
        if contents & PERF_SAMPLE_STACK_USER and has_registers and at[0]:
            stack = at + 1 + self.register_count
            room = 8 * (end - stack - 1)
            room = min(stack[0], room - min(room, 8)) // 8 * 8
            count = min(room, stack[1 + room // 8]) if room else 0
            self.registers, self.rest = at + 1, stack + 1 + room // 8 + (room > 0)
            return self.walker.unwind(view, at + 1, <const char *>(stack + 1), count, self.steps)
        if count:
            address, chain, count = chain[0], chain + 1, count - 1
        elif is_in_kernel(basic):
            return 0
        cdef const Code *code = code_at(view, address, NULL)
        self.steps[0] = Step(address, code)
        caller = 0
        if contents & PERF_SAMPLE_REGS_USER and not contents & PERF_SAMPLE_STACK_USER and at[0]:
            if self.register_count == 1:
                caller = self.walker.caller_from_register(code, address, at[1])
            else:
                self.bare_registers = at + 1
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

    cdef uint32_t stack_of(self, const Word *basic, int depth, uint32_t life, uint32_t generator,
                           const uint64_t *registers) noexcept nogil:
        """As `number_of`. A sample that lacks callers must be appended next, and `fill_in_callers` numbers it."""
        cdef bint lacks_callers = self.batch.generators[generator].lacks_callers
        cdef Py_ssize_t place = self.samples.used // sizeof(Sample)
        cdef Visit *visit = NULL
        if self.missing is not None and depth and registers:
            visit = self.missing.add(registers, place if lacks_callers else -1)
        if not visit:
            self.tallies[generator].guessed += lacks_callers
            return self.number_of(depth, is_in_kernel(basic), life)
        visit.step, visit.time, visit.tid = self.steps[0], basic[TIME].whole, basic[TASK].task.tid
        visit.life, visit.generator, visit.in_kernel = life, generator, is_in_kernel(basic)
        visit.stack = 0 if lacks_callers else self.number_of(depth, visit.in_kernel, life)
        return visit.stack

    cdef void fill_in_callers(self) noexcept nogil:
        """For when both rings of a CPU have been drained."""
        cdef const Visit *visit
        cdef size_t at
        if self.missing is None:
            return
        self.missing.fill_in()
        for at in range(self.missing.visits.used // sizeof(Visit) if self.missing.lacking else 0):
            visit = <const Visit *>self.missing.visits.data + at
            if 0 <= visit.sample < <Py_ssize_t>(self.samples.used // sizeof(Sample)):
                self.steps[0] = visit.step
                (<Sample *>self.samples.data)[visit.sample].record.sample.node = (
                    visit.stack if visit.has_stack else self.number_of(1, visit.in_kernel, visit.life))
                self.tallies[visit.generator].guessed += not visit.is_certain
        self.missing.clear()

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

    cdef uint32_t thread_of(self, uint32_t tid, uint64_t time) noexcept nogil:
        return self.batch.lives[life_of(self.batch, tid, time)].thread

    cdef uint32_t number_of_copy(self, uint32_t tid, uint64_t time, const uint64_t *registers, const char *stack,
                                 uint64_t size) noexcept nogil:
        """As `number_of`, for a stack that our preloaded library has copied. That library's frames are left out."""
        cdef uint32_t life = life_of(self.batch, tid, time)
        cdef int ours = 0, depth = self.walker.unwind(self.batch.lives[life].view, registers, stack, size, self.steps)
        while ours < depth - 1 and self.steps[ours].code == self.steps[0].code:
            ours += 1
        memmove(self.steps, self.steps + ours, (depth - ours) * sizeof(Step))
        return self.number_of(depth - ours, False, life)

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
