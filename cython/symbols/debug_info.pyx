"""Source lines and inlined functions from DWARF.

libdw's own search for an address's scopes walks the whole unit each time, so units and functions are indexed here.
"""

cimport cython
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t, uint64_t

from uncore_plugin._native.elfutils cimport Attribute, Die, Libdw, begin_reading, finish_reading, libdw

from bisect import bisect_right
from operator import itemgetter
from posixpath import join, normpath

from uncore_plugin._errors import UncoreError

cdef enum:
    DEEPEST = 200  # a damaged file must not exhaust our stack
    UNIT_SKELETON = 4

    TAG_CLASS = 0x02
    TAG_BLOCK = 0x0B
    TAG_STRUCTURE = 0x13
    TAG_UNION = 0x17
    TAG_INLINED = 0x1D
    TAG_MODULE = 0x1E
    TAG_FUNCTION = 0x2E
    TAG_NAMESPACE = 0x39

    AT_NAME = 0x03
    AT_FOLDER = 0x1B
    AT_ORIGIN = 0x31
    AT_SPECIFICATION = 0x47
    AT_CALL_FILE = 0x58
    AT_CALL_LINE = 0x59
    AT_IS_MAIN = 0x6A
    AT_LINKAGE_NAME = 0x6E
    AT_OLD_LINKAGE_NAME = 0x2007

FORTRAN = frozenset((0x07, 0x08, 0x0E, 0x22, 0x23, 0x2D))
START = itemgetter(0)

cdef Libdw *dw


@cython.final
@cython.internal
cdef class Function:
    cdef Die die
    cdef list inlined  # start, end and Function; made on first use


@cython.final
@cython.internal
cdef class Unit:
    cdef Die die  # has the ranges and the lines
    cdef Die contents  # the same, unless the DWARF is split
    cdef list functions  # start, end and Function; made on first use


cdef int add_ranges(list index, Die *die, object owner) except -1:
    cdef uint64_t base, start, end
    cdef ptrdiff_t at = dw.ranges(die, 0, &base, &start, &end)
    while at > 0:
        if 1 < start < end:  # linkers put 0 or 1 for code that they dropped
            index.append((start, end, owner))
        at = dw.ranges(die, at, &base, &start, &end)
    return 0


cdef object owner_of(list index, uint64_t address):
    cdef Py_ssize_t at = bisect_right(index, address, key=START)
    return index[at - 1][2] if at and address < index[at - 1][1] else None


cdef int add_functions(list index, Die *parent, int wanted, int depth) except -1:
    """Either all functions below `parent`, or those that are inlined directly in it."""
    cdef Die die
    cdef Function function
    cdef int tag, ended = depth > DEEPEST or dw.child(parent, &die)
    while not ended:
        tag = dw.tag(&die)
        if tag == wanted:
            function = Function.__new__(Function)
            function.die = die
            add_ranges(index, &die, function)
        if tag == TAG_BLOCK or wanted == TAG_FUNCTION and (tag == TAG_FUNCTION or qualifies(tag)):
            add_functions(index, &die, wanted, depth + 1)
        ended = dw.siblingof(&die, &die)
    return 0


cdef list index_of(Die *parent, int tag):
    cdef list index = []
    add_functions(index, parent, tag, 0)
    index.sort(key=START)
    return index


cdef bint qualifies(int tag) noexcept:
    return tag in (TAG_NAMESPACE, TAG_CLASS, TAG_STRUCTURE, TAG_UNION, TAG_MODULE)


cdef bytes string_of(Die *die, unsigned code):
    cdef Attribute attribute
    cdef const char *string = dw.formstring(dw.attr_integrate(die, code, &attribute))
    return <bytes>string if string else b""


cdef bint read_number(Die *die, unsigned code, uint64_t *number) noexcept:
    cdef Attribute attribute
    return dw.formudata(dw.attr(die, code, &attribute), number) == 0


cdef Die declaration_of(Die die) noexcept:
    cdef Attribute attribute
    cdef Die target
    for _ in range(16):
        if not (dw.attr(&die, AT_ORIGIN, &attribute) or dw.attr(&die, AT_SPECIFICATION, &attribute)):
            break
        if not dw.formref_die(&attribute, &target):
            break
        die = target
    return die


