"""Python's regions, and the recorder of a session, which also takes all markers that the process calls meanwhile.

A session's own region goes straight to its thread's log. A marker goes through the C library, whatever its language,
and the library tells every running session.
"""

cimport cython
from cpython.object cimport PyObject
from libc.errno cimport errno
from libc.math cimport isfinite
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free
from posix.dlfcn cimport RTLD_NOW, dlerror, dlopen, dlsym
from posix.unistd cimport getpid

from uncore_plugin._native cimport marker_layout as layout
from uncore_plugin._native.system cimport allocate, syscall
from uncore_plugin._native.thread_log cimport FOREIGN, LogSupply, ThreadLog

import os

cdef extern from "<sys/syscall.h>":
    long SYS_gettid, SYS_tgkill

cdef extern from "<dlfcn.h>":
    int RTLD_NOLOAD

cdef extern from "Python.h":
    ctypedef struct PyThreadState
    PyThreadState *PyThreadState_Get()
    uint64_t PyThreadState_GetID(PyThreadState *state)
    const char *PyUnicode_AsUTF8AndSize(object text, Py_ssize_t *size) except NULL

cdef extern from "observer.h":
    ctypedef struct Marker "struct marker":
        uint32_t library, kind, name, detail
        double amount, model_bytes

cdef extern from "<pthread.h>" nogil:
    """
    /* It guards `running`, and which thread has which log. Writers go first, or busy markers would starve them. */
    static pthread_rwlock_t tables = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    static __thread int is_observing; /* a signal handler may have interrupted a marker */
    #define read_tables() pthread_rwlock_rdlock(&tables)
    #define write_tables() pthread_rwlock_wrlock(&tables)
    #define release_tables() pthread_rwlock_unlock(&tables)
    #define renew_tables() (tables = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP)
    #define publish(address, value) __atomic_store_n(address, value, __ATOMIC_RELEASE)
    """
    bint is_observing
    void read_tables()
    void write_tables()
    void release_tables()
    void renew_tables()
    Py_ssize_t take_next(Py_ssize_t *address)
    void publish(int *address, int value)

ctypedef void (*Observer)(const Marker *) noexcept nogil
ctypedef void (*Observe)(Observer, uint32_t) noexcept
ctypedef const char *(*NameOf)(uint32_t, size_t *) noexcept
ctypedef uint32_t (*HandleOf)(const char *, size_t) noexcept
ctypedef void (*Mark)(uint32_t) noexcept
ctypedef void (*Work)(uint32_t, double, const char *, double) noexcept
ctypedef void (*NameMemory)(size_t, size_t, const char *) noexcept nogil
ctypedef void (*Ask)() noexcept nogil

cdef enum:
    MOST_RUNNING = 256
    SPARE_LOGS = 1024  # threads that have not called Python can begin so many in the time between two calls of `adopt`
    NAME_BITS = 16
    UNIT_SHIFT = 16  # the parts of a marker's key, after its name
    LIBRARY_SHIFT = 32
    KERNEL_SHIFT = 40
    WORK_SHIFT = 41

cdef PyObject *running[MOST_RUNNING]
cdef Py_ssize_t running_count
cdef list running_recorders = []  # holds the references
cdef list libraries = []


def is_own_thread(int thread):
    return syscall(SYS_tgkill, getpid(), thread, 0) == 0  # signal 0 sends nothing


cdef void observe(const Marker *marker) noexcept nogil:
    global errno, is_observing
    cdef int error = errno
    cdef Py_ssize_t at
    if is_observing:
        return
    is_observing = True
    cdef int thread = syscall(SYS_gettid)
    read_tables()
    for at in range(running_count):
        (<Recorder>running[at]).take_marker(marker, thread)
    release_tables()
    is_observing, errno = False, error


cdef int set_running(list recorders) except -1:
    global running_count, running_recorders
    cdef Library library
    cdef Py_ssize_t at
    if len(recorders) > MOST_RUNNING:
        raise OverflowError
    write_tables()
    for at in range(len(recorders)):
        running[at] = <PyObject *>recorders[at]
    running_count = len(recorders)
    release_tables()
    running_recorders = recorders
    for library in libraries:
        library.tell(bool(recorders))
    return 0


def _leave_to_parent():
    renew_tables()
    for recorder in running_recorders:
        (<Recorder>recorder).active = False
    set_running([])


os.register_at_fork(after_in_child=_leave_to_parent)


