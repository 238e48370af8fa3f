"""Totals that can be started, stopped and reset one by one, kept by arithmetic on counters that run on."""

cimport cython
from cpython.buffer cimport PyBUF_FORMAT, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport NAN
from libc.stdint cimport UINT64_MAX, uint8_t, uint64_t
from libc.string cimport memcpy, strcmp

from uncore_plugin._native.thread_counters cimport ThreadCounters

from array import array


@cython.final
@cython.no_gc_clear
cdef class SwitchedTotals:
    cdef object read_shared, shared
    cdef ThreadCounters own
    cdef uint64_t[::1] raw, last
    cdef Py_ssize_t[::1] sources
    cdef double[::1] scales
    cdef Py_ssize_t size, shared_size
    cdef readonly uint64_t[::1] values
    cdef readonly uint8_t[::1] running, known
    cdef object target
    cdef Py_buffer view

    def __cinit__(self, read_shared, Py_ssize_t shared_size, ThreadCounters own, list sources, list scales):
        raw = array("Q", [0] * (shared_size + (own.width if own is not None else 0) + 1))
        self.read_shared, self.shared, self.shared_size = read_shared, memoryview(raw)[:shared_size], shared_size
        self.own, self.raw, self.size = own, raw, len(sources)
        self.sources = array("l", [range(len(raw) - 1)[source] for source in sources] + [0])
        self.scales = array("d", [scales[index] for index in range(self.size)] + [0])
        self.values, self.last = array("Q", [0] * (self.size + 1)), array("Q", [0] * (self.size + 1))
        self.running, self.known = bytearray(self.size + 1), bytearray(self.size + 1)

    def __dealloc__(self):
        PyBuffer_Release(&self.view)

    cpdef update(self):
        cdef Py_ssize_t index
        cdef uint64_t value
        if self.own is not None:
            self.own.read(&self.raw[self.shared_size], False)
        if self.read_shared is not None:
            self.read_shared(self.shared)
        for index in range(self.size):
            value = self.raw[self.sources[index]]
            if value != UINT64_MAX and value > self.last[index]:
                self.values[index] += value - self.last[index] if self.running[index] else 0
                self.last[index] = value

    cpdef bint has_value(self, Py_ssize_t index):
        return self.known[index] and not (self.running[index] and self.raw[self.sources[index]] == UINT64_MAX)

    def raw_total(self, Py_ssize_t source):
        return self.raw[source]

    def read_into(self, target):
        cdef Py_ssize_t index
        cdef double value
        self.update()
        if target is None or target is not self.target:  # NumPy allocates whenever it is asked for a buffer
            self.target = None
            PyBuffer_Release(&self.view)
            try:
                PyObject_GetBuffer(target, &self.view, PyBUF_WRITABLE | PyBUF_FORMAT | PyBUF_STRIDES)
            except (TypeError, ValueError, BufferError):
                return False
            if self.view.ndim != 1 or self.view.shape[0] != self.size or strcmp(self.view.format, "d"):
                PyBuffer_Release(&self.view)
                return False
            self.target = target
        for index in range(self.size):
            value = self.values[index] * self.scales[index] if self.has_value(index) else NAN
            memcpy(<char *>self.view.buf + index * self.view.strides[0], &value, sizeof(value))
        return True
