"""The one way to elfutils' libdw. It is loaded on first use, so that the build needs none of its headers."""

from posix.dlfcn cimport RTLD_NOW, dlerror, dlopen, dlsym

from uncore_plugin._errors import UncoreError

cdef enum:
    ELF_VERSION = 1
    ELF_READ = 1
    ELF_DESCRIPTOR_DONE = 6

REMEDY = "Install libdw1 (Debian, Ubuntu, SUSE) or elfutils-libs (Red Hat)."

cdef Libdw functions
cdef bint loaded = False


cdef int bind(void *library, void *pointer, const char *name) except -1:
    cdef void *found = dlsym(library, name)
    if not found:
        raise UncoreError(f"libdw lacks {name.decode()}, so it is older than elfutils 0.171. {REMEDY}")
    (<void **>pointer)[0] = found
    return 0


cdef Libdw *libdw() except NULL:
    global loaded
    if loaded:
        return &functions
    cdef void *library = dlopen("libdw.so.1", RTLD_NOW)
    if not library:
        raise UncoreError(f"cannot load libdw ({dlerror().decode('utf-8', 'backslashreplace')}). {REMEDY}")
    bind(library, &functions.elf_version, "elf_version")
    bind(library, &functions.elf_begin, "elf_begin")
    bind(library, &functions.elf_cntl, "elf_cntl")
    bind(library, &functions.elf_end, "elf_end")
    bind(library, &functions.begin_elf, "dwarf_begin_elf")
    bind(library, &functions.end, "dwarf_end")
    bind(library, &functions.errmsg, "dwarf_errmsg")
    bind(library, &functions.get_units, "dwarf_get_units")
    bind(library, &functions.diecu, "dwarf_diecu")
    bind(library, &functions.child, "dwarf_child")
    bind(library, &functions.siblingof, "dwarf_siblingof")
    bind(library, &functions.tag, "dwarf_tag")
    bind(library, &functions.srclang, "dwarf_srclang")
    bind(library, &functions.ranges, "dwarf_ranges")
    bind(library, &functions.attr, "dwarf_attr")
    bind(library, &functions.attr_integrate, "dwarf_attr_integrate")
    bind(library, &functions.formstring, "dwarf_formstring")
    bind(library, &functions.formudata, "dwarf_formudata")
    bind(library, &functions.formref_die, "dwarf_formref_die")
    bind(library, &functions.getsrc_die, "dwarf_getsrc_die")
    bind(library, &functions.getsrclines, "dwarf_getsrclines")
    bind(library, &functions.onesrcline, "dwarf_onesrcline")
    bind(library, &functions.lineaddr, "dwarf_lineaddr")
    bind(library, &functions.lineno, "dwarf_lineno")
    bind(library, &functions.linesrc, "dwarf_linesrc")
    bind(library, &functions.getsrcfiles, "dwarf_getsrcfiles")
    bind(library, &functions.filesrc, "dwarf_filesrc")
    bind(library, &functions.getcfi, "dwarf_getcfi")
    bind(library, &functions.getcfi_elf, "dwarf_getcfi_elf")
    bind(library, &functions.cfi_end, "dwarf_cfi_end")
    bind(library, &functions.cfi_addrframe, "dwarf_cfi_addrframe")
    bind(library, &functions.frame_info, "dwarf_frame_info")
    bind(library, &functions.frame_cfa, "dwarf_frame_cfa")
    bind(library, &functions.frame_register, "dwarf_frame_register")
    functions.elf_version(ELF_VERSION)
    loaded = True
    return &functions


cdef void *begin_reading(int descriptor) except? NULL:
    """libelf's handle, or NULL. It reads and does not map, so a file that shrinks cannot end this process."""
    return libdw().elf_begin(descriptor, ELF_READ, NULL)


cdef void finish_reading(void *elf) noexcept:
    """What has been read stays, and the descriptor may be closed."""
    functions.elf_cntl(elf, ELF_DESCRIPTOR_DONE)


def load():
    libdw()
