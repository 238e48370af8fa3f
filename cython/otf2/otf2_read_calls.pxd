# The shapes of the OTF2 functions that reading calls. Every handle is a plain pointer, and 0 is success.

from libc.stdint cimport uint32_t, uint64_t

ctypedef void *(*Make)() noexcept
ctypedef void *(*Open)(const char *) noexcept
ctypedef void (*Delete)(void *) noexcept
ctypedef int (*Act)(void *) noexcept
ctypedef int (*ActOn)(void *, void *) noexcept
ctypedef void *(*Get)(void *) noexcept
ctypedef void *(*GetFor)(void *, uint64_t) noexcept
ctypedef int (*Register)(void *, void *, void *) noexcept
ctypedef int (*ReadAll)(void *, void *, uint64_t *) noexcept
ctypedef int (*ReadSome)(void *, uint64_t, uint64_t *) noexcept
ctypedef int (*GetSizes)(void *, uint64_t *, uint64_t *) noexcept
ctypedef int (*GetNames)(void *, uint32_t *, char ***) noexcept
ctypedef int (*GetProperty)(void *, const char *, char **) noexcept
ctypedef void *(*SetErrorCallback)(void *, void *) noexcept
ctypedef const char *(*Describe)(int) noexcept

cdef enum:
    GO_ON = 0
    INTERRUPT = 1
