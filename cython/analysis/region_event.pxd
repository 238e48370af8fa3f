# A thread's entry into or exit from a region. `REGION_EVENT` in trace/read/reader.py is the same layout for NumPy.

from libc.stdint cimport int32_t, uint8_t

cdef enum:
    NO_REGION = -1
    ENTER = 1
    CONTINUED = 2  # an entry that is no further call

cdef packed struct RegionEvent:
    double time
    int32_t region
    int32_t parent  # the region around it
    uint8_t flags
