"""The DWARF expressions that call frame information uses, evaluated on a sample."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from uncore_plugin._native.elfutils cimport Operation
from uncore_plugin._native.frame_rules cimport FRAME_ADDRESS, REGISTERS

cdef enum:
    VG = 46

ctypedef struct Registers:
    uint64_t values[REGISTERS + 1]  # and the frame address
    uint64_t known  # a bit for each
    uint64_t vector_granules  # AArch64's VG, which is the same in every frame. 0 without SVE

ctypedef struct Stack:
    const char *data
    uint64_t start
    uint64_t size

cdef enum Outcome:
    FAILED
    LOCATION
    VALUE

cdef enum:
    MOST_OPERANDS = 16
    OP_DEREF = 0x06
    OP_CONST1U = 0x08
    OP_CONSTS = 0x11
    OP_DUP = 0x12
    OP_DROP = 0x13
    OP_AND = 0x1A
    OP_MINUS = 0x1C
    OP_MUL = 0x1E
    OP_OR = 0x21
    OP_PLUS = 0x22
    OP_PLUS_UCONST = 0x23
    OP_SHL = 0x24
    OP_SHR = 0x25
    OP_GE = 0x2A
    OP_LT = 0x2D
    OP_LIT0 = 0x30
    OP_LIT31 = 0x4F
    OP_BREG0 = 0x70
    OP_BREG31 = 0x8F
    OP_REGX = 0x90
    OP_BREGX = 0x92
    OP_CALL_FRAME_CFA = 0x9C
    OP_STACK_VALUE = 0x9F


cdef inline bint read_word(const Stack *stack, uint64_t address, uint64_t *word) noexcept nogil:
    """The only access to the stack."""
    if stack.size < 8 or address - stack.start > stack.size - 8:
        return False
    memcpy(word, stack.data + (address - stack.start), 8)
    return True


cdef inline bint read_register(const Registers *registers, uint64_t number, uint64_t offset, uint64_t *sum) noexcept nogil:
    if number == VG and registers.vector_granules:
        sum[0] = registers.vector_granules + offset
        return True
    if number > FRAME_ADDRESS or not registers.known >> number & 1:
        return False
    sum[0] = registers.values[number] + offset
    return True


cdef inline bint combine(int code, uint64_t *left, uint64_t right) noexcept nogil:
    if code == OP_AND:
        left[0] &= right
    elif code == OP_OR:
        left[0] |= right
    elif code == OP_PLUS:
        left[0] += right
    elif code == OP_MINUS:
        left[0] -= right
    elif code == OP_MUL:
        left[0] *= right
    elif code == OP_SHL:
        left[0] = left[0] << right if right < 64 else 0
    elif code == OP_SHR:
        left[0] = left[0] >> right if right < 64 else 0
    elif code == OP_GE:
        left[0] = <int64_t>left[0] >= <int64_t>right
    elif code == OP_LT:
        left[0] = <int64_t>left[0] < <int64_t>right
    else:
        return False
    return True


cdef inline Outcome evaluate(const Operation *operation, const Operation *end, const Registers *registers,
                             const Stack *stack, uint64_t *result) noexcept nogil:
    cdef uint64_t operands[MOST_OPERANDS + 1]
    cdef int code, top = 0  # the first is not used
    cdef bint done
    cdef Outcome outcome = LOCATION
    while operation < end:
        code, done = operation.code, True
        if top == MOST_OPERANDS:
            return FAILED
        if code == OP_CALL_FRAME_CFA:
            top += 1
            done = read_register(registers, FRAME_ADDRESS, 0, &operands[top])
        elif code == OP_BREGX:
            top += 1
            done = read_register(registers, operation.first, operation.second, &operands[top])
        elif OP_BREG0 <= code <= OP_BREG31:
            top += 1
            done = read_register(registers, code - OP_BREG0, operation.first, &operands[top])
        elif code == OP_REGX:
            top, outcome = top + 1, VALUE
            done = read_register(registers, operation.first, 0, &operands[top])
        elif OP_LIT0 <= code <= OP_LIT31:
            top += 1
            operands[top] = code - OP_LIT0
        elif OP_CONST1U <= code <= OP_CONSTS:
            top += 1
            operands[top] = operation.first
        elif top == 0:
            return FAILED
        elif code == OP_PLUS_UCONST:
            operands[top] += operation.first
        elif code == OP_STACK_VALUE:
            outcome = VALUE
        elif code == OP_DEREF:
            done = read_word(stack, operands[top], &operands[top])
        elif code == OP_DUP:
            top += 1
            operands[top] = operands[top - 1]
        elif code == OP_DROP:
            top -= 1
        else:
            top -= 1
            done = top > 0 and combine(code, &operands[top], operands[top + 1])
        if not done:
            return FAILED
        operation += 1
    if top == 0:
        return FAILED
    result[0] = operands[top]
    return outcome
