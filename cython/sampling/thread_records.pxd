# A thread's records, as docs/trace-format.md specifies them: a time, then a kind and its argument in one word.

cdef enum:
    ENTER_RECORD = 1
    LEAVE_RECORD = 2
    COUNTS_RECORD = 3
    PAUSE_RECORD = 4
    ARGUMENT_SHIFT = 8
    RECORD_WORDS = 2
