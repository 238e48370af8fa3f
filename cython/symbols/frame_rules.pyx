"""A module's call frame information, which libdw decodes, cached by address."""

cimport cython
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from uncore_plugin._native.elfutils cimport Libdw, begin_reading, finish_reading, libdw

cdef enum:
    MOST_OPERATIONS = 256

cdef Libdw *dw


cdef bint decode(void *frame, Rule *rule) noexcept:
    cdef Operation simple[3]
    cdef Operation *operations
    cdef size_t count, used = 0
    cdef uint8_t is_signal_frame = 0
    cdef int number
    rule.return_register = dw.frame_info(frame, NULL, NULL, &is_signal_frame)
    rule.is_signal_frame = is_signal_frame
    if not 0 <= rule.return_register < REGISTERS:
        return False
    for number in range(REGISTERS + 1):
        if number == FRAME_ADDRESS:
            if dw.frame_cfa(frame, &operations, &count):
                return False
        elif dw.frame_register(frame, number, simple, &operations, &count):
            return False
        elif count:
            rule.saved[rule.saved_count] = number
            rule.saved_count += 1
        elif number == rule.return_register:
            rule.return_is_undefined = operations != NULL
        if count > MOST_OPERATIONS - used:
            return False
        if count:
            memcpy(rule.operations + used, operations, count * sizeof(Operation))
        used += count
        rule.starts[number + 1] = used
    return True


@cython.final
cdef class FrameRules:
    """Reads all that it needs from `descriptor` at once."""

    def __cinit__(self, int descriptor, bint has_debug_frame):
        global dw
        dw = libdw()
        self.elf = begin_reading(descriptor)
        if not self.elf:
            return
        self.eh_frame = dw.getcfi_elf(self.elf)
        if has_debug_frame:
            self.dwarf = dw.begin_elf(self.elf, 0, NULL)
            self.debug_frame = dw.getcfi(self.dwarf)
        finish_reading(self.elf)

    def __dealloc__(self):
        for slot in range(CACHED):
            free(self.cache[slot])
        if self.eh_frame:
            dw.cfi_end(self.eh_frame)
        if self.dwarf:
            dw.end(self.dwarf)
        if self.elf:
            dw.elf_end(self.elf)

    cdef Rule *at(self, uint64_t address) except NULL:
        """Valid until the next call."""
        cdef Rule **slot = &self.cache[(address * 0x9E3779B97F4A7C15ULL) >> (64 - CACHE_BITS)]
        if slot[0] and slot[0].address == address:
            return slot[0]
        cdef Operation operations[MOST_OPERATIONS]
        cdef Rule rule
        cdef void *frame = NULL
        memset(&rule, 0, sizeof(rule))
        rule.address, rule.operations = address, operations
        if (dw.cfi_addrframe(self.eh_frame, address, &frame) == 0
                or dw.cfi_addrframe(self.debug_frame, address, &frame) == 0):
            rule.exists = True
            if not decode(frame, &rule):
                rule.return_is_undefined = True
            free(frame)
        cdef size_t size = rule.starts[REGISTERS + 1] * sizeof(Operation)
        cdef Rule *kept = <Rule *>malloc(sizeof(Rule) + size)
        if not kept:
            raise MemoryError
        kept[0] = rule
        kept.operations = <Operation *>memcpy(kept + 1, operations, size)
        free(slot[0])
        slot[0] = kept
        return kept
