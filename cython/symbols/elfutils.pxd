from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t, uint64_t

ctypedef struct Die:
    char *position
    void *unit
    void *abbreviation
    long padding

ctypedef struct Attribute:
    unsigned code
    unsigned form
    void *value
    void *unit

ctypedef struct Operation:
    uint8_t code
    uint64_t first
    uint64_t second
    uint64_t offset

ctypedef struct Libdw:  # its functions, without `dwarf_`
    unsigned (*elf_version)(unsigned) noexcept
    void *(*elf_begin)(int, int, void *) noexcept
    int (*elf_cntl)(void *, int) noexcept
    int (*elf_end)(void *) noexcept
    void *(*begin_elf)(void *, int, void *) noexcept
    int (*end)(void *) noexcept
    const char *(*errmsg)(int) noexcept
    int (*get_units)(void *, void *, void **, void *, uint8_t *, Die *, Die *) noexcept
    Die *(*diecu)(Die *, Die *, void *, void *) noexcept
    int (*child)(Die *, Die *) noexcept
    int (*siblingof)(Die *, Die *) noexcept
    int (*tag)(Die *) noexcept
    int (*srclang)(Die *) noexcept
    ptrdiff_t (*ranges)(Die *, ptrdiff_t, uint64_t *, uint64_t *, uint64_t *) noexcept
    Attribute *(*attr)(Die *, unsigned, Attribute *) noexcept
    Attribute *(*attr_integrate)(Die *, unsigned, Attribute *) noexcept
    const char *(*formstring)(Attribute *) noexcept
    int (*formudata)(Attribute *, uint64_t *) noexcept
    Die *(*formref_die)(Attribute *, Die *) noexcept
    void *(*getsrc_die)(Die *, uint64_t) noexcept
    int (*getsrclines)(Die *, void **, size_t *) noexcept
    void *(*onesrcline)(void *, size_t) noexcept
    int (*lineaddr)(void *, uint64_t *) noexcept
    int (*lineno)(void *, int *) noexcept
    const char *(*linesrc)(void *, void *, void *) noexcept
    int (*getsrcfiles)(Die *, void **, size_t *) noexcept
    const char *(*filesrc)(void *, size_t, void *, void *) noexcept
    void *(*getcfi)(void *) noexcept
    void *(*getcfi_elf)(void *) noexcept
    int (*cfi_end)(void *) noexcept
    int (*cfi_addrframe)(void *, uint64_t, void **) noexcept nogil
    int (*frame_info)(void *, uint64_t *, uint64_t *, uint8_t *) noexcept nogil
    int (*frame_cfa)(void *, Operation **, size_t *) noexcept nogil
    int (*frame_register)(void *, int, Operation *, Operation **, size_t *) noexcept nogil

cdef Libdw *libdw() except NULL
cdef void *begin_reading(int descriptor) except? NULL
cdef void finish_reading(void *elf) noexcept
