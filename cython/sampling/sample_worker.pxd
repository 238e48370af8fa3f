from libc.stdint cimport int32_t, uint32_t, uint64_t

from uncore_plugin._native.byte_buffer cimport ByteBuffer
from uncore_plugin._native.code_map cimport CodeView
from uncore_plugin._native.missing_callers cimport MissingCallers
from uncore_plugin._native.object_records cimport DataRecord
from uncore_plugin._native.perf_records cimport MOST_RECORD_WORDS, Word
from uncore_plugin._native.sample_ring cimport SampleRing
from uncore_plugin._native.stack_walk cimport MOST_FRAMES, StackWalker, Step

cpdef enum Use:
    # What is taken from an event's samples.
    STACKS
    ADDRESSES
    BRANCHES

cpdef enum Data:
    # What a call-stack sample says about data objects.
    NO_DATA
    POINTERS  # one of its registers that may point to an object
    FAULTS
    TOUCHES  # faults too, and they tell who touched a page first
    ACCESSES  # loads and stores

cdef enum:
    MOST_GENERATORS = 65536

ctypedef struct Generator:  # one event with one period, on whatever CPUs and tasks
    Use use
    Data data
    bint lacks_callers
    uint64_t contents  # its sample_type
    uint64_t since, until  # the samples of other times are dropped
    uint64_t stands_in_since  # from then on, those before `since` are kept while the CPU's second ring is full

ctypedef struct EventId:
    uint64_t id
    uint32_t generator

ctypedef struct Life:  # a thread from some time on, with its process's code as of then
    uint32_t tid, thread
    uint64_t since
    uint64_t salt  # differs whenever a place in no file may have another name
    CodeView view

ctypedef struct Batch:  # what all workers read. `lives` are in the order of tid and time, and `ids` in that of id
    const Generator *generators
    const EventId *ids
    const Life *lives
    Py_ssize_t id_count, life_count
    bint paused

ctypedef struct Place:
    uint64_t offset
    int32_t module

ctypedef struct Sample:
    DataRecord record  # at first, its node is the worker's own number for the stack
    uint32_t thread, pid

ctypedef struct NewStack:  # followed by its places, the innermost first
    uint32_t life, depth

ctypedef struct Hit:  # an address sample
    Place place
    uint64_t instruction, data
    uint32_t life

ctypedef struct Branch:
    Place source, target
    uint64_t flags
    uint32_t life

ctypedef struct Tally:  # of one generator's samples in a batch
    uint64_t kept, late
    uint64_t guessed  # of those kept, how many may have the wrong callers

ctypedef struct KnownStack:
    uint64_t hash  # 0 in an empty slot
    uint32_t number

cdef class SampleWorker:
    cdef const Batch *batch
    cdef StackWalker walker
    cdef int register_count
    cdef const uint64_t *registers  # of the sample that was last followed, if that was unwound
    cdef const uint64_t *bare_registers  # of that sample, if it has them without a copy of the stack
    cdef const uint64_t *rest  # of that sample, after its stack
    cdef ByteBuffer samples, new_stacks, hits, branches
    cdef ByteBuffer nodes  # by the worker's number of a stack, its node
    cdef Tally *tallies
    cdef KnownStack *known
    cdef uint64_t slots, stacks
    cdef Word spare[MOST_RECORD_WORDS]
    cdef Step steps[MOST_FRAMES]
    cdef MissingCallers missing  # None if no generator lacks callers

    cdef void drain(self, SampleRing ring, SampleRing second) noexcept nogil
    cdef bint has_stack_copy(self, const Word *basic) noexcept nogil
    cdef bint take(self, const Word *basic, const Word *record, SampleRing ring, bint is_in_ring,
                   SampleRing second) noexcept nogil
    cdef void describe_data(self, DataRecord *data, const Word *basic, uint64_t last, const Generator *generator,
                            CodeView view) noexcept nogil
    cdef int follow(self, const Word *basic, const uint64_t *at, const uint64_t *end, uint64_t contents,
                    CodeView view) noexcept nogil
    cdef uint32_t stack_of(self, const Word *basic, int depth, uint32_t life, uint32_t generator,
                           const uint64_t *registers) noexcept nogil
    cdef void fill_in_callers(self) noexcept nogil
    cdef uint32_t number_of(self, int depth, bint in_kernel, uint32_t life) noexcept nogil
    cdef uint32_t thread_of(self, uint32_t tid, uint64_t time) noexcept nogil
    cdef uint32_t number_of_copy(self, uint32_t tid, uint64_t time, const uint64_t *registers, const char *stack,
                                 uint64_t size) noexcept nogil
    cdef void add_branches(self, const uint64_t *stack, uint32_t life) noexcept nogil
    cdef KnownStack *slot_of(self, uint64_t hash) noexcept nogil
    cdef void make_room(self) noexcept nogil
    cdef int begin_batch(self) except -1
