"""Sources turn raw counter readings into 64-bit totals, and say where they could not."""

from libc.stdint cimport uint32_t
from libc.stdlib cimport free, strtoull
from libc.string cimport memcpy
from posix.unistd cimport pread

from uncore_plugin._native.registers cimport MSR_SPACE, Access, Registers
from uncore_plugin._native.system cimport allocate, monotonic_ns, raw_read

cdef uint64_t SECOND = 1000000000
cdef uint64_t SHORTEST_TURN_NS = 500000  # scaling up less than this would turn a few counts into a spike
cdef uint64_t HIGHEST_48_BITS = (<uint64_t>1 << 48) - 1
cdef uint64_t COARSEST_CLOCK_NS = 20000000  # where the kernel times events in jiffies


cdef inline void fail(Tally *tally, Failure failure, bint readable) noexcept nogil:
    tally.lost, tally.readable = True, readable
    tally.updates += 1
    if not tally.failure:
        tally.failure = failure


cdef inline void add(Tally *tally, uint64_t increase) noexcept nogil:
    tally.total += increase
    tally.updates += 1
    tally.readable = True


cdef class Source:
    def __dealloc__(self):
        free(self.tallies)

    cdef uint64_t read(self, uint64_t now, ReadingKind mode) noexcept nogil:
        """Updates the tallies. Returns the instant of the readings if it knows one, or else 0."""
        return 0

    cdef void inspect(self, uint64_t now, ReadingKind mode) noexcept nogil:
        """Slow checks, kept apart from `read` so that they do not shift its time stamp."""

    @property
    def flawless(self):
        """No tally has failed or had to wait for a counter."""
        cdef Tally *tally
        cdef int i
        for i in range(self.count):
            tally = &self.tallies[i]
            if tally.failure or tally.running_ns < tally.enabled_ns + tally.waiting_ns:
                return False
        return True

    def state(self, int index):
        """A tally's first failure, and the nanoseconds for which it was enabled and running."""
        if not 0 <= index < self.count:
            raise IndexError(index)
        cdef Tally *tally = &self.tallies[index]
        return Failure(tally.failure), tally.enabled_ns + tally.waiting_ns, tally.running_ns


