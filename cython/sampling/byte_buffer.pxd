"""Bytes that grow at the end, for code that runs without the GIL. A buffer of zeros is empty."""

from libc.stdlib cimport realloc
from libc.string cimport memcpy

ctypedef struct ByteBuffer:
    char *data
    size_t used, size
    bint is_out_of_memory


cdef inline char *extend(ByteBuffer *buffer, size_t more) noexcept nogil:
    """Return the place of `more` new bytes, or NULL if there is no memory for them."""
    cdef char *moved
    if buffer.used + more > buffer.size:
        moved = <char *>realloc(buffer.data, 2 * buffer.size + more)
        if not moved:
            buffer.is_out_of_memory = True
            return NULL
        buffer.data, buffer.size = moved, 2 * buffer.size + more
    buffer.used += more
    return buffer.data + buffer.used - more


cdef inline void append(ByteBuffer *buffer, const void *item, size_t size) noexcept nogil:
    cdef char *place = extend(buffer, size)
    if place:
        memcpy(place, item, size)
