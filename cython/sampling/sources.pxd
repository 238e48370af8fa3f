from libc.stdint cimport uint64_t

cpdef enum Failure:
    NO_FAILURE
    READ_FAILED
    ALL_ONES
    JUMPED
    STOPPED
    REPROGRAMMED
    MAY_HAVE_WRAPPED
    SATURATED
    DETACHED

cdef struct Tally:
    uint64_t total
    uint64_t updates     # how many readings have brought `total` up to date
    uint64_t enabled_ns
    uint64_t running_ns
    uint64_t waiting_ns  # enabled since it last had a turn
    bint readable        # in the last reading
    bint lost            # `total` lacks a stretch; the lane clears this when it has marked the gap
    Failure failure      # the first one

cdef enum ReadingKind:
    BASELINE  # note the counters' values and add nothing
    TICK
    LAST      # a tick before a pause or the end

cdef class Source:
    cdef Tally *tallies
    cdef readonly int count
    cdef uint64_t read(self, uint64_t now, ReadingKind mode) noexcept nogil
    cdef void inspect(self, uint64_t now, ReadingKind mode) noexcept nogil
