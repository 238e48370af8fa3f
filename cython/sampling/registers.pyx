"""One package's registers. Space 0 holds its MSRs, and each further space is a PCI function."""

from libc.errno cimport EIO, ENODEV, ENOSYS, ENXIO, errno
from libc.stdint cimport int32_t, uint16_t
from libc.stdlib cimport bsearch, free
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


cdef struct Knob:
    uint64_t key  # space and address
    uint32_t number
    int shift
    uint64_t mask
    uint64_t all_ones  # of a PCI counter, which is two words wide; else 0


cdef int compare_keys(const void *first, const void *second) noexcept nogil:
    cdef uint64_t a = (<const uint64_t *>first)[0], b = (<const uint64_t *>second)[0]
    return (a > b) - (a < b)


cdef class Knobs(Registers):
    """Registers behind x86_adapt's devices. A knob is a register shifted down to the lowest bit of its mask."""

    cdef Knob *knobs
    cdef int count, msr_device, pci_device

    def __cinit__(self, int msr_device, int pci_device, knobs):
        """A knob is (space, address, its number, mask, how many bits it has)."""
        self.msr_device, self.pci_device, self.count = msr_device, pci_device, len(knobs)
        self.knobs = <Knob *>allocate(self.count, sizeof(Knob))
        cdef int i
        for i, (space, address, number, mask, bits) in enumerate(sorted(knobs)):
            if number == 0:
                raise ValueError("knob 0 resets the whole node")
            all_ones = (1 << bits) - 1 if space != MSR_SPACE and bits > 32 else 0
            self.knobs[i] = Knob(space << 32 | address, number, (mask & -mask).bit_length() - 1, mask, all_ones)

    def __dealloc__(self):
        free(self.knobs)

    cdef Knob *find(self, int space, uint32_t address, int *offset) noexcept nogil:
        """`offset` is where in the knob the address lies: 32 for the high word of a PCI counter."""
        cdef uint64_t key = <uint64_t>space << 32 | address
        cdef Knob *knob = <Knob *>bsearch(&key, self.knobs, self.count, sizeof(Knob), compare_keys)
        offset[0] = 0 if knob else 32
        if knob:
            return knob
        key -= 4
        knob = <Knob *>bsearch(&key, self.knobs, self.count, sizeof(Knob), compare_keys)
        return knob if knob and knob.all_ones else NULL

    cdef int transfer(self, Knob *knob, uint64_t *value, bint write) noexcept nogil:
        cdef int device = self.msr_device if knob.key >> 32 == MSR_SPACE else self.pci_device
        cdef ssize_t done = pwrite(device, value, 8, knob.number) if write else pread(device, value, 8, knob.number)
        return errno if done < 0 else 0 if done == 8 else EIO

    cdef void fetch(self, Access *accesses, int count) noexcept nogil:
        cdef Knob *knob
        cdef uint64_t value
        cdef int i, offset
        for i in range(count):
            knob, value = self.find(accesses[i].space, accesses[i].address, &offset), 0
            accesses[i].error = self.transfer(knob, &value, False) if knob else ENODEV
            if knob:
                value = <uint64_t>-1 if value and value == knob.all_ones else value << knob.shift >> offset
            accesses[i].value = value if accesses[i].size == 8 else <uint32_t>value

    cdef int put(self, int space, uint32_t address, uint64_t value) noexcept nogil:
        cdef int offset, error
        cdef uint64_t whole
        cdef Knob *knob = self.find(space, address, &offset)
        if not knob:
            return ENODEV
        if knob.all_ones:
            error = self.transfer(knob, &whole, False)
            if error:
                return error
            value = (whole & ~(<uint64_t>0xFFFFFFFF << offset) | value << offset) & knob.all_ones
        value = (value & knob.mask) >> knob.shift
        return self.transfer(knob, &value, True)
