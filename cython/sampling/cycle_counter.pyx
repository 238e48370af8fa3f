"""The processor's cycle counter, which is Score-P's default clock."""

cdef extern from *:
    """
    static unsigned long long read_cycles(void) {
    #if defined(__x86_64__)
        return __builtin_ia32_rdtsc();
    #elif defined(__aarch64__)
        unsigned long long value;
        __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(value));
        return value;
    #elif defined(__powerpc64__)
        return __builtin_ppc_get_timebase();
    #else
        return 0;
    #endif
    }
    """
    unsigned long long read_cycles()


def cycles():
    """0 on a processor for which we know of none."""
    return read_cycles()
