"""The rows of series that are sampled and read only now and then. The samples give their course between readings."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from uncore_plugin._native.byte_buffer cimport extend
from uncore_plugin._native.stack_record cimport StackRecord

from array import array

cdef enum:
    MOST_TICKS = 1 << 20  # between two readings. Later samples count for the last of them

ctypedef struct Weight:
    Py_ssize_t column
    uint64_t events


@cython.final
cdef class SampledRows:
    def __cinit__(self, Py_ssize_t columns, uint64_t interval, cpus):
        self.columns, self.interval = columns, interval
        memset(self.is_own, cpus is None, MOST_CPUS)
        for cpu in cpus or ():
            self.is_own[range(MOST_CPUS)[cpu]] = True

    def __dealloc__(self):
        free(self.weights.data)
        free(self.sums.data)

    def set_weight(self, size_t generator, Py_ssize_t column, uint64_t events):
        assert 0 <= column < self.columns
        if not grow(&self.weights, (generator + 1) * sizeof(Weight)):
            raise MemoryError
        (<Weight *>self.weights.data)[generator] = Weight(column, events)

    def begin(self, uint64_t time):
        self.origin = self.origin or time
        self.start, self.first_tick, self.sums.used = time, (time - self.origin) // self.interval, 0

    cdef void add(self, const Sample *samples, size_t count) noexcept nogil:
        cdef StackRecord record
        cdef Weight weight
        cdef uint64_t tick
        cdef size_t index
        for index in range(count):
            record = samples[index].record.sample
            if record.generator < self.weights.used // sizeof(Weight) and self.is_own[record.cpu]:
                weight = (<Weight *>self.weights.data)[record.generator]
                tick = (max(record.time, self.start) - self.origin) // self.interval - self.first_tick
                tick = min(tick, <uint64_t>MOST_TICKS - 1)
                if weight.events and grow(&self.sums, (tick + 1) * self.columns * 8):
                    (<uint64_t *>self.sums.data)[tick * self.columns + weight.column] += weight.events

    def between(self, uint64_t end, list before, list after):
        cdef Py_ssize_t column, tick, words = 2 + self.columns + (self.columns + 63) // 64
        cdef Py_ssize_t ticks = min((end - self.origin) // self.interval - self.first_tick, <uint64_t>MOST_TICKS)
        cdef uint64_t first, gain, sampled, so_far
        cdef uint64_t half = self.interval // 2
        cdef double passed, value
        if not grow(&self.sums, (ticks + 1) * self.columns * 8):
            raise MemoryError
        cdef const uint64_t *sums = <const uint64_t *>self.sums.data
        result = array("Q", bytes(8 * words * ticks + 8))
        cdef uint64_t[::1] rows = result
        for tick in range(ticks):
            rows[tick * words] = self.origin + (self.first_tick + tick + 1) * self.interval
        for column in range(self.columns):
            first, gain, sampled, so_far = before[column], after[column] - before[column], 0, 0
            for tick in range(self.sums.used // 8 // self.columns):
                sampled += sums[tick * self.columns + column]
            for tick in range(ticks):
                so_far += sums[tick * self.columns + column]
                # What the samples lack of the gain, such as other programs' events, is spread evenly over the time.
                passed = <double>(rows[tick * words] - self.start) / (end - self.start)
                value = so_far * (<double>gain / sampled) if sampled > gain else so_far + passed * (gain - sampled)
                rows[tick * words + 2 + column] = first + min(<uint64_t>value, gain)
        # A reading takes the place of the ticks within half an interval of it.
        cdef Py_ssize_t skipped = ticks > 0 and rows[0] < self.start + half
        ticks -= ticks > 0 and rows[(ticks - 1) * words] + half > end
        return result[skipped * words:ticks * words]


cdef bint grow(ByteBuffer *buffer, size_t size) noexcept nogil:
    """Add zeros up to that size. Return whether there was memory for them."""
    cdef size_t more = size - min(size, buffer.used)
    cdef char *added = extend(buffer, more) if more else buffer.data
    if added:
        memset(added, 0, more)
    return added != NULL
