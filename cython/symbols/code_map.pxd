from libc.stdint cimport int32_t, uint64_t

from uncore_plugin._native.byte_buffer cimport ByteBuffer
from uncore_plugin._native.frame_rules cimport RuleTable

cpdef enum Nowhere:
    # In place of a module's number.
    GENERATED = -1  # code that is in no file
    UNMAPPED = -2
    KERNEL = -3

ctypedef struct Code:  # an executable mapping
    uint64_t start, end
    uint64_t to_offset, to_linked  # added to an address, they give its offset in the file and the linker's address
    int32_t module
    RuleTable *rules

ctypedef struct CodeView:  # valid until its CodeMap changes
    const Code *code
    Py_ssize_t count

cdef class CodeMap:
    cdef ByteBuffer mappings  # in order, and none overlap
    cdef list rules  # keeps their tables alive

    cdef CodeView view(self) noexcept


cdef inline Py_ssize_t first_after(CodeView view, uint64_t address) noexcept nogil:
    """The place of the first mapping that ends after the address."""
    cdef Py_ssize_t middle, low = 0, high = view.count
    while low < high:
        middle = (low + high) >> 1
        if view.code[middle].end <= address:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline const Code *code_at(CodeView view, uint64_t address, const Code *likely) noexcept nogil:
    """NULL outside all code. `likely` is tried first, as a caller is often in its callee's module."""
    if likely != NULL and likely.start <= address < likely.end:
        return likely
    cdef Py_ssize_t place = first_after(view, address)
    return view.code + place if place < view.count and view.code[place].start <= address else NULL