cdef bytes qualified_name(Die *declaration, int depth=0):
    """Entries are stored parent first, so the way down is through the last child that is not past the goal."""
    cdef Die scope, following, function
    cdef list parts = []
    cdef bytes name = string_of(declaration, AT_NAME)
    if not name or not dw.diecu(declaration, &scope, NULL, NULL):
        return name
    function.position = NULL
    while dw.child(&scope, &following) == 0:
        scope = following
        while dw.siblingof(&scope, &following) == 0 and following.position <= declaration.position:
            scope = following
        if scope.position >= declaration.position:
            break
        if dw.tag(&scope) == TAG_FUNCTION:
            function = declaration_of(scope)
        elif qualifies(dw.tag(&scope)):
            if function.position and depth < 3:  # a lambda or a local class
                parts, function.position = [qualified_name(&function, depth + 1)], NULL
            unnamed = b"(anonymous namespace)" if dw.tag(&scope) == TAG_NAMESPACE else b"{unnamed}"
            parts.append(string_of(&scope, AT_NAME) or unnamed)
    return b"::".join([*parts, name])


cdef bytes full_path(Unit unit, const char *file):
    if not file:
        return b""
    cdef bytes path = file, folder = string_of(&unit.die, AT_FOLDER)
    return normpath(path if path.startswith(folder + b"/") else join(folder, path))


cdef tuple line_at(Unit unit, uint64_t address):
    cdef int number
    cdef void *line = dw.getsrc_die(&unit.die, address)
    if not line or dw.lineno(line, &number):
        return b"", 0
    return full_path(unit, dw.linesrc(line, NULL, NULL)), max(number, 0)


cdef tuple line_of_call(Unit unit, Die *inlined):
    cdef uint64_t file, line
    cdef void *files
    cdef size_t count
    if not read_number(inlined, AT_CALL_FILE, &file) or dw.getsrcfiles(&unit.contents, &files, &count):
        return b"", 0
    if not read_number(inlined, AT_CALL_LINE, &line) or line >> 31:
        line = 0
    return full_path(unit, dw.filesrc(files, file, NULL, NULL)), line


@cython.final
cdef class DebugInfo:
    """Reads all that it needs from `descriptor` at once."""

    cdef void *elf
    cdef void *dwarf
    cdef list units  # start, end and Unit
    cdef dict names  # by the position of their declaration

    def __cinit__(self, int descriptor):
        global dw
        dw = libdw()
        self.units, self.names = [], {}
        self.elf = begin_reading(descriptor)
        if self.elf:
            self.dwarf = dw.begin_elf(self.elf, 0, NULL)
            finish_reading(self.elf)
        if not self.dwarf:
            raise UncoreError(f"libdw cannot read its debug information ({dw.errmsg(-1).decode('utf-8', 'replace')}).")
        self.index_units()

    def __dealloc__(self):
        if self.dwarf:
            dw.end(self.dwarf)
        if self.elf:
            dw.elf_end(self.elf)

    cdef int index_units(self) except -1:
        cdef void *cursor = NULL
        cdef uint8_t kind
        cdef Unit unit = Unit.__new__(Unit)
        while dw.get_units(self.dwarf, cursor, &cursor, NULL, &kind, &unit.die, &unit.contents) == 0:
            if kind != UNIT_SKELETON or not unit.contents.position:
                unit.contents = unit.die
            if unit.die.position:
                add_ranges(self.units, &unit.die, unit)
            unit = Unit.__new__(Unit)
        self.units.sort(key=START)
        return 0

    def places(self, uint64_t address):
        """The symbol, file and line of the function and of what is inlined in it, and whether it is in Fortran."""
        cdef Unit unit = owner_of(self.units, address)
        cdef Function function, inner
        cdef list places = []
        if unit is None:
            return places, False
        if unit.functions is None:
            unit.functions = index_of(&unit.contents, TAG_FUNCTION)
        function = owner_of(unit.functions, address)
        if function is None:
            places.append((b"", *line_at(unit, address)))
        while function is not None:
            if function.inlined is None:
                function.inlined = index_of(&function.die, TAG_INLINED)
            inner = owner_of(function.inlined, address)
            line = line_at(unit, address) if inner is None else line_of_call(unit, &inner.die)
            places.append((self.name_of(&function.die), *line))
            function = inner
        return places, dw.srclang(&unit.contents) in FORTRAN

    cdef bytes name_of(self, Die *function):
        cdef Attribute attribute
        cdef Die unit, declaration = declaration_of(function[0])
        key = <size_t>declaration.position
        if key not in self.names:
            is_fortran = dw.diecu(&declaration, &unit, NULL, NULL) != NULL and dw.srclang(&unit) in FORTRAN
            if is_fortran and dw.attr_integrate(function, AT_IS_MAIN, &attribute) != NULL:
                self.names[key] = b"MAIN__"
            else:
                linked = string_of(function, AT_LINKAGE_NAME) or string_of(function, AT_OLD_LINKAGE_NAME)
                is_mangled = linked and (is_fortran or linked.startswith((b"_Z", b"_R")))
                self.names[key] = linked if is_mangled else qualified_name(&declaration)
        return self.names[key]
