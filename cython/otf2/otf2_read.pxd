cdef int check(bint failed) except -1


cdef class Reader:
    cdef void *handle
    cdef bint files_open

    cdef int attach(self, str family, void *reader, dict addresses, void *data) except -1
    cdef object read_definitions(self, dict addresses, void *data)
    cdef int open_files(self) except -1
    cdef void *open_events(self, unsigned long long location, dict addresses, void *data) except NULL
    cdef int close_events(self, void *events) except -1
