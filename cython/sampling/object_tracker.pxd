from libc.stdint cimport uint32_t, uint64_t

from uncore_plugin._native.block_map cimport Block
from uncore_plugin._native.byte_buffer cimport ByteBuffer
from uncore_plugin._native.sample_worker cimport Sample

cpdef enum ProcessChange:
    # The kinds of change that come from the recorder. The others are `object_event_kind` in markers/layout.h.
    FORKED = 100  # the address is the parent's id
    EXECUTED
    EXITED
    LOADED_STATIC
    PAGE_SEEN  # the node is a NUMA node, and the label the millionths of its mapping that are in huge pages

cdef enum:  # A block hides those of the layers before its own.
    MAPPINGS
    BLOCKS
    NAMES
    LAYERS

ctypedef struct Change:
    uint64_t time, sequence
    uint64_t returned  # the time is that at which the call began
    uint64_t address, bytes
    uint32_t kind, pid, label, node, thread

cdef class AddressSpace:
    cdef void *layers[<int>LAYERS]
    cdef uint32_t stack  # the allocation that stands for all its stacks
    cdef bint is_unwatched  # it runs a program that has not said so far that its allocations are intercepted
    cdef uint64_t unwatched_samples

cdef class ObjectTracker:
    cdef ByteBuffer changes, samples, records
    cdef dict spaces, latest
    cdef uint64_t sequence, least_bytes, most_allocations
    cdef readonly uint64_t allocations, surplus, small_names, resolved
    cdef readonly dict unwatched
    cdef public dict pages

    cdef int expect(self, Change change) except -1
    cdef AddressSpace space_of(self, uint32_t pid)
    cdef int apply(self, const Change *change) except -1
    cdef int resolve(self, Sample *sample) except -1
    cdef int record(self, uint32_t kind, uint32_t number, const Change *change) except -1
    cdef Block new_block(self, uint32_t kind, const Change *change) except *
    cdef int place(self, AddressSpace space, int layer, uint32_t kind, const Change *change) except -1
    cdef int release(self, AddressSpace space, int layer, uint64_t start, uint64_t end, const Change *change) except -1
    cdef int name(self, AddressSpace space, const Change *change) except -1
    cdef uint32_t stack_of(self, AddressSpace space, uint32_t pid, uint32_t thread, uint64_t time) except? 0
