# A thread's records, as docs/trace-format.md specifies them: a time, then a kind and its argument in one word.

cdef enum:
    ENTER_RECORD = 1
    LEAVE_RECORD = 2
    COUNTS_RECORD = 3
    PAUSE_RECORD = 4
    WORK_RECORD = 5
    WORK_WORDS = 2  # doubles that follow it: the amount, and the bytes that the user's model expects of it
    ARGUMENT_SHIFT = 8
    RECORD_WORDS = 2
