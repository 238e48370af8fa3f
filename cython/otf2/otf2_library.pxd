cdef void *function(str name) except NULL
cdef str text(const char *string)
cdef object listening()
cdef str complaint()
