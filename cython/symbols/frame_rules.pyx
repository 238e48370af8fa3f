"""A module's call frame information, which libdw decodes."""

cimport cython
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from uncore_plugin._native.elfutils cimport Libdw, begin_reading, finish_reading, libdw
from uncore_plugin._native.mutex cimport pthread_mutex_init, pthread_mutex_lock, pthread_mutex_unlock

cdef enum:
    MOST_OPERATIONS = 256
    OP_PLUS_UCONST = 0x23
    OP_BREGX = 0x92
    OP_CALL_FRAME_CFA = 0x9C
    OP_STACK_VALUE = 0x9F

cdef Libdw *dw
cdef uint64_t tables_made = 0


cdef bint simplify(const Operation *operations, size_t count, Formula *formula) noexcept nogil:
    """Whether the expression is a register, or the frame address, plus an offset. If so, fill in the formula."""
    cdef size_t used = 1
    if operations[0].code == OP_CALL_FRAME_CFA:
        formula.base, formula.offset = FRAME_ADDRESS, 0
    elif operations[0].code == OP_BREGX and operations[0].first < REGISTERS:
        formula.base, formula.offset = operations[0].first, operations[0].second
    else:
        return False
    if used < count and operations[used].code == OP_PLUS_UCONST:
        formula.offset += operations[used].first
        used += 1
    formula.is_value = used < count and operations[used].code == OP_STACK_VALUE
    return used + formula.is_value == count


cdef bint add_formula(Rule *rule, int target, const Operation *operations, size_t count, size_t *used) noexcept nogil:
    """`used` counts the rule's operations."""
    cdef Formula *formula = &rule.formulas[rule.count]
    formula.target, formula.first_operation, formula.operations = target, used[0], 0
    if not simplify(operations, count, formula):
        if count > MOST_OPERATIONS - used[0]:
            return False
        memcpy(rule.operations + used[0], operations, count * sizeof(Operation))
        formula.operations = count
        used[0] += count
    rule.count += 1
    return True


cdef bint decode(void *frame, Rule *rule, size_t *used) noexcept nogil:
    cdef Operation simple[3]
    cdef Operation *operations
    cdef size_t count
    cdef uint8_t is_signal_frame = 0
    cdef int number
    rule.return_register = dw.frame_info(frame, NULL, NULL, &is_signal_frame)
    rule.is_signal_frame = is_signal_frame
    if not 0 <= rule.return_register < REGISTERS or dw.frame_cfa(frame, &operations, &count) or not count:
        return False
    if not add_formula(rule, FRAME_ADDRESS, operations, count, used):
        return False
    for number in range(REGISTERS):
        if dw.frame_register(frame, number, simple, &operations, &count):
            return False
        if count and not add_formula(rule, number, operations, count, used):
            return False
        if number == rule.return_register:
            rule.return_is_saved = count > 0
            rule.return_is_undefined = count == 0 and operations != NULL
    return True


cdef Rule *decode_rule(RuleTable *table, uint64_t address) noexcept nogil:
    """The rule in one piece of memory, for `free`. NULL if there is no memory. Any thread may call it."""
    cdef Operation operations[MOST_OPERATIONS]
    cdef Formula formulas[REGISTERS + 1]
    cdef Rule rule
    cdef size_t used = 0
    cdef void *frame = NULL
    memset(&rule, 0, sizeof(rule))
    rule.table, rule.address, rule.formulas, rule.operations = table.serial, address, formulas, operations
    pthread_mutex_lock(&table.lock)
    if (dw.cfi_addrframe(table.eh_frame, address, &frame) == 0
            or dw.cfi_addrframe(table.debug_frame, address, &frame) == 0):
        rule.exists = True
        if not decode(frame, &rule, &used):
            rule.return_is_undefined = True
        free(frame)
    pthread_mutex_unlock(&table.lock)
    cdef Rule *kept = <Rule *>malloc(sizeof(Rule) + rule.count * sizeof(Formula) + used * sizeof(Operation))
    if kept:
        kept[0] = rule
        kept.formulas = <Formula *>memcpy(kept + 1, formulas, rule.count * sizeof(Formula))
        kept.operations = <Operation *>memcpy(kept.formulas + rule.count, operations, used * sizeof(Operation))
    return kept


@cython.final
cdef class FrameRules:
    """Reads all that it needs from `descriptor` at once."""

    def __cinit__(self, int descriptor, bint has_debug_frame, bint is_python):
        global dw, tables_made
        dw = libdw()
        tables_made += 1
        self.table.serial, self.table.is_python = tables_made, is_python
        pthread_mutex_init(&self.table.lock, NULL)
        self.elf = begin_reading(descriptor)
        if not self.elf:
            return
        self.table.eh_frame = dw.getcfi_elf(self.elf)
        if has_debug_frame:
            self.dwarf = dw.begin_elf(self.elf, 0, NULL)
            self.table.debug_frame = dw.getcfi(self.dwarf)
        finish_reading(self.elf)

    def __dealloc__(self):
        if self.table.eh_frame:
            dw.cfi_end(self.table.eh_frame)
        if self.dwarf:
            dw.end(self.dwarf)
        if self.elf:
            dw.elf_end(self.elf)
