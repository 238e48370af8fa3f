cdef class Reader:
    cdef void *handle
    cdef object symbol
    cdef void *previous_error_callback
    cdef bint events_open

    cdef void *function(self, str name) except NULL
    cdef int listen(self) except -1
    cdef int verdict(self, bint failed) except -1
    cdef void *open_events(self, unsigned long long location, bint has_definitions) except NULL
    cdef int close_events(self, void *events) except -1
