"""Follows a sample's stack outwards, by call frame information or else by the frame pointer."""

cimport cython
from libc.stdlib cimport free

from uncore_plugin._native.code_map cimport GENERATED, CodeMap, code_at
from uncore_plugin._native.expressions cimport FAILED, LOCATION, VALUE, Outcome, evaluate, read_register, read_word
from uncore_plugin._native.frame_rules cimport FRAME_ADDRESS, Formula, RuleTable, decode_rule


cdef inline uint64_t bit(int number) noexcept nogil:
    return <uint64_t>1 << number


cdef inline void put(Registers *registers, int number, uint64_t value) noexcept nogil:
    registers.values[number] = value
    registers.known |= bit(number)


cdef inline Outcome apply(const Rule *rule, const Formula *formula, const Registers *registers, const Stack *stack,
                          uint64_t *result) noexcept nogil:
    if formula.operations:
        return evaluate(rule.operations + formula.first_operation,
                        rule.operations + formula.first_operation + formula.operations, registers, stack, result)
    if not registers.known & bit(formula.base):
        return FAILED
    result[0] = registers.values[formula.base] + formula.offset
    return VALUE if formula.is_value else LOCATION


cdef inline bint is_trampoline(const Step *step, const Step *callee) noexcept nogil:
    """Generated code that has called the Python interpreter."""
    cdef bint calls_python = callee.code != NULL and callee.code.rules != NULL and callee.code.rules.is_python
    return calls_python and step.code.module == GENERATED


