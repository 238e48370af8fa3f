"""Python's markers. They call the C library, so the regions of extension modules nest in them."""

cimport cython
from libc.stdint cimport uint32_t
from posix.dlfcn cimport RTLD_NOW, dlerror, dlopen, dlsym

cdef extern from "<dlfcn.h>":
    int RTLD_NOLOAD

cdef extern from "Python.h":
    const char *PyUnicode_AsUTF8AndSize(object text, Py_ssize_t *size) except NULL

ctypedef uint32_t (*HandleOf)(const char *, size_t) noexcept
ctypedef void (*Mark)(uint32_t) noexcept
ctypedef void (*Work)(uint32_t, double, const char *, double) noexcept
ctypedef void (*Ask)() noexcept nogil


@cython.final
cdef class Library:
    cdef void *library
    cdef HandleOf handle_of
    cdef Mark begin, end
    cdef object decorate

    def __cinit__(self, bytes path, decorate):
        # The recorder may have preloaded another file under this name.
        self.library = dlopen(path.rpartition(b"/")[2], RTLD_NOW | RTLD_NOLOAD) or dlopen(path, RTLD_NOW)
        if not self.library:
            raise OSError(dlerror().decode(errors="replace"))
        self.handle_of = <HandleOf>self.find("uncore_handle_of_n")
        self.begin, self.end = <Mark>self.find("uncore_handle_begin"), <Mark>self.find("uncore_handle_end")
        self.decorate = decorate

    cdef void *find(self, const char *name) except NULL:
        cdef void *function = dlsym(self.library, name)
        if not function:
            raise OSError(f"it lacks {name.decode()}")
        return function

    def region(self, name):
        cdef MarkedRegion region = MarkedRegion.__new__(MarkedRegion)
        cdef Py_ssize_t size
        cdef const char *text
        try:
            text = PyUnicode_AsUTF8AndSize(name, &size)
        except UnicodeEncodeError:
            return self.region(name.encode(errors="backslashreplace").decode())
        region.library, region.handle = self, self.handle_of(text, size)
        return region

    def add_work(self, MarkedRegion region not None, double amount, bytes unit, double model_bytes):
        (<Work>self.find("uncore_handle_work"))(region.handle, amount, unit, model_bytes)

    def set_paused(self, bint paused):
        cdef Ask ask = <Ask>(self.find("uncore_pause") if paused else self.find("uncore_resume"))
        with nogil:
            ask()


@cython.final
@cython.freelist(16)
cdef class MarkedRegion:
    cdef Library library
    cdef uint32_t handle

    def __init__(self):
        raise TypeError("a region comes from uncore_plugin.region")

    def __enter__(self):
        self.library.begin(self.handle)

    def __exit__(self, kind, error, traceback):
        self.library.end(self.handle)

    def __call__(self, function):
        return self.library.decorate(self, function)
