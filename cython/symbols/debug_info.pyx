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
    MOST_ROWS_BACK = 1000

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
    AT_DECLARED_FILE = 0x3A
    AT_DECLARED_LINE = 0x3B
    AT_IS_DECLARATION = 0x3C
    AT_SPECIFICATION = 0x47
    AT_CALL_FILE = 0x58
    AT_CALL_LINE = 0x59
    AT_IS_MAIN = 0x6A
    AT_LINKAGE_NAME = 0x6E
    AT_OLD_LINKAGE_NAME = 0x2007

FORTRAN = frozenset((0x07, 0x08, 0x0E, 0x22, 0x23, 0x2D))
CLANG_OUTLINED = b".omp_"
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
    cdef uint64_t dropped_end  # the rows of code that the linker dropped lie in the line table from 0 up to here
    cdef dict definitions  # by file, the first line and Function of all that it defines; made on first use


cdef int add_ranges(list index, Die *die, object owner) except -1:
    """Linkers put the code that they dropped at 0 or 1. Such a range has None for its owner."""
    cdef uint64_t base, start, end
    cdef ptrdiff_t at = dw.ranges(die, 0, &base, &start, &end)
    while at > 0:
        if start < end:
            index.append((start, end, owner if start > 1 else None))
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


cdef tuple definition_of(Unit unit, Die die):
    """The file and the first line of a function. Each may be left to the entry that this one refers to."""
    cdef Attribute attribute
    cdef Die home
    cdef uint64_t file, line = 0
    cdef void *files
    cdef size_t count
    dw.formudata(dw.attr_integrate(&die, AT_DECLARED_LINE, &attribute), &line)
    for _ in range(16):
        if read_number(&die, AT_DECLARED_FILE, &file):
            if not dw.diecu(&die, &home, NULL, NULL) or dw.getsrcfiles(&home, &files, &count):
                break
            return full_path(unit, dw.filesrc(files, file, NULL, NULL)), line
        if not (dw.attr(&die, AT_ORIGIN, &attribute) or dw.attr(&die, AT_SPECIFICATION, &attribute)):
            break
        if not dw.formref_die(&attribute, &die):
            break
    return b"", 0


cdef int add_definitions(Unit unit, Die *parent, int depth) except -1:
    """Without lambdas and outlined OpenMP constructs, which lie inside another function."""
    cdef Attribute attribute
    cdef Die die
    cdef Function function
    cdef int ended = depth > DEEPEST or dw.child(parent, &die)
    while not ended:
        if qualifies(dw.tag(&die)):
            add_definitions(unit, &die, depth + 1)
        elif dw.tag(&die) == TAG_FUNCTION and not dw.attr(&die, AT_IS_DECLARATION, &attribute):
            name = string_of(&die, AT_NAME)
            if name and not name.startswith(CLANG_OUTLINED) and not is_lambda(&die, name):
                function = Function.__new__(Function)
                function.die = die
                file, line = definition_of(unit, die)
                unit.definitions.setdefault(file, []).append((line, function))
        ended = dw.siblingof(&die, &die)
    return 0


cdef bint is_lambda(Die *function, bytes name) except -1:
    cdef Die declaration = declaration_of(function[0])
    return name.startswith(b"operator()") and b"{unnamed}" in qualified_name(&declaration)


cdef Function function_around(Unit unit, bytes file, uint64_t line):
    """The last that begins at or before that line."""
    if unit.definitions is None:
        unit.definitions = {}
        add_definitions(unit, &unit.contents, 0)
    return max([each for each in unit.definitions.get(file, ()) if each[0] <= line], key=START, default=(0, None))[1]


cdef tuple live_line_at(Unit unit, uint64_t address, Function function):
    """libdw merges the rows of dropped code with those of real code. Only a row in the function's own lines is taken."""
    cdef uint64_t at
    cdef size_t index, count
    cdef void *rows
    cdef void *row
    cdef int number
    file, first = definition_of(unit, function.die)
    if not file or dw.getsrclines(&unit.die, &rows, &count):
        return b"", 0
    own = function_around(unit, file, first)
    cdef size_t low = 0, high = count
    while low < high:
        index = (low + high) // 2
        dw.lineaddr(dw.onesrcline(rows, index), &at)
        low, high = (index + 1, high) if at <= address else (low, index)
    for index in reversed(range(low - min(low, <size_t>MOST_ROWS_BACK), low)):
        row = dw.onesrcline(rows, index)
        if not dw.lineno(row, &number) and number >= first and full_path(unit, dw.linesrc(row, NULL, NULL)) == file:
            if function_around(unit, file, number) is own:
                return file, number
    return b"", 0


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
    cdef readonly bint lacks_split_units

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
                self.lacks_split_units |= kind == UNIT_SKELETON
            if unit.die.position:
                add_ranges(self.units, &unit.die, unit)
            unit = Unit.__new__(Unit)
        self.units.sort(key=START)
        return 0

    def places(self, uint64_t address):
        """For the function and what is inlined in it: the symbol, file and line, and the file that defines it.

        Also whether it is in Fortran.
        """
        cdef Unit unit = owner_of(self.units, address)
        cdef Function function, inner
        cdef list places = []
        if unit is None:
            return places, False
        if unit.functions is None:
            unit.functions = index_of(&unit.contents, TAG_FUNCTION)
            unit.dropped_end = max([end for _, end, owner in unit.functions if owner is None], default=0)
        function = owner_of(unit.functions, address)
        if function is None:
            places.append((b"", *(line_at(unit, address) if address > unit.dropped_end else (b"", 0)), b""))
        while function is not None:
            if function.inlined is None:
                function.inlined = index_of(&function.die, TAG_INLINED)
            inner = owner_of(function.inlined, address)
            if inner is not None:
                line = line_of_call(unit, &inner.die)
            else:
                line = line_at(unit, address) if address > unit.dropped_end else live_line_at(unit, address, function)
            name, defined = self.name_of(&function.die), definition_of(unit, function.die)
            if name.startswith(CLANG_OUTLINED):
                name = self.name_of_construct(unit, name, defined if defined[1] else line)
            places.append((name, *line, defined[0]))
            function = inner
        return places, dw.srclang(&unit.contents) in FORTRAN

    cdef bytes name_of_construct(self, Unit unit, bytes name, tuple place):
        """Clang names what it outlines after nothing, so it gets the name of the function whose lines it is in."""
        cdef Function origin = function_around(unit, place[0], place[1])
        return name if origin is None else self.name_of(&origin.die) + b".omp_outlined"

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
