"""An OTF2 archive that is being written: its files, definitions and properties. A failure is an OSError."""

cimport cython
from libc.errno cimport EDQUOT, EFBIG, EIO, ENOSPC, ESTALE, errno
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc

from uncore_plugin._native cimport otf2_calls as calls
from uncore_plugin._native.otf2_library cimport function, listening

import os
from array import array

cdef extern from "<stdbool.h>":
    ctypedef bint c_bool "bool"

cdef enum:
    OTF2_FLUSH = 1
    WRITE_MODE = 0
    POSIX_FILES = 1
    NO_COMPRESSION = 1

ctypedef uint8_t u8
ctypedef uint32_t u32
ctypedef uint64_t u64
ctypedef void *(*Open)(const char *, const char *, u8, u64, u64, u8, u8) noexcept nogil
ctypedef int (*SetProperty)(void *, const char *, const char *, c_bool) noexcept
ctypedef int (*String)(void *, u32, const char *) noexcept
ctypedef int (*Clock)(void *, u64, u64, u64, u64) noexcept
ctypedef int (*Node)(void *, u32, u32, u32, u32) noexcept
ctypedef int (*Domain)(void *, u32, u8) noexcept
ctypedef int (*Property)(void *, u32, u32, u8, u64) noexcept
ctypedef int (*Group)(void *, u32, u32, u8, u32, u32) noexcept
ctypedef int (*Location)(void *, u64, u32, u8, u64, u32) noexcept
ctypedef int (*Region)(void *, u32, u32, u32, u32, u8, u8, u32, u32, u32, u32) noexcept
ctypedef int (*LocationProperty)(void *, u64, u32, u8, u64) noexcept
ctypedef int (*Attribute)(void *, u32, u32, u32, u8) noexcept
ctypedef int (*Source)(void *, u32, u32, u32) noexcept
ctypedef int (*Context)(void *, u32, u32, u32, u32) noexcept
ctypedef int (*Generator)(void *, u32, u32, u8, u8, int64_t, u64) noexcept
ctypedef int (*Member)(void *, u32, u32, u32, u8, u8, u8, u8, int64_t, u32) noexcept
ctypedef int (*Class)(void *, u32, u8, const u32 *, u8, u8) noexcept
ctypedef int (*Recorder)(void *, u32, u64) noexcept
ctypedef int (*Instance)(void *, u32, u32, u64, u8, u64) noexcept

cdef struct Chunk:
    void *memory
    bint in_use


cdef uint8_t always_flush(void *data, uint8_t file_type, uint64_t location, void *caller, c_bool final) noexcept nogil:
    return OTF2_FLUSH


cdef void *lend_chunk(void *data, uint8_t file_type, uint64_t location, void **own, uint64_t size) noexcept nogil:
    """Each buffer gets one chunk. Refusing it a second makes OTF2 flush the first."""
    if own[0] == NULL:
        own[0] = malloc(sizeof(Chunk) + size)
        if own[0] == NULL:
            return NULL
        (<Chunk *>own[0])[0] = Chunk(<Chunk *>own[0] + 1, False)
    cdef Chunk *chunk = <Chunk *>own[0]
    if chunk.in_use:
        return NULL
    chunk.in_use = True
    return chunk.memory


cdef void return_chunk(void *data, uint8_t file_type, uint64_t location, void **own, c_bool final) noexcept nogil:
    if final:
        free(own[0])
        own[0] = NULL
    elif own[0] != NULL:
        (<Chunk *>own[0]).in_use = False


cdef void *flush_table[2]
cdef void *memory_table[2]
flush_table[0], flush_table[1] = <void *>always_flush, NULL
memory_table[0], memory_table[1] = <void *>lend_chunk, <void *>return_chunk


cdef int check(bint failed) except -1:
    """OTF2 reports success for some calls whose last write failed, so errno is looked at too."""
    cdef int number = errno
    if number in (ENOSPC, EDQUOT, EFBIG, EIO, ESTALE):
        raise OSError(number, os.strerror(number))
    if failed:
        raise OSError


cdef void *prepare(str name) except NULL:
    """The function, with errno cleared for `check`."""
    global errno
    cdef void *found = function(name)
    errno = 0
    return found


