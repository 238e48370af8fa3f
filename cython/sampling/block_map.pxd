"""Ranges of addresses that do not overlap, in libc's balanced tree. A map is the tree's root, and NULL is empty."""

from libc.stdint cimport uint32_t, uint64_t

ctypedef struct Block:
    uint64_t start, end
    uint64_t returned  # when the call that made it returned
    uint32_t number  # of its allocation
    bint is_borrowed  # that allocation is another block's, as after a fork
    bint is_renamed

cdef Block *overlapping(void **map, uint64_t start, uint64_t end) noexcept
cdef int insert(void **map, Block block) except -1
cdef void remove(void **map, Block *block) noexcept
cdef void clear(void **map) noexcept
cdef int borrow_all(void **map, void *source) except -1
