"""One package's registers. Space 0 holds its MSRs, and each further space is a PCI function."""

from libc.errno cimport EIO, ENOSYS, ENXIO, errno
from libc.stdint cimport int32_t, uint16_t
from libc.stdlib cimport free
from posix.unistd cimport pread, pwrite

from uncore_plugin._native.system cimport allocate

import os

cdef extern from "<sys/ioctl.h>" nogil:
    int ioctl(int descriptor, unsigned long request, ...)

cdef enum:
    LONGEST_RUN = 8
    LARGEST_BATCH = 256

# msr-safe's batch call, versions 1.x.
cdef unsigned long BATCH_REQUEST = 0xC01063A2

cdef struct BatchOperation:
    uint16_t cpu
    uint16_t is_read
    int32_t error
    uint32_t address
    uint64_t value
    uint64_t mask

cdef struct Batch:
    uint32_t count
    uint32_t version
    BatchOperation *operations


cdef class Registers:
    """The interface of the direct back end. The devices and the simulator implement it."""

    cdef void fetch(self, Access *accesses, int count) noexcept nogil:
        """Fills in each access's value and error."""
        cdef int i
        for i in range(count):
            accesses[i].error = ENOSYS

    cdef int put(self, int space, uint32_t address, uint64_t value) noexcept nogil:
        """Writes an MSR, or four bytes of PCI configuration space. Returns an errno."""
        return ENOSYS

    def read(self, int space, uint32_t address):
        cdef Access access = Access(space, address, 8 if space == MSR_SPACE else 4, 0, 0)
        with nogil:
            self.fetch(&access, 1)
        if access.error:
            raise OSError(access.error, os.strerror(access.error))
        return access.value

    def write(self, int space, uint32_t address, uint64_t value):
        cdef int error
        with nogil:
            error = self.put(space, address, value)
        if error:
            raise OSError(error, os.strerror(error))


cdef class Devices(Registers):
    """Registers behind open files: MSR devices and PCI `config` files."""

    cdef int *descriptors
    cdef int *msr_descriptors
    cdef int *msr_cpus
    cdef int msr_count, msr_index, batch
    cdef BatchOperation operations[LARGEST_BATCH]

    def __cinit__(self, msr_devices, pci_descriptors, int batch=-1):
        """`msr_devices` are pairs of CPU and descriptor. The next takes over when a CPU goes offline."""
        self.descriptors = <int *>allocate(1 + len(pci_descriptors), sizeof(int))
        self.msr_descriptors = <int *>allocate(len(msr_devices), sizeof(int))
        self.msr_cpus = <int *>allocate(len(msr_devices), sizeof(int))
        cdef int i
        for i, descriptor in enumerate(pci_descriptors, 1):
            self.descriptors[i] = descriptor
        for i, (cpu, descriptor) in enumerate(msr_devices):
            self.msr_cpus[i], self.msr_descriptors[i] = cpu, descriptor
        self.msr_count, self.batch = len(msr_devices), batch
        self.descriptors[0] = self.msr_descriptors[0]

    def __dealloc__(self):
        free(self.descriptors)
        free(self.msr_descriptors)
        free(self.msr_cpus)

    cdef int transfer(self, int space, uint32_t address, void *data, ssize_t size, bint write) noexcept nogil:
        cdef ssize_t done
        cdef int attempt
        for attempt in range(self.msr_count):
            if write:
                done = pwrite(self.descriptors[space], data, size, address)
            else:
                done = pread(self.descriptors[space], data, size, address)
            if done >= 0:
                return 0 if done == size else EIO
            if space != MSR_SPACE or errno != ENXIO:
                return errno
            self.msr_index = (self.msr_index + 1) % self.msr_count
            self.descriptors[space] = self.msr_descriptors[self.msr_index]
        return ENXIO

    cdef int fetch_batch(self, Access *accesses, int count) noexcept nogil:
        """Reads the leading MSRs in one call. Returns how many, or 0 to have the first read by itself."""
        cdef int i, taken = 0
        while taken < min(count, <int>LARGEST_BATCH) and accesses[taken].space == MSR_SPACE:
            self.operations[taken] = BatchOperation(self.msr_cpus[self.msr_index], 1, 0, accesses[taken].address, 0, 0)
            taken += 1
        cdef Batch batch = Batch(taken, 0, &self.operations[0])
        if taken < 2 or ioctl(self.batch, BATCH_REQUEST, &batch) < 0:
            return 0
        for i in range(taken):
            accesses[i].value = self.operations[i].value
            accesses[i].error = EIO if self.operations[i].error else 0
        return taken

    cdef int fetch_run(self, Access *accesses, int count) noexcept nogil:
        """Reads the first access, and with it the PCI counters that lie right behind it. Returns how many."""
        cdef uint64_t values[LONGEST_RUN]
        cdef int i, run = 1
        while (
            accesses.space != MSR_SPACE and run < min(count, <int>LONGEST_RUN) and accesses.size == 8
            and accesses[run].space == accesses.space and accesses[run].size == 8
            and accesses[run].address == accesses.address + 8 * run
        ):
            run += 1
        values[0] = 0
        cdef int error = self.transfer(accesses.space, accesses.address, values, run * accesses.size, False)
        for i in range(run):
            accesses[i].value, accesses[i].error = values[i], error
        return run

    cdef void fetch(self, Access *accesses, int count) noexcept nogil:
        cdef int taken, done = 0
        while done < count:
            taken = self.fetch_batch(accesses + done, count - done) if self.batch >= 0 else 0
            done += taken if taken else self.fetch_run(accesses + done, count - done)

    cdef int put(self, int space, uint32_t address, uint64_t value) noexcept nogil:
        return self.transfer(space, address, &value, 8 if space == MSR_SPACE else 4, True)
