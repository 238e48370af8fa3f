#include "next.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>

#include "../lookup.h"

struct span {
    uintptr_t start, bytes;
};

static void first_free(void *block) {
    if (find_next()) next.free(block);
}

struct next next = {.free = first_free};
static struct span allocator, own;

static bool holds(struct span span, const void *code) { return (uintptr_t)code - span.start < span.bytes; }

/* Widens a span of one address to the segment that has it. */
static int widen(struct dl_phdr_info *module, size_t size, void *wanted) {
    (void)size;
    for (const ElfW(Phdr) *each = module->dlpi_phdr; each < module->dlpi_phdr + module->dlpi_phnum; each++) {
        struct span segment = {module->dlpi_addr + each->p_vaddr, each->p_memsz};
        if (each->p_type == PT_LOAD && holds(segment, (void *)((struct span *)wanted)->start)) {
            *(struct span *)wanted = segment;
            return 1;
        }
    }
    return 0;
}

#define FIND(name) found.name = (__typeof__(found.name))find_symbol(RTLD_NEXT, #name)

/* The first call comes before the program has a second thread, since making one allocates. */
bool find_next(void) {
    static enum { UNKNOWN, SEARCHING, FOUND } state;
    if (state != UNKNOWN) return state == FOUND;
    int error = errno;
    struct next found;
    state = SEARCHING;
    FIND(malloc), FIND(calloc), FIND(realloc), FIND(aligned_alloc), FIND(memalign), FIND(valloc), FIND(posix_memalign);
    FIND(free), FIND(malloc_usable_size), FIND(mmap), FIND(mremap), FIND(munmap);
    next = found;
    state = FOUND;
    errno = error;
    return true;
}

/* Apart from `find_next`, which a sanitizer can cause before its own dl_iterate_phdr works. */
void find_modules(void) {
    allocator = (struct span){(uintptr_t)next.malloc, 0};
    own = (struct span){(uintptr_t)find_modules, 0};
    dl_iterate_phdr(widen, &allocator);
    dl_iterate_phdr(widen, &own);
    if (!holds(allocator, (void *)next.malloc_usable_size)) next.malloc_usable_size = NULL;
}

bool is_allocators(const void *code) { return holds(allocator, code); }

bool is_ours(const void *code) { return holds(own, code); }