@cython.final
cdef class Library:
    """A copy of the marker library in this process."""

    cdef void *library
    cdef HandleOf handle_of
    cdef Mark begin, end
    cdef Observe observe
    cdef uint32_t number
    cdef object decorate

    def __cinit__(self, bytes path, decorate, bint by_name):
        # The recorder may have preloaded another file under this name.
        self.library = dlopen(path.rpartition(b"/")[2], RTLD_NOW | RTLD_NOLOAD) if by_name else NULL
        self.library = self.library or dlopen(path, RTLD_NOW)
        if not self.library:
            raise OSError(dlerror().decode(errors="replace"))
        self.handle_of = <HandleOf>self.find("uncore_handle_of_n")
        self.begin, self.end = <Mark>self.find("uncore_handle_begin"), <Mark>self.find("uncore_handle_end")
        self.observe, self.decorate = <Observe>dlsym(self.library, "uncore_observe_1"), decorate
        if not any([(<Library>other).library == self.library for other in libraries]):
            self.number = len(libraries)
            libraries.append(self)
            self.tell(bool(running_recorders))

    cdef void *find(self, const char *name) except NULL:
        cdef void *function = dlsym(self.library, name)
        if not function:
            raise OSError(f"it lacks {name.decode()}")
        return function

    cdef void tell(self, bint is_observed) noexcept:
        if self.observe:
            self.observe(observe if is_observed else <Observer>NULL, self.number)

    cdef name_of(self, uint32_t number):
        cdef size_t length
        cdef const char *text = (<NameOf>self.find("uncore_name_of_1"))(number, &length)
        if number == layout.SURPLUS_NAME:
            return None
        return text[:length].decode(errors="backslashreplace") if text else ""

    @property
    def reaches_sessions(self):
        return self.observe != NULL

    def region(self, name):
        cdef Region region = Region.__new__(Region)
        cdef Py_ssize_t size
        cdef const char *text
        try:
            text = PyUnicode_AsUTF8AndSize(name, &size)
        except UnicodeEncodeError:
            return self.region(name.encode(errors="backslashreplace").decode())
        region.library, region.number = self, self.handle_of(text, size)
        return region

    def add_work(self, Region region not None, double amount, bytes unit, double model_bytes):
        (<Work>self.find("uncore_handle_work"))(region.number, amount, unit, model_bytes)

    def name_memory(self, size_t address, size_t size, const char *name):
        cdef NameMemory name_memory = <NameMemory>dlsym(self.library, "uncore_name_memory")
        if name_memory:  # the process may have loaded an older release's library
            with nogil:
                name_memory(address, size, name)

    def set_paused(self, bint paused):
        cdef Ask ask = <Ask>(self.find("uncore_pause") if paused else self.find("uncore_resume"))
        with nogil:
            ask()


def marker_of(uint64_t key):
    cdef Library library = libraries[key >> LIBRARY_SHIFT & 0xFF]
    name, unit = library.name_of(key & 0xFFFF), library.name_of(key >> UNIT_SHIFT & 0xFFFF)
    return name, "work" if key >> WORK_SHIFT & 1 else "kernel" if key >> KERNEL_SHIFT & 1 else "plain", unit


