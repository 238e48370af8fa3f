from libc.stdint cimport uint32_t, uint64_t

cdef extern from "system.h" nogil:
    uint32_t load32 "load_acquire"(uint32_t *address)
    uint64_t load64 "load_acquire"(uint64_t *address)
    void store32 "store_release"(uint32_t *address, uint32_t value)
    void store64 "store_release"(uint64_t *address, uint64_t value)
    void finish_loads()
    uint64_t monotonic_ns()
    void futex_wait(uint32_t *word, uint32_t value, uint64_t deadline_ns)
    void futex_wake(uint32_t *word)
    void wake_promptly()
    long raw_read(int descriptor, void *buffer, size_t size)
    long syscall(long number, ...)

cdef void *allocate(size_t count, size_t size) except NULL
