"""ELF's headers and tables, as elfutils' libelf decodes them. It is loaded on first use, so the build needs no headers."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym

cdef extern from "<elf.h>":
    ctypedef struct Elf64_Ehdr:
        unsigned char e_ident[16]
        uint16_t e_type, e_machine, e_phentsize, e_phnum, e_shentsize, e_shnum
        uint64_t e_phoff, e_shoff
    ctypedef struct Elf64_Phdr:
        uint32_t p_type, p_flags
        uint64_t p_offset, p_vaddr, p_filesz, p_memsz, p_align
    ctypedef struct Elf64_Shdr:
        uint32_t sh_name, sh_type, sh_link
        uint64_t sh_flags, sh_addr, sh_offset, sh_size, sh_entsize
    ctypedef struct Elf64_Sym:
        uint32_t st_name
        uint8_t st_info
        uint16_t st_shndx
        uint64_t st_value, st_size
    ctypedef struct Elf64_Rela:
        uint64_t r_offset, r_info
        int64_t r_addend
    ctypedef struct Elf64_Dyn:
        int64_t d_tag
        uint64_t d_val "d_un.d_val"
    ctypedef struct Elf64_Nhdr:
        uint32_t n_namesz, n_descsz, n_type
    ctypedef struct Elf64_Chdr:
        uint32_t ch_type
    enum: EI_DATA, ELFDATA2LSB, NT_GNU_BUILD_ID, STT_FILE, STT_OBJECT

cdef enum:
    VERSION = 1
    READ = 1  # and not map, so that a file which shrinks cannot end this process
    NOTES = 19
    WIDE_NOTES = 26

ctypedef struct Data:
    char *bytes
    int kind
    unsigned version
    size_t size

ctypedef struct Libelf:
    unsigned (*version)(unsigned) noexcept
    void *(*begin)(int, int, void *) noexcept
    int (*end)(void *) noexcept
    Elf64_Ehdr *(*getehdr)(void *) noexcept
    int (*getphdrnum)(void *, size_t *) noexcept
    Elf64_Phdr *(*getphdr)(void *, int, Elf64_Phdr *) noexcept
    int (*getshdrnum)(void *, size_t *) noexcept
    int (*getshdrstrndx)(void *, size_t *) noexcept
    void *(*getscn)(void *, size_t) noexcept
    Elf64_Shdr *(*getshdr)(void *, Elf64_Shdr *) noexcept
    Elf64_Chdr *(*getchdr)(void *, Elf64_Chdr *) noexcept
    int (*compress)(void *, int, unsigned) noexcept
    const char *(*strptr)(void *, size_t, size_t) noexcept
    Data *(*getdata)(void *, Data *) noexcept
    Data *(*getdata_rawchunk)(void *, int64_t, size_t, int) noexcept
    Elf64_Sym *(*getsym)(Data *, int, Elf64_Sym *) noexcept
    Elf64_Rela *(*getrela)(Data *, int, Elf64_Rela *) noexcept
    Elf64_Dyn *(*getdyn)(Data *, int, Elf64_Dyn *) noexcept
    size_t (*getnote)(Data *, size_t, Elf64_Nhdr *, size_t *, size_t *) noexcept

NAMES = (  # in the order of Libelf
    b"elf_version", b"elf_begin", b"elf_end", b"elf64_getehdr", b"elf_getphdrnum", b"gelf_getphdr", b"elf_getshdrnum",
    b"elf_getshdrstrndx", b"elf_getscn", b"gelf_getshdr", b"gelf_getchdr", b"elf_compress", b"elf_strptr",
    b"elf_getdata", b"elf_getdata_rawchunk", b"gelf_getsym", b"gelf_getrela", b"gelf_getdyn", b"gelf_getnote",
)
cdef Libelf lib
cdef bint loaded = False


class BadElfError(Exception):
    """Its text ends the sentence "cannot read FILE: ..."."""


cdef int load() except -1:
    global loaded
    cdef void *library = dlopen("libelf.so.1", RTLD_NOW)
    cdef size_t index
    for index, name in enumerate(NAMES):
        (<void **>&lib)[index] = dlsym(library, name) if library else NULL
        if not (<void **>&lib)[index]:
            raise BadElfError("libelf cannot be loaded. Install libelf1 (Debian, Ubuntu, SUSE) or elfutils-libelf")
    lib.version(VERSION)
    loaded = True
    return 0


@cython.final
cdef class ElfReader:
    cdef void *elf
    cdef readonly int kind, machine
    cdef readonly uint64_t headers_end

    def __cinit__(self, int descriptor):
        if not loaded:
            load()
        self.elf = lib.begin(descriptor, READ, NULL)
        cdef Elf64_Ehdr *header = lib.getehdr(self.elf)
        if not header or header.e_ident[EI_DATA] != ELFDATA2LSB:
            raise BadElfError("it is not a 64-bit little-endian ELF file")
        self.kind, self.machine = header.e_type, header.e_machine
        if header.e_phentsize != sizeof(Elf64_Phdr) and header.e_phnum:
            raise BadElfError("its header is damaged")
        self.headers_end = max(
            header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr), header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr))

    def __dealloc__(self):
        if self.elf:
            lib.end(self.elf)

    def segments(self):
        cdef Elf64_Phdr each
        cdef size_t count = 0
        cdef list found = []
        lib.getphdrnum(self.elf, &count)
        for index in range(count):
            if not lib.getphdr(self.elf, index, &each):
                raise BadElfError("its header is damaged")
            found.append((
                each.p_type, each.p_flags, each.p_offset, each.p_vaddr, each.p_filesz, each.p_align, each.p_memsz))
        return found

    def sections(self):
        cdef Elf64_Shdr each
        cdef size_t count = 0, names = 0
        cdef list found = []
        if lib.getshdrnum(self.elf, &count) or count and lib.getshdrstrndx(self.elf, &names):
            raise BadElfError("its header is damaged")
        for index in range(count):
            if not lib.getshdr(lib.getscn(self.elf, index), &each):
                raise BadElfError("its header is damaged")
            found.append((
                index, self.string(names, each.sh_name), each.sh_type, each.sh_addr, each.sh_offset, each.sh_size,
                each.sh_link, each.sh_entsize))
        return found

    cpdef bytes string(self, size_t section, size_t offset):
        cdef const char *text = lib.strptr(self.elf, section, offset)
        return <bytes>text if text else b""

    cdef Data *table(self, size_t section) except NULL:
        cdef Data *data = lib.getdata(lib.getscn(self.elf, section), NULL)
        if not data:
            raise BadElfError("one of its tables is damaged")
        return data

    def symbols(self, size_t section, size_t strings):
        cdef Data *data = self.table(section)
        cdef Elf64_Sym each
        cdef list found = []
        while lib.getsym(data, len(found), &each):
            found.append((
                self.string(strings, each.st_name), each.st_info & 15, each.st_info >> 4, each.st_shndx != 0,
                each.st_value, each.st_size))
        return found

    def variables(self, size_t section, size_t strings, uint64_t least_size):
        cdef Data *data = self.table(section)
        cdef Elf64_Sym each
        cdef list found = []
        cdef int index = 0
        cdef uint32_t file = 0
        while lib.getsym(data, index, &each):
            index += 1
            if each.st_info & 15 == STT_FILE:
                file = each.st_name
            elif each.st_info & 15 == STT_OBJECT and each.st_shndx and each.st_size >= least_size:
                found.append((each.st_value, each.st_size, self.string(strings, each.st_name),
                              b"" if each.st_info >> 4 else self.string(strings, file)))
        return found

    def relocations(self, size_t section):
        cdef Data *data = self.table(section)
        cdef Elf64_Rela each
        cdef list found = []
        while lib.getrela(data, len(found), &each):
            found.append((each.r_offset, each.r_info >> 32, each.r_addend))
        return found

    def dynamic_entries(self, size_t section):
        cdef Data *data = self.table(section)
        cdef Elf64_Dyn each
        cdef list found = []
        while lib.getdyn(data, len(found), &each):
            found.append((each.d_tag, each.d_val))
        return found

    def build_id(self, uint64_t offset, uint64_t size, uint64_t alignment):
        cdef Data *data = lib.getdata_rawchunk(self.elf, offset, size, WIDE_NOTES if alignment == 8 else NOTES)
        cdef Elf64_Nhdr note
        cdef size_t name, value, following = lib.getnote(data, 0, &note, &name, &value)
        while following:
            if note.n_type == NT_GNU_BUILD_ID and data.bytes[name:name + note.n_namesz] == b"GNU\0":
                return data.bytes[value:value + note.n_descsz]
            following = lib.getnote(data, following, &note, &name, &value)
        return b""

    def compression(self, size_t section):
        cdef Elf64_Chdr header
        return header.ch_type if lib.getchdr(lib.getscn(self.elf, section), &header) else 0

    def can_decompress(self, size_t section):
        return lib.compress(lib.getscn(self.elf, section), 0, 0) >= 0
