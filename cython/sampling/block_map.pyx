"""Ranges of addresses that do not overlap, in libc's balanced tree."""

from libc.stdlib cimport free

from uncore_plugin._native.system cimport allocate

cdef extern from "<search.h>":
    ctypedef enum VISIT:
        postorder, leaf
    ctypedef int (*Order)(const void *, const void *) noexcept
    void *tsearch(const void *key, void **root, Order order)
    void *tfind(const void *key, void **root, Order order)
    void *tdelete(const void *key, void **root, Order order)
    void twalk(const void *root, void (*visit)(const void *, VISIT, int) noexcept)
    void tdestroy(void *root, void (*release)(void *) noexcept nogil)

cdef void **borrower = NULL
"""twalk passes no argument on. The GIL guards this, and it becomes NULL if memory runs out."""


cdef int order(const void *one, const void *other) noexcept:
    """Ranges that overlap count as equal."""
    return ((<Block *>one).start >= (<Block *>other).end) - ((<Block *>one).end <= (<Block *>other).start)


cdef Block *overlapping(void **map, uint64_t start, uint64_t end) noexcept:
    """Any block that overlaps the range, or NULL."""
    cdef Block wanted
    wanted.start, wanted.end = start, end
    cdef Block **found = <Block **>tfind(&wanted, map, order)
    return found[0] if found else NULL


cdef int insert(void **map, Block block) except -1:
    """It must not be empty, and overlap no other."""
    cdef Block *kept = <Block *>allocate(1, sizeof(Block))
    kept[0] = block
    if not tsearch(kept, map, order):
        free(kept)
        raise MemoryError
    return 0


cdef void remove(void **map, Block *block) noexcept:
    tdelete(block, map, order)
    free(block)


cdef void clear(void **map) noexcept:
    tdestroy(map[0], free)
    map[0] = NULL


cdef void borrow(const void *node, VISIT visit, int depth) noexcept:
    global borrower
    cdef Block block = (<Block **>node)[0][0]
    block.is_borrowed = True
    if borrower != NULL and (visit == postorder or visit == leaf):
        try:
            insert(borrower, block)
        except MemoryError:
            borrower = NULL


cdef int borrow_all(void **map, void *source) except -1:
    global borrower
    borrower = map
    twalk(source, borrow)
    if not borrower:
        raise MemoryError
    return 0
