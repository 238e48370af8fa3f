"""System calls that Python's library lacks."""

from cpython.exc cimport PyErr_SetFromErrno
from libc.stdlib cimport calloc, free
from posix.types cimport gid_t, uid_t

cdef extern from "system.h" nogil:
    long SYS_perf_event_open, SYS_setgroups, SYS_capget, SYS_capset

cdef extern from "<sys/fsuid.h>" nogil:
    int setfsuid(uid_t user)
    int setfsgid(gid_t group)

cdef extern from "<linux/capability.h>":
    unsigned int _LINUX_CAPABILITY_VERSION_3, CAP_DAC_READ_SEARCH
    struct __user_cap_header_struct:
        unsigned int version
        int pid
    struct __user_cap_data_struct:
        unsigned int effective, permitted

cdef extern from "<linux/perf_event.h>":
    unsigned long PERF_FLAG_FD_CLOEXEC


cdef void *allocate(size_t count, size_t size) except NULL:
    """Zeroed memory, for `free`."""
    cdef void *memory = calloc(count + 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


def perf_event_open(bytes attributes, int pid, int cpu, int group):
    cdef const char *pointer = attributes
    cdef long descriptor
    with nogil:
        descriptor = syscall(SYS_perf_event_open, pointer, pid, cpu, group, PERF_FLAG_FD_CLOEXEC)
    if descriptor < 0:
        PyErr_SetFromErrno(OSError)
    return descriptor


def use_files_as(uid_t user, gid_t group, groups):
    """From now on this thread, and no other, opens and creates files as that user."""
    cdef gid_t *numbers = <gid_t *>allocate(len(groups), sizeof(gid_t))
    cdef size_t index
    try:
        for index, number in enumerate(groups):
            numbers[index] = number
        if syscall(SYS_setgroups, <size_t>len(groups), numbers) < 0:  # libc's would change every thread
            PyErr_SetFromErrno(OSError)
    finally:
        free(numbers)
    setfsgid(group)
    setfsuid(user)
    if <uid_t>setfsuid(user) != user:  # the call reports nothing but the value before it
        raise PermissionError(1, "cannot change the file system user")


def keep_reading_any_file():
    """Gives this thread back root's right to read, which `use_files_as` has taken. It still writes as the user."""
    cdef __user_cap_header_struct header = __user_cap_header_struct(_LINUX_CAPABILITY_VERSION_3, 0)
    cdef __user_cap_data_struct sets[2]
    if syscall(SYS_capget, &header, sets) < 0:
        PyErr_SetFromErrno(OSError)
    sets[0].effective |= sets[0].permitted & (1u << CAP_DAC_READ_SEARCH)
    if syscall(SYS_capset, &header, sets) < 0:
        PyErr_SetFromErrno(OSError)