@cython.final
cdef class Recorder:
    """`table` has the logs in use, then those that compiled threads have begun since `adopt`, and then spare ones."""

    cdef object check, attach, decorate
    cdef dict numbers
    cdef readonly LogSupply supply
    cdef list logs
    cdef PyObject **table
    cdef Py_ssize_t adopted, taken, size
    cdef uint64_t visits, last_thread
    cdef ThreadLog last_log
    cdef readonly bint active
    cdef readonly Py_ssize_t without_log, bad_handles, bad_work

    def __cinit__(self, LogSupply supply not None, check, attach, decorate):
        self.supply, self.check, self.attach, self.decorate = supply, check, attach, decorate
        self.numbers, self.logs = {}, []

    def __dealloc__(self):
        free(self.table)

    def start(self):
        self.adopt()
        set_running([*running_recorders, self])
        self.active = True

    def stop(self):
        self.active = False
        set_running([each for each in running_recorders if each is not self])

    cdef PyObject *find(self, int thread) noexcept nogil:
        """Gives the thread a spare log if it has none. NULL if none is left."""
        cdef Py_ssize_t at
        for at in range(min(self.taken, self.size)):
            if (<ThreadLog>self.table[at]).thread == thread:
                return self.table[at]
        at = take_next(&self.taken)
        if at >= self.size:
            return NULL
        publish(&(<ThreadLog>self.table[at]).thread, thread)
        return self.table[at]

    def log_of(self, int thread):
        cdef PyObject *log = NULL
        while not log:
            write_tables()  # as the thread itself may be looking for its log just now
            log = self.find(thread)
            release_tables()
            if not log:
                self.add_spare_logs()
        return <ThreadLog>log

    cdef int add_spare_logs(self) except -1:
        cdef list logs = self.logs + [ThreadLog(self.supply) for _ in range(SPARE_LOGS)]
        cdef PyObject **table = <PyObject **>allocate(len(logs), sizeof(PyObject *))
        cdef Py_ssize_t at
        write_tables()
        for at in range(self.size):
            table[at] = self.table[at]
        for at in range(SPARE_LOGS):
            table[self.size + at] = <PyObject *>logs[len(self.logs) + at]
        self.taken, self.size = min(self.taken, self.size), self.size + SPARE_LOGS
        self.table, table = table, self.table
        release_tables()
        free(table)
        self.logs = logs
        return 0

    def adopt(self):
        cdef Py_ssize_t first = self.adopted
        write_tables()
        self.adopted = self.taken = min(self.taken, self.size)
        release_tables()
        begun = [<ThreadLog>self.table[at] for at in range(first, self.adopted)]
        if self.size - self.adopted < SPARE_LOGS // 2:
            self.add_spare_logs()
        return begun

    def forget(self, ThreadLog log not None):
        cdef Py_ssize_t at, kept = 0
        write_tables()
        self.taken = min(self.taken, self.size)
        for at in range(self.size):
            if self.table[at] != <PyObject *>log:
                self.table[kept] = self.table[at]
                kept += 1
            else:
                self.adopted -= at < self.adopted
                self.taken -= 1
        self.size = kept
        release_tables()
        self.logs.remove(log)

    cdef void take_marker(self, const Marker *marker, int thread) noexcept nogil:
        cdef uint64_t key = FOREIGN | <uint64_t>marker.library << LIBRARY_SHIFT | marker.name, kernel
        cdef double model = marker.amount * marker.model_bytes
        cdef bint is_end = marker.kind == layout.REGION_END
        if marker.name >> NAME_BITS or (marker.name == layout.NO_NAME and not is_end):
            self.bad_handles += not is_end
            return
        cdef PyObject *log = self.find(thread)
        if not log:
            self.without_log += 1
        elif is_end:
            (<ThreadLog>log).leave(key, marker.name == layout.NO_NAME)
        elif marker.kind == layout.REGION_BEGIN:
            kernel = <uint64_t>(marker.detail & layout.KERNEL_FLAG != 0) << KERNEL_SHIFT
            (<ThreadLog>log).enter(key, key | kernel, marker.detail & layout.PUSHED_FLAG)
        elif marker.amount >= 0 and marker.model_bytes >= 0 and isfinite(marker.amount) and isfinite(model):
            key |= <uint64_t>1 << WORK_SHIFT | <uint64_t>marker.detail << UNIT_SHIFT
            (<ThreadLog>log).add_work(key, marker.amount, model)
        else:
            self.bad_work += 1

    def region(self, name):
        cdef Region region = Region.__new__(Region)
        number = self.numbers.get(name) if isinstance(name, str) else None
        if number is None:
            name, number = self.check(name)
            self.numbers[name] = number
        self.visits += 1
        region.recorder, region.number, region.visit = self, number, self.visits
        return region

    cdef ThreadLog own_log(self):
        """The calling thread's log, or None if nothing is being recorded."""
        cdef uint64_t thread = PyThreadState_GetID(PyThreadState_Get())
        cdef ThreadLog log = self.last_log
        if self.active and (thread != self.last_thread or log is None):
            log = self.attach()
            self.last_thread, self.last_log = thread, log
        return log if self.active else None


@cython.final
@cython.freelist(16)
cdef class Region:
    """It has a `recorder` if it is a session's own, and else a `library`."""

    cdef Recorder recorder
    cdef Library library
    cdef uint64_t number, visit

    def __init__(self):
        raise TypeError("a region comes from uncore_plugin.region or Session.region")

    def __enter__(self):
        cdef ThreadLog log
        if self.recorder is None:
            self.library.begin(self.number)
        elif (log := self.recorder.own_log()) is not None:
            log.enter(self.visit, self.number, False)

    def __exit__(self, kind, error, traceback):
        cdef ThreadLog log
        if self.recorder is None:
            self.library.end(self.number)
        elif (log := self.recorder.own_log()) is not None and not log.leave(self.visit, False):
            for log in self.recorder.logs:  # a generator can end on another thread than it began on
                if log.depth and log.leave(self.visit, False):
                    break

    def __call__(self, function):
        return (self.library.decorate if self.recorder is None else self.recorder.decorate)(self, function)