cdef class PerfSource(Source):
    """A perf group, opened to give its values with the times enabled and running."""

    cdef int descriptor
    cdef bint follows_task, can_tear, has_baseline
    cdef public bint is_partial  # a part of its task was not counted, so the next reading marks a gap
    cdef bint was_out  # it had no counter between the last two reads
    cdef uint64_t alive_at
    cdef uint64_t held_ns  # the running time of the increment that is held back
    cdef uint64_t *reading  # count, enabled, running, values
    cdef uint64_t *before
    cdef uint64_t *suspect
    cdef char *dead

    def __cinit__(self, int descriptor, int count, bint follows_task, bint can_tear):
        self.descriptor, self.count, self.follows_task, self.can_tear = descriptor, count, follows_task, can_tear
        self.suspect = <uint64_t *>allocate(3 + count, sizeof(uint64_t))
        self.tallies = <Tally *>allocate(count, sizeof(Tally))
        self.reading = <uint64_t *>allocate(3 + count, sizeof(uint64_t))
        self.before = <uint64_t *>allocate(3 + count, sizeof(uint64_t))
        self.dead = <char *>allocate(count, 1)

    def __dealloc__(self):
        free(self.reading)
        free(self.before)
        free(self.suspect)
        free(self.dead)

    cdef void fail_all(self, Failure failure, bint readable) noexcept nogil:
        cdef int i
        for i in range(self.count):
            fail(&self.tallies[i], failure, readable)

    cdef bint fetch(self) noexcept nogil:
        """Linux reads a PCI counter in two halves, and a carry between them makes it 2^32 too high. It then takes the
        fall at its next read for a wrap. So a step of 2^32 is confirmed by reading again, and such wraps are undone.
        """
        cdef long size = 8 * (3 + self.count)
        cdef uint64_t *earlier = self.before
        cdef uint64_t step
        cdef bint doubtful
        cdef int attempt, i
        for attempt in range(5):
            if raw_read(self.descriptor, self.reading, size) != size:
                return False
            doubtful = False
            for i in range(3, 3 + self.count if self.can_tear else 0):
                step = self.reading[i] - earlier[i]
                doubtful |= step >> 32 != 0
                if attempt and step >> 32 in (0xFFF, 0xFFFF):  # just short of 2^44 or 2^48
                    self.before[i] += ((step >> 32) + 1) << 32
            if not doubtful:
                break
            earlier = <uint64_t *>memcpy(self.suspect, self.reading, size)
        return True

    cdef uint64_t read(self, uint64_t now, ReadingKind mode) noexcept nogil:
        cdef int i
        if not self.fetch():
            self.fail_all(READ_FAILED, False)
            self.has_baseline = False
            return 0
        cdef uint64_t enabled = self.reading[1] - self.before[1], running = self.reading[2] - self.before[2]
        if enabled or self.follows_task or mode == BASELINE:
            self.alive_at = monotonic_ns()  # `now` may be long ago, if this thread lost its CPU before the read
        if mode == BASELINE:
            for i in range(self.count):
                self.tallies[i].enabled_ns += self.tallies[i].waiting_ns
                self.tallies[i].waiting_ns = 0
                add(&self.tallies[i], 0)
        elif not self.has_baseline:
            self.fail_all(READ_FAILED, True)
        elif now > self.alive_at + COARSEST_CLOCK_NS:  # its CPU went offline
            self.fail_all(STOPPED, False)
        elif running < enabled // 4 and (running == 0 if mode == LAST else self.awaits_more(enabled, running)):
            # Multiplexed out: its next increment stands for this time too.
            for i in range(self.count):
                self.tallies[i].waiting_ns = enabled
            self.was_out, self.held_ns = running == self.held_ns, running
            return 0
        else:
            for i in range(self.count):
                self.advance(i, enabled, running)
        if self.is_partial:
            self.fail_all(DETACHED, True)
        self.reading, self.before = self.before, self.reading
        self.has_baseline, self.was_out, self.held_ns = True, False, 0
        return 0

    cdef inline bint awaits_more(self, uint64_t enabled, uint64_t running) noexcept nogil:
        """Whether the increment is a sliver, or its turn has just begun or still goes on.

        The start of a turn must not stand for the whole wait before it: it holds the switch, in which nothing counts.
        """
        cdef uint64_t waited = self.tallies[0].waiting_ns, ran = running - self.held_ns
        if running < SHORTEST_TURN_NS or (self.was_out and ran > 0):
            return True
        return waited > 0 and 10 * ran >= 9 * (enabled - waited)

    cdef inline void advance(self, int i, uint64_t enabled, uint64_t running) noexcept nogil:
        cdef Tally *tally = &self.tallies[i]
        cdef uint64_t increase = self.reading[3 + i] - self.before[3 + i]
        tally.enabled_ns += enabled
        tally.running_ns += running
        tally.waiting_ns = 0
        # No counter gains 2^46 in a second. Linux reports about 2^48 when a channel starts to read all ones, then
        # nothing while it does, and another jump when it is back.
        if self.reading[3 + i] < self.before[3 + i]:
            fail(tally, JUMPED, True)
        elif self.dead[i] or increase >> 46 > enabled // SECOND:
            self.dead[i] = not self.dead[i] or increase == 0
            fail(tally, JUMPED, not self.dead[i])
        elif self.reading[3 + i] == HIGHEST_48_BITS:
            # AMD's UMC counters do not wrap, and older kernels do not reset them. No other lands just there.
            fail(tally, SATURATED, False)
        else:
            add(tally, increase if running >= enabled else <uint64_t>(<double>increase * enabled / running + 0.5))


cdef uint64_t FASTEST_PER_MICROSECOND = 2000  # microjoules: no package draws 2 kW