@cython.final
cdef class StackWalker:
    """It keeps the rules that it has used, so each thread needs its own."""

    def __cinit__(self, architecture):
        self.sampled_count = len(architecture.sampled)
        for index, number in enumerate(architecture.sampled):
            self.sampled[index] = number
        for number in architecture.preserved:
            self.preserved |= bit(number)
        self.program_counter = architecture.program_counter
        self.stack_pointer = architecture.stack_pointer
        self.frame_pointer = architecture.frame_pointer
        self.address_mask = (1 << architecture.address_bits) - 1
        self.calls_push = architecture.calls_push
        self.vector_granules = architecture.vector_granules

    def __dealloc__(self):
        cdef int slot
        for slot in range(1 << CACHE_BITS):
            free(self.cache[slot])

    def walk(self, CodeMap code not None, bytes registers not None, bytes stack not None):
        cdef Step steps[MOST_FRAMES]
        if len(registers) != 8 * self.sampled_count:
            return []
        cdef int count = self.unwind(code.view(), <const uint64_t *><const char *>registers, stack, len(stack), steps)
        return [steps[depth].address + (depth > 0) for depth in range(count)]

    cdef const Rule *rule_at(self, const Code *code, uint64_t address) noexcept nogil:
        """NULL where the code has no table. Valid until the next call."""
        if not code or not code.rules:
            return NULL
        cdef uint64_t table = code.rules.serial, linked = address + code.to_linked
        cdef Rule **slot = &self.cache[((linked ^ table << 40) * 0x9E3779B97F4A7C15ULL) >> (64 - CACHE_BITS)]
        if not slot[0] or slot[0].address != linked or slot[0].table != table:
            free(slot[0])
            slot[0] = decode_rule(<RuleTable *>code.rules, linked)
        return slot[0]

    cdef uint64_t caller_from_register(self, const Code *code, uint64_t address, uint64_t link_register) noexcept nogil:
        """The return address, if the code at `address` still has that in the link register. Otherwise 0.

        A leaf function makes no frame record, so frame pointers skip its caller.
        """
        cdef const Rule *rule = self.rule_at(code, address)
        if not rule or not rule.exists or rule.return_is_undefined or rule.return_is_saved:
            return 0
        return link_register & self.address_mask

    cdef int unwind(self, CodeView view, const uint64_t *registers, const char *data, uint64_t size,
                    Step *steps) noexcept nogil:
        """Fill in `steps`, the innermost first, and return their number. A stack ends outside all code."""
        cdef Registers frame
        cdef const Rule *rule
        cdef int index, count = 1
        frame.known, frame.vector_granules = 0, self.vector_granules
        for index in range(self.sampled_count):
            put(&frame, self.sampled[index], registers[index])
        cdef Stack stack = Stack(data, frame.values[self.stack_pointer], size)
        cdef uint64_t address = frame.values[self.program_counter]
        cdef const Code *code = code_at(view, address, NULL)
        steps[0] = Step(address, code)
        self.lowest = self.highest = stack.start
        while count < MOST_FRAMES:
            rule = self.rule_at(code, address)
            if rule != NULL and rule.return_is_undefined:
                break
            if rule != NULL and rule.exists and frame.known & bit(self.stack_pointer):
                if not self.step_by_rule(&frame, &stack, rule):
                    break
            elif count > 1 and self.calls_push and is_trampoline(&steps[count - 1], &steps[count - 2]):
                if not (self.step_over_trampoline(&frame, &stack, view) or self.step_by_frame_pointer(&frame, &stack)):
                    break
            elif not self.step_by_frame_pointer(&frame, &stack):
                break
            frame.values[self.program_counter] &= self.address_mask
            # A return address is that of the instruction after the call, which may be in another line or function.
            address = frame.values[self.program_counter] - (0 if rule != NULL and rule.is_signal_frame else 1)
            code = code_at(view, address, code)
            if not code:
                break
            steps[count] = Step(address, code)
            count += 1
        return count

    cdef bint step_by_rule(self, Registers *frame, const Stack *stack, const Rule *rule) noexcept nogil:
        """Turn `frame` into its caller's. If that fails, `frame` is of no further use."""
        cdef uint64_t values[REGISTERS + 1]
        cdef uint64_t found = 0, unknown = 0
        cdef uint64_t stack_pointer = frame.values[self.stack_pointer], address = frame.values[self.program_counter]
        cdef int index, number
        cdef Outcome outcome
        if apply(rule, rule.formulas, frame, stack, &values[0]) == FAILED:
            return False
        put(frame, FRAME_ADDRESS, values[0])
        if not rule.is_signal_frame and self.highest == stack_pointer < values[0]:
            self.highest = values[0]
        for index in range(1, rule.count):  # all formulas are about the callee's registers
            number = rule.formulas[index].target
            outcome = apply(rule, rule.formulas + index, frame, stack, &values[index])
            if outcome == LOCATION and values[index] < stack.start and self.preserved & bit(number):
                continue  # an epilogue has popped it, which compilers do not note
            if outcome == FAILED or outcome == LOCATION and not read_word(stack, values[index], &values[index]):
                unknown |= bit(number)
            else:
                found |= bit(index)
        frame.known &= self.preserved | (0 if self.calls_push else bit(rule.return_register))
        put(frame, self.stack_pointer, values[0])
        frame.known &= ~unknown
        for index in range(1, rule.count):
            if found & bit(index):
                put(frame, rule.formulas[index].target, values[index])
        if not read_register(frame, rule.return_register, 0, &values[0]):
            return False
        if not rule.is_signal_frame:
            if frame.values[self.stack_pointer] < stack_pointer:
                return False
            if frame.values[self.stack_pointer] == stack_pointer and values[0] == address:
                return False
            frame.known &= ~bit(rule.return_register)
        put(frame, self.program_counter, values[0])
        return True

    cdef bint step_over_trampoline(self, Registers *frame, const Stack *stack, CodeView view) noexcept nogil:
        """It has no unwind table, and takes one word of the stack. Some versions save the frame pointer in that."""
        cdef uint64_t saved, return_address, top = frame.values[self.stack_pointer]
        if not (read_word(stack, top, &saved) and read_word(stack, top + 8, &return_address)):
            return False
        if not code_at(view, return_address, NULL):
            return False
        if frame.values[self.frame_pointer] == top:
            frame.values[self.frame_pointer] = saved
        put(frame, self.stack_pointer, top + 16)
        put(frame, self.program_counter, return_address)
        return True

    cdef bint step_by_frame_pointer(self, Registers *frame, const Stack *stack) noexcept nogil:
        cdef uint64_t record, outer_record, return_address
        if not read_register(frame, self.frame_pointer, 0, &record):
            return False
        if record & 7 or record < frame.values[self.stack_pointer]:
            return False
        if not (read_word(stack, record, &outer_record) and read_word(stack, record + 8, &return_address)):
            return False
        frame.known = bit(self.stack_pointer) if self.calls_push else 0  # otherwise it is only a lower bound
        frame.values[self.stack_pointer] = record + 16
        put(frame, self.frame_pointer, outer_record)
        put(frame, self.program_counter, return_address)
        return True
