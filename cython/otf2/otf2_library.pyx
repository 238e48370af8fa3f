"""The one way to OTF2's C API: the library inside the `otf2` package, and its error callback.

The package itself is not imported: that takes longer than everything else before a first sample.
"""

cimport cython
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport strlen
from posix.dlfcn cimport RTLD_NOW, dlerror, dlopen, dlsym

import os
from importlib.util import find_spec
from pathlib import Path

from uncore_plugin._errors import UncoreError

cdef extern from "<stdarg.h>":
    ctypedef struct va_list:
        pass

cdef extern from "<stdio.h>":
    int vsnprintf(char *, size_t, const char *, va_list) nogil

cdef extern from *:
    """
    static __thread char complaint_text[400];
    static __thread int complaint_code;
    """
    char complaint_text[400]
    int complaint_code

ctypedef void *(*SetErrorCallback)(void *, void *) noexcept
ctypedef const char *(*Describe)(int) noexcept

cdef void *library = NULL


cdef str text(const char *string):
    return string[:strlen(string)].decode("utf-8", "backslashreplace") if string else ""


cdef void *load() except NULL:
    cdef void *handle
    spec = find_spec("_otf2")
    for folder in (spec.submodule_search_locations or ()) if spec else ():
        for path in Path(folder).glob("_otf2*.so"):
            handle = dlopen(os.fsencode(path), RTLD_NOW)
            if not handle:
                raise UncoreError(f"cannot load OTF2: {text(dlerror())}.")
            return handle
    raise UncoreError("cannot find the OTF2 library. Install it with: pip install 'otf2>=3.1'")


cdef void *function(str name) except NULL:
    """`name` is without its OTF2_."""
    global library
    if not library:
        library = load()
    cdef void *found = dlsym(library, f"OTF2_{name}".encode())
    if not found:
        raise UncoreError(f"the OTF2 library lacks OTF2_{name}. Upgrade it with: pip install -U otf2")
    return found


def address_of(str name):
    return <uintptr_t>function(name)


cdef int on_error(void *data, const char *file, uint64_t line, const char *caller, int code, const char *message,
                  va_list arguments) noexcept nogil:
    global complaint_code
    if complaint_code == 0 and code > 0:  # the first names the cause, and the rest are its callers
        complaint_code = code
        vsnprintf(complaint_text, sizeof(complaint_text), message, arguments)
    return code


@cython.final
@cython.internal
cdef class ErrorCallback:
    """The process has one, which Score-P may be using too. It is ours while any thread is inside this."""

    cdef void *previous
    cdef int depth

    def __enter__(self):
        global complaint_code
        complaint_code = 0
        if self.depth == 0:
            self.previous = (<SetErrorCallback>function("Error_RegisterCallback"))(<void *>on_error, NULL)
        self.depth += 1

    def __exit__(self, kind, error, traceback):
        self.depth -= 1
        if self.depth == 0:
            (<SetErrorCallback>function("Error_RegisterCallback"))(self.previous, NULL)


cdef ErrorCallback error_callback = ErrorCallback()


cdef object listening():
    """A context for every use of the library. It keeps OTF2's messages off standard error, for `complaint`."""
    return error_callback


cdef str complaint():
    """What OTF2 has said to this thread since it began listening. Empty if nothing."""
    if not complaint_code:
        return ""
    return f"{text((<Describe>function('Error_GetDescription'))(complaint_code))}: {text(complaint_text).rstrip('.!')}"