cdef class FileSource(Source):
    """An energy counter that a file holds as a decimal number, and that starts again from 0 after `highest`."""

    cdef int descriptor
    cdef uint64_t highest, before, read_at
    cdef bint has_baseline

    def __cinit__(self, int descriptor, uint64_t highest):
        self.descriptor, self.highest, self.count = descriptor, highest, 1
        self.tallies = <Tally *>allocate(1, sizeof(Tally))

    cdef uint64_t read(self, uint64_t now, ReadingKind mode) noexcept nogil:
        cdef char text[32]
        cdef char *end = text
        cdef ssize_t size = pread(self.descriptor, text, sizeof(text) - 1, 0)
        text[max(size, 0)] = 0
        cdef uint64_t value = strtoull(text, &end, 10)
        cdef uint64_t increase = value - self.before + (self.highest + 1 if value < self.before else 0)
        if end == text or value > self.highest:
            fail(self.tallies, READ_FAILED, False)
        elif mode == BASELINE:
            add(self.tallies, 0)
        elif not self.has_baseline:
            fail(self.tallies, READ_FAILED, True)
        elif now - self.read_at > max(self.highest // FASTEST_PER_MICROSECOND * 1000, 2 * SECOND):
            fail(self.tallies, MAY_HAVE_WRAPPED, True)
        elif value < self.before and increase > (now - self.read_at + SECOND) // 1000 * FASTEST_PER_MICROSECOND:
            fail(self.tallies, JUMPED, True)
        else:
            add(self.tallies, increase)
        self.before, self.read_at, self.has_baseline = value, now, self.tallies.readable
        return 0


cdef struct Slot:
    uint64_t mask
    uint64_t before
    uint64_t control     # what its control register must still hold
    uint64_t longest_ns  # the time in which it wraps at 8 counts a nanosecond
    bint has_baseline
    bint reprogrammed


cdef class RegisterSource(Source):
    """A package's directly programmed counters. The tally after theirs is the time spent frozen."""

    cdef Registers registers
    cdef Access *values
    cdef Access *controls
    cdef Slot *slots
    cdef int counters
    cdef uint32_t global_control
    cdef uint64_t freeze, unfreeze, last_frozen_ns, read_at, checked_at

    def __cinit__(self, Registers registers, counters, freezing=None):
        """A counter is (space, address, bits, control address, control value).

        `freezing` is the global control's address, and the values that freeze and unfreeze.
        """
        self.registers, self.counters, self.count = registers, len(counters), len(counters) + 1
        self.tallies = <Tally *>allocate(self.count, sizeof(Tally))
        self.values = <Access *>allocate(self.counters, sizeof(Access))
        self.controls = <Access *>allocate(self.counters, sizeof(Access))
        self.slots = <Slot *>allocate(self.counters, sizeof(Slot))
        cdef int i
        for i, (space, address, bits, control_address, control) in enumerate(counters):
            self.values[i] = Access(space, address, 8, 0, 0)
            self.controls[i] = Access(space, control_address, 8 if space == MSR_SPACE else 4, 0, 0)
            self.slots[i] = Slot((1 << bits) - 1, 0, control, (1 << bits) // 8, False, False)
        if freezing:
            self.global_control, self.freeze, self.unfreeze = freezing

    def __dealloc__(self):
        free(self.values)
        free(self.controls)
        free(self.slots)

    cdef uint64_t read(self, uint64_t now, ReadingKind mode) noexcept nogil:
        cdef uint64_t frozen_at = 0, thawed_at = 0
        cdef int i
        if self.freeze:
            frozen_at = self.switch(self.freeze)
        self.registers.fetch(self.values, self.counters)
        if self.freeze:
            thawed_at = self.switch(self.unfreeze)
        if not frozen_at:
            for i in range(self.counters):
                if self.values[i].space != MSR_SPACE:
                    self.mend(&self.values[i], &self.slots[i])
        for i in range(self.counters):
            self.advance(i, now, mode)
            if self.freeze and not thawed_at:  # it may be standing still
                fail(&self.tallies[i], READ_FAILED, False)
                self.slots[i].has_baseline = False
        # A freeze comes after the instant that it captures, so it belongs to the next interval.
        add(&self.tallies[self.counters], 0 if mode == BASELINE else self.last_frozen_ns)
        self.last_frozen_ns = thawed_at - frozen_at if frozen_at and thawed_at else 0
        self.read_at = now
        return frozen_at

    cdef void inspect(self, uint64_t now, ReadingKind mode) noexcept nogil:
        """Nothing keeps perf or another tool from taking a counter over, so look at the controls once a second."""
        cdef int i
        if mode == BASELINE or (mode == TICK and now - self.checked_at < SECOND):  # a paused Ubox is disabled
            return
        self.registers.fetch(self.controls, self.counters)
        for i in range(self.counters):
            if not self.controls[i].error and <uint32_t>self.controls[i].value != <uint32_t>-1:
                self.slots[i].reprogrammed |= self.controls[i].value != self.slots[i].control
        self.checked_at = now

    cdef uint64_t switch(self, uint64_t value) noexcept nogil:
        """Writes the global control. Returns when that took effect, or 0 if it failed."""
        cdef uint64_t before = monotonic_ns()
        if self.registers.put(MSR_SPACE, self.global_control, value):
            return 0
        return before + (monotonic_ns() - before) // 2

    cdef void mend(self, Access *access, Slot *slot) noexcept nogil:
        """A PCI counter is read low half first, so a value is whole if the high half is what it was before."""
        cdef uint64_t high = slot.before >> 32 if slot.has_baseline else <uint64_t>-1
        cdef int attempt
        for attempt in range(4):
            if access.error or access.value >> 32 == high:
                return
            high = access.value >> 32
            self.registers.fetch(access, 1)
        if access.value >> 32 != high:  # it carries during every read: take the value that it had at the last carry
            access.value = access.value >> 32 << 32

    cdef inline void advance(self, int i, uint64_t now, ReadingKind mode) noexcept nogil:
        cdef Access *access = &self.values[i]
        cdef Slot *slot = &self.slots[i]
        cdef Tally *tally = &self.tallies[i]
        cdef uint64_t increase = (access.value - slot.before) & slot.mask
        if slot.reprogrammed:
            fail(tally, REPROGRAMMED, False)
        elif access.error:
            fail(tally, READ_FAILED, False)
        elif access.value >> 32 == <uint32_t>-1:
            fail(tally, ALL_ONES, False)
        elif mode == BASELINE:
            add(tally, 0)
        elif not slot.has_baseline:
            fail(tally, READ_FAILED, True)
        elif now - self.read_at > slot.longest_ns:
            fail(tally, MAY_HAVE_WRAPPED, True)
        elif increase > slot.mask >> 1:  # the lane reads often enough that only a fall looks like this
            fail(tally, JUMPED, True)
        else:
            add(tally, increase)
        slot.before, slot.has_baseline = access.value, tally.readable
