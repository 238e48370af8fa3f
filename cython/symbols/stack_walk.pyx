"""Follows a sample's stack outwards, by call frame information or else by the frame pointer."""

cimport cython
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from uncore_plugin._native.expressions cimport (
    FAILED, LOCATION, Outcome, Registers, Stack, evaluate, read_register, read_word,
)
from uncore_plugin._native.frame_rules cimport FRAME_ADDRESS, REGISTERS, FrameRules, Rule

cdef enum:
    MOST_FRAMES = 1024


@cython.final
@cython.internal
cdef class Mapping:
    cdef uint64_t start, end
    cdef uint64_t bias  # what the loader added to the linker's addresses
    cdef FrameRules rules

    def __cinit__(self, uint64_t start, uint64_t end, uint64_t bias, FrameRules rules):
        self.start, self.end, self.bias, self.rules = start, end, bias, rules


cdef inline uint64_t bit(int number) noexcept:
    return <uint64_t>1 << number


cdef inline void put(Registers *registers, int number, uint64_t value) noexcept:
    registers.values[number] = value
    registers.known |= bit(number)


cdef inline Outcome apply(const Rule *rule, int number, const Registers *registers, const Stack *stack,
                          uint64_t *result) noexcept:
    return evaluate(rule.operations + rule.starts[number], rule.operations + rule.starts[number + 1], registers, stack,
                    result)


@cython.final
cdef class StackWalker:
    cdef object architecture
    cdef list mappings  # in order, and none overlap
    cdef uint8_t sampled[REGISTERS]
    cdef int sampled_count, program_counter, stack_pointer, frame_pointer
    cdef uint64_t preserved, address_mask, vector_granules
    cdef bint calls_push

    def __cinit__(self, architecture):
        self.architecture, self.mappings = architecture, []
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

    def map(self, uint64_t start, uint64_t end, uint64_t bias, FrameRules rules):
        cdef Mapping old
        cdef list before = [], after = []
        if start >= end:
            return
        for old in self.mappings:
            if old.start < start:
                before.append(old if old.end <= start else Mapping(old.start, start, old.bias, old.rules))
            if old.end > end:
                after.append(old if old.start >= end else Mapping(end, old.end, old.bias, old.rules))
        self.mappings = [*before, Mapping(start, end, bias, rules), *after]

    def copy(self):
        cdef StackWalker other = StackWalker(self.architecture)
        other.mappings = self.mappings  # never changed in place
        return other

    def walk(self, bytes registers not None, bytes stack not None):
        cdef uint64_t addresses[MOST_FRAMES]
        cdef Registers frame
        cdef Stack memory
        cdef int index
        if len(registers) != 8 * self.sampled_count:
            return b""
        frame.known, frame.vector_granules = 0, self.vector_granules
        for index in range(self.sampled_count):
            memcpy(&frame.values[self.sampled[index]], <const char *>registers + 8 * index, 8)
            frame.known |= bit(self.sampled[index])
        memory.data, memory.start, memory.size = stack, frame.values[self.stack_pointer], len(stack)
        return (<char *>addresses)[:8 * self.follow(&frame, &memory, addresses)]

    def caller_from_register(self, uint64_t address, uint64_t link_register):
        """The return address, if the code at `address` still has that in the link register. Otherwise 0."""
        cdef Mapping mapping = self.mapping_at(address)
        if mapping is None or mapping.rules is None:
            return 0
        cdef Rule *rule = mapping.rules.at(address - mapping.bias)
        if rule == NULL or not rule.exists or rule.return_is_undefined:
            return 0
        is_saved = rule.starts[rule.return_register] != rule.starts[rule.return_register + 1]
        return 0 if is_saved else link_register & self.address_mask

    cdef int follow(self, Registers *frame, const Stack *stack, uint64_t *addresses) except -1:
        cdef int count = 1
        cdef uint64_t address = frame.values[self.program_counter]  # within the frame's current instruction
        cdef Mapping mapping = self.mapping_at(address)
        cdef Rule *rule
        addresses[0] = address
        while count < MOST_FRAMES:
            rule = NULL
            if mapping is not None and mapping.rules is not None:
                rule = mapping.rules.at(address - mapping.bias)
            if rule != NULL and rule.return_is_undefined:
                break
            if rule != NULL and rule.exists and frame.known & bit(self.stack_pointer):
                if not self.step_by_rule(frame, stack, rule):
                    break
            elif not self.step_by_frame_pointer(frame, stack):
                break
            frame.values[self.program_counter] &= self.address_mask
            address = frame.values[self.program_counter] - (0 if rule != NULL and rule.is_signal_frame else 1)
            mapping = self.mapping_at(address)
            if mapping is None:
                break
            addresses[count] = address + 1
            count += 1
        return count

    cdef bint step_by_rule(self, Registers *frame, const Stack *stack, const Rule *rule) noexcept:
        cdef uint64_t value, stack_pointer = frame.values[self.stack_pointer]
        cdef int index, number
        cdef Outcome outcome
        if apply(rule, FRAME_ADDRESS, frame, stack, &value) == FAILED:
            return False
        cdef Registers caller = frame[0]
        put(frame, FRAME_ADDRESS, value)
        caller.known &= self.preserved | (0 if self.calls_push else bit(rule.return_register))
        put(&caller, self.stack_pointer, value)
        for index in range(rule.saved_count):
            number = rule.saved[index]
            outcome = apply(rule, number, frame, stack, &value)
            if outcome == LOCATION and value < stack.start and self.preserved & bit(number):
                continue  # an epilogue has popped it, which compilers do not note
            if outcome == FAILED or outcome == LOCATION and not read_word(stack, value, &value):
                caller.known &= ~bit(number)
            else:
                put(&caller, number, value)
        if not read_register(&caller, rule.return_register, 0, &value):
            return False
        if not rule.is_signal_frame:
            if caller.values[self.stack_pointer] < stack_pointer:
                return False
            if caller.values[self.stack_pointer] == stack_pointer and value == frame.values[self.program_counter]:
                return False
            caller.known &= ~bit(rule.return_register)
        put(&caller, self.program_counter, value)
        frame[0] = caller
        return True

    cdef bint step_by_frame_pointer(self, Registers *frame, const Stack *stack) noexcept:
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

    cdef Mapping mapping_at(self, uint64_t address):
        cdef Py_ssize_t middle, low = 0, high = len(self.mappings)
        while low < high:
            middle = (low + high) // 2
            if address < (<Mapping>self.mappings[middle]).start:
                high = middle
            elif address >= (<Mapping>self.mappings[middle]).end:
                low = middle + 1
            else:
                return <Mapping>self.mappings[middle]
        return None
