# The shapes of the OTF2 functions that we call. Every handle is a plain pointer, and 0 is success.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

ctypedef void *(*Make)() noexcept
ctypedef void *(*Open)(const char *) noexcept
ctypedef void (*Delete)(void *) noexcept
ctypedef int (*Act)(void *) noexcept nogil
ctypedef int (*ActOn)(void *, void *) noexcept nogil
ctypedef void *(*Get)(void *) noexcept
ctypedef void *(*GetFor)(void *, uint64_t) noexcept nogil
ctypedef int (*Register)(void *, void *, void *) noexcept
ctypedef int (*ReadAll)(void *, void *, uint64_t *) noexcept
ctypedef int (*ReadSome)(void *, uint64_t, uint64_t *) noexcept
ctypedef int (*GetSizes)(void *, uint64_t *, uint64_t *) noexcept
ctypedef int (*GetNames)(void *, uint32_t *, char ***) noexcept
ctypedef int (*GetProperty)(void *, const char *, char **) noexcept
ctypedef int (*WriteRegion)(void *, void *, uint64_t, uint32_t) noexcept nogil
ctypedef int (*WriteMetric)(void *, void *, uint64_t, uint32_t, uint8_t, const void *, const void *) noexcept nogil
ctypedef int (*WriteSample)(void *, void *, uint64_t, uint32_t, uint32_t, uint32_t) noexcept nogil
ctypedef void *(*NewAttributes)() noexcept
ctypedef int (*DeleteAttributes)(void *) noexcept
ctypedef int (*AddUint32)(void *, uint32_t, uint32_t) noexcept nogil
ctypedef int (*AddUint64)(void *, uint32_t, uint64_t) noexcept nogil
# An attribute's value is a union of 64 bits.
ctypedef int (*AddAttribute)(void *, uint32_t, uint8_t, uint64_t) noexcept nogil
ctypedef int (*PopAttribute)(void *, uint32_t *, uint8_t *, uint64_t *) noexcept nogil
ctypedef uint32_t (*CountAttributes)(void *) noexcept nogil

cdef enum:
    GO_ON = 0
    INTERRUPT = 1
    UINT64_TYPE = 4
    CALLING_CONTEXT_TYPE = 21

cdef enum:  # `ATTRIBUTES` in trace/format/objects.py, after the CPU
    CPU_ATTRIBUTE
    ADDRESS_ATTRIBUTE
    OBJECT_ATTRIBUTE
    ACCESS_ATTRIBUTE
    NODE_ATTRIBUTE
    BYTES_ATTRIBUTE
    LIFETIME_ATTRIBUTE
    HUGE_ATTRIBUTE
    PAGES_ATTRIBUTE
    ATTRIBUTES
