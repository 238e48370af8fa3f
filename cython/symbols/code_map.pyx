"""Which code a process has at which address, in a form that can be read without the GIL."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove

from uncore_plugin._native.byte_buffer cimport append, extend
from uncore_plugin._native.frame_rules cimport FrameRules


@cython.final
cdef class CodeMap:
    def __cinit__(self):
        self.rules = []

    def __dealloc__(self):
        free(self.mappings.data)

    cdef CodeView view(self) noexcept:
        return CodeView(<const Code *>self.mappings.data, self.mappings.used // sizeof(Code))

    def add(self, uint64_t start, uint64_t end, uint64_t offset, int32_t module, uint64_t linked=0,
            FrameRules rules=None):
        cdef Code pieces[3]
        cdef CodeView old = self.view()
        cdef Py_ssize_t count = 0, first = first_after(old, start), last = first
        if start >= end:
            return
        while last < old.count and old.code[last].start < end:
            last += 1
        if first < last and old.code[first].start < start:
            pieces[0] = old.code[first]
            pieces[0].end, count = start, 1
        pieces[count] = Code(start, end, 0 if module == GENERATED else offset - start, linked - start, module, NULL)
        if rules is not None:
            pieces[count].rules = &rules.table
            self.rules += [] if rules in self.rules else [rules]
        count += 1
        if first < last and old.code[last - 1].end > end:
            pieces[count] = old.code[last - 1]
            pieces[count].start = end
            count += 1
        if not extend(&self.mappings, count * sizeof(Code)):
            raise MemoryError
        cdef Code *code = <Code *>self.mappings.data
        memmove(code + first + count, code + last, (old.count - last) * sizeof(Code))
        memcpy(code + first, pieces, count * sizeof(Code))
        self.mappings.used -= (last - first) * sizeof(Code)

    def overlaps(self, uint64_t start, uint64_t end):
        cdef CodeView view = self.view()
        cdef Py_ssize_t first = first_after(view, start)
        return first < view.count and view.code[first].start < end

    def at(self, uint64_t address):
        cdef const Code *code = code_at(self.view(), address, NULL)
        if not code:
            return <int>UNMAPPED, address
        return code.module, address + code.to_offset

    def copy(self):
        cdef CodeMap other = CodeMap()
        other.rules = list(self.rules)
        if self.mappings.used:
            append(&other.mappings, self.mappings.data, self.mappings.used)
        if other.mappings.is_out_of_memory:
            raise MemoryError
        return other
