"""The running part of the simulator: counters that advance with the clock, and the global freeze.

What a write means, and whether it is allowed, is decided by the subclass in `record/direct/simulator.py`.
"""

from libc.errno cimport EIO
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free

from uncore_plugin._native.registers cimport MSR_SPACE, Access, Registers
from uncore_plugin._native.system cimport allocate, monotonic_ns

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    int pthread_mutex_lock(pthread_mutex_t *mutex)
    int pthread_mutex_unlock(pthread_mutex_t *mutex)

cdef enum:
    ADDRESSES = 0x1000

cpdef enum Fault:
    NONE
    FAILS
    ALL_ONES

cdef struct Cell:
    int bits  # 0 where there is no register
    Fault fault
    uint64_t value
    uint64_t since
    double per_ns


cdef class SimulatedRegisters(Registers):
    cdef Cell *cells
    cdef int spaces
    cdef pthread_mutex_t lock
    cdef uint32_t global_control
    cdef uint64_t freeze, unfreeze, frozen_at
    cdef readonly uint64_t frozen_ns
    cdef readonly uint64_t accesses  # as the hardware would see them: a PCI counter takes two

    def __init__(self, int spaces, uint32_t global_control, uint64_t freeze, uint64_t unfreeze):
        self.cells = <Cell *>allocate(spaces * ADDRESSES, sizeof(Cell))
        self.spaces, self.global_control, self.freeze, self.unfreeze = spaces, global_control, freeze, unfreeze

    def __dealloc__(self):
        free(self.cells)

    @property
    def frozen(self):
        return self.frozen_at != 0

    cdef uint64_t clock(self) noexcept nogil:
        """Stands still while the package is frozen."""
        return (self.frozen_at if self.frozen_at else monotonic_ns()) - self.frozen_ns

    cdef uint64_t current(self, Cell *cell, uint64_t now) noexcept nogil:
        return (cell.value + <uint64_t>(cell.per_ns * (now - cell.since))) & (<uint64_t>-1 >> (64 - cell.bits))

    cdef Cell *find(self, int space, uint32_t address) noexcept nogil:
        if 0 <= space < self.spaces and address < ADDRESSES:
            return &self.cells[space * ADDRESSES + address]
        return NULL

    cdef Cell *cell(self, int space, uint32_t address) except NULL:
        if self.find(space, address) == NULL:
            raise IndexError((space, address))
        return self.find(space, address)

    cdef void fetch_one(self, Access *access) noexcept nogil:
        cdef Cell *cell = self.find(access.space, access.address)
        cdef int shift = 0
        if cell != NULL and not cell.bits and access.space != MSR_SPACE and access.address >= 4 and cell[-4].bits > 32:
            cell, shift = cell - 4, 32  # the upper half of a counter
        access.error = EIO if cell == NULL or not cell.bits or cell.fault == Fault.FAILS else 0
        self.accesses += 1 if access.space == MSR_SPACE else access.size // 4
        if access.error:
            return
        access.value = self.current(cell, self.clock()) >> shift
        if access.space != MSR_SPACE and access.size == 8:  # the halves are read at different moments
            access.value = <uint32_t>access.value | (self.current(cell, self.clock()) >> 32 << 32)
        if cell.fault == Fault.ALL_ONES:
            access.value = <uint64_t>-1
        if access.size == 4:
            access.value = <uint32_t>access.value

    cdef void fetch(self, Access *accesses, int count) noexcept nogil:
        cdef int i
        pthread_mutex_lock(&self.lock)
        for i in range(count):
            self.fetch_one(accesses + i)
        pthread_mutex_unlock(&self.lock)

    cdef int put(self, int space, uint32_t address, uint64_t value) noexcept nogil:
        if space != MSR_SPACE or address != self.global_control or value not in (self.freeze, self.unfreeze):
            return EIO
        pthread_mutex_lock(&self.lock)
        self.accesses += 1
        if value == self.freeze and not self.frozen_at:
            self.frozen_at = monotonic_ns()
        elif value == self.unfreeze and self.frozen_at:
            self.frozen_ns += monotonic_ns() - self.frozen_at
            self.frozen_at = 0
        pthread_mutex_unlock(&self.lock)
        return 0

    def define(self, int space, uint32_t address, int bits):
        self.cell(space, address).bits = bits

    def set_value(self, int space, uint32_t address, uint64_t value):
        cdef Cell *cell = self.cell(space, address)
        pthread_mutex_lock(&self.lock)
        cell.value, cell.since = value, self.clock()
        pthread_mutex_unlock(&self.lock)

    def set_rate(self, int space, uint32_t address, double per_second):
        cdef Cell *cell = self.cell(space, address)
        pthread_mutex_lock(&self.lock)
        cdef uint64_t now = self.clock()
        cell.value, cell.since, cell.per_ns = self.current(cell, now), now, per_second / 1e9
        pthread_mutex_unlock(&self.lock)

    def set_fault(self, int space, uint32_t address, Fault fault):
        self.cell(space, address).fault = fault