cdef int write_definition(void *write, void *to, str kind, list f) except -1:
    cdef const u32[::1] members
    if kind == "String":
        return (<String>write)(to, f[0], <bytes?>f[1]) != 0
    if kind == "ClockProperties":
        return (<Clock>write)(to, f[0], f[1], f[2], f[3]) != 0
    if kind == "SystemTreeNode":
        return (<Node>write)(to, f[0], f[1], f[2], f[3]) != 0
    if kind == "SystemTreeNodeDomain":
        return (<Domain>write)(to, f[0], f[1]) != 0
    if kind == "SystemTreeNodeProperty":
        return (<Property>write)(to, f[0], f[1], f[2], f[3]) != 0
    if kind == "LocationGroup":
        return (<Group>write)(to, f[0], f[1], f[2], f[3], f[4]) != 0
    if kind == "Location":
        return (<Location>write)(to, f[0], f[1], f[2], f[3], f[4]) != 0
    if kind == "Region":
        return (<Region>write)(to, f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9]) != 0
    if kind == "LocationProperty":
        return (<LocationProperty>write)(to, f[0], f[1], f[2], f[3]) != 0
    if kind == "Attribute":
        return (<Attribute>write)(to, f[0], f[1], f[2], f[3]) != 0
    if kind == "SourceCodeLocation":
        return (<Source>write)(to, f[0], f[1], f[2]) != 0
    if kind == "CallingContext":
        return (<Context>write)(to, f[0], f[1], f[2], f[3]) != 0
    if kind == "InterruptGenerator":
        return (<Generator>write)(to, f[0], f[1], f[2], f[3], f[4], f[5]) != 0
    if kind == "MetricMember":
        return (<Member>write)(to, f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8]) != 0
    if kind == "MetricClass":
        members = array("I", [*f[2], 0])
        return (<Class>write)(to, f[0], f[1], &members[0], f[3], f[4]) != 0
    if kind == "MetricClassRecorder":
        return (<Recorder>write)(to, f[0], f[1]) != 0
    if kind == "MetricInstance":
        return (<Instance>write)(to, f[0], f[1], f[2], f[3], f[4]) != 0
    raise KeyError(kind)


@cython.final
cdef class ArchiveFiles:
    """Whatever may wait for the disk runs without the GIL."""

    cdef void *handle
    cdef void *definitions

    def __init__(self, const char *folder, bytes creator, u64 event_chunk, u64 definition_chunk):
        cdef Open open_archive
        with listening():
            open_archive = <Open>prepare("Archive_Open")
            with nogil:
                self.handle = open_archive(
                    folder, "traces", WRITE_MODE, event_chunk, definition_chunk, POSIX_FILES, NO_COMPRESSION)
            check(self.handle == NULL)
            check((<calls.Register>prepare("Archive_SetFlushCallbacks"))(self.handle, flush_table, NULL))
            check((<calls.Register>prepare("Archive_SetMemoryCallbacks"))(self.handle, memory_table, NULL))
        self.call("Archive_SetSerialCollectiveCallbacks")
        self.call_with("Archive_SetCreator", <char *>creator)
        self.call("Archive_OpenEvtFiles")
        self.call("Archive_OpenDefFiles")

    cdef int call(self, str name) except -1:
        cdef calls.Act act
        cdef int status
        with listening():
            act = <calls.Act>prepare(name)
            with nogil:
                status = act(self.handle)
            check(status)

    cdef int call_with(self, str name, void *argument) except -1:
        cdef calls.ActOn act
        cdef int status
        with listening():
            act = <calls.ActOn>prepare(name)
            with nogil:
                status = act(self.handle, argument)
            check(status)

    cdef void *writer_of(self, str name, u64 location) except NULL:
        cdef void *writer = NULL
        with listening():
            writer = (<calls.GetFor>prepare(name))(self.handle, location)
            check(writer == NULL)
        return writer

    def event_writer(self, u64 location):
        return <uintptr_t>self.writer_of("Archive_GetEvtWriter", location)

    def close_location(self, u64 location):
        self.call_with("Archive_CloseEvtWriter", self.writer_of("Archive_GetEvtWriter", location))
        self.call_with("Archive_CloseDefWriter", self.writer_of("Archive_GetDefWriter", location))

    cpdef uintptr_t definition_writer(self) except 0:
        if not self.definitions:
            with listening():
                self.definitions = (<calls.Get>prepare("Archive_GetGlobalDefWriter"))(self.handle)
                check(self.definitions == NULL)
        return <uintptr_t>self.definitions

    def define(self, str kind, list fields):
        cdef void *writer = <void *>self.definition_writer()
        with listening():
            check(write_definition(prepare(f"GlobalDefWriter_Write{kind}"), writer, kind, fields))

    def set_property(self, bytes name, bytes value):
        with listening():
            check((<SetProperty>prepare("Archive_SetProperty"))(self.handle, name, value, True))

    def close(self, bytes host):
        self.call("Archive_CloseEvtFiles")
        self.call("Archive_CloseDefFiles")
        self.call_with("Archive_SetMachineName", <char *>host)
        self.call("Archive_Close")
