# How much of one sample interval a region took, in four senses. `PRESENCE` in occupancy.pyx is the same layout.

from libc.stdint cimport int64_t

cdef enum:
    INNERMOST  # at each moment, the part of the threads inside regions on which it is innermost
    OPEN       # the same, on which it is open
    ACTIVE     # it is open on any thread
    ALONE      # it is open on all threads that are inside regions
    SENSES

cdef struct Presence:
    int64_t interval
    int64_t region
    double parts[4]
