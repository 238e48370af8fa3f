/* C++'s new and delete. The standard library's call malloc, but those of jemalloc and tcmalloc do not.
 * Nothing is held while the next one runs, since it may throw. */
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

#include "../clock.h"
#include "../lookup.h"
#include "../threads.h"
#include "events.h"
#include "heap.h"
#include "next.h"

#pragma weak dlopen
#pragma weak dlclose

/* Every variant's arguments fit this: a size or a block, then perhaps a size, an alignment or std::nothrow. */
typedef void *operator(uintptr_t, uintptr_t, uintptr_t);

struct module {
    size_t skipped;
    const char *path;
};

static int nth_module(struct dl_phdr_info *loaded, size_t size, void *wanted) {
    struct module *module = wanted;
    (void)size;
    module->path = loaded->dlpi_name;
    return !module->skipped--;
}

/* In a library that was opened with RTLD_LOCAL, where RTLD_NEXT does not look. */
static operator *find_anywhere(const char *name, operator *ours) {
    operator *found = NULL;
    for (size_t index = 0; !found || found == ours; index++) {
        struct module module = {index, NULL};
        if (!dl_iterate_phdr(nth_module, &module)) abort();
        void *library = module.path[0] ? dlopen(module.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        found = library ? (operator *)find_symbol(library, name) : NULL;
        if (library) dlclose(library);
    }
    return found;
}

/* A program in C, such as Python, has no operators until it opens a library in C++. Then malloc serves, as it does the
 * standard library's. Only if that fails is one of those needed, for the new-handler and the exception. */
static void *plain_block(size_t size, size_t alignment) {
    void *block = NULL;
    if (alignment < sizeof(void *)) return malloc(size ? size : 1);
    return posix_memalign(&block, alignment, size ? size : 1) ? NULL : block;
}

static void *plain_delete(uintptr_t block, uintptr_t second, uintptr_t third) {
    (void)second, (void)third;
    free((void *)block);
    return NULL;
}

static operator *next_or(const char *name, operator *plain) {
    operator *found = (operator *)find_symbol(RTLD_NEXT, name);
    if (!found) find_symbol(RTLD_NEXT, "malloc"); /* a call that succeeds clears dlerror */
    return found ? found : plain;
}

#define PARAMETERS (uintptr_t first, uintptr_t second, uintptr_t third)
#define ARGUMENTS (first, second, third)

/* `next_NAME` is looked up by the constructor, or by an earlier call. A later dlsym could reset the program's dlerror. */
#define OPERATOR(name, plain)                                                                                          \
    static operator first_##name;                                                                                      \
    static operator *next_##name = first_##name;                                                                       \
    __attribute__((constructor)) static void find_##name(void) { next_##name = next_or(#name, plain); }                \
    static void *first_##name PARAMETERS { return find_##name(), next_##name ARGUMENTS; }

#define NEW(name, alignment)                                                                                           \
    EXPORTED operator name;                                                                                            \
    static void *plain_##name PARAMETERS {                                                                             \
        void *block = plain_block(first, alignment);                                                                   \
        return block ? block : find_anywhere(#name, name) ARGUMENTS;                                                   \
    }                                                                                                                  \
    OPERATOR(name, plain_##name)                                                                                       \
    static __attribute__((noinline, cold)) void *watched_##name PARAMETERS {                                           \
        uint64_t since = read_nanoseconds();                                                                           \
        prepare_events();                                                                                              \
        void *block = next_##name ARGUMENTS;                                                                           \
        if (is_allocators((void *)next_##name)) note_block(block, first, since);                                       \
        return block;                                                                                                  \
    }                                                                                                                  \
    void *name PARAMETERS { return likely(first < least_bytes) ? next_##name ARGUMENTS : watched_##name ARGUMENTS; }

/* Only the allocator's own delete releases a block without calling free. */
#define DELETE(name, size)                                                                                             \
    OPERATOR(name, plain_delete)                                                                                       \
    static __attribute__((noinline, cold)) void *watched_##name PARAMETERS {                                           \
        if (is_allocators((void *)next_##name) && (size) >= least_bytes) note_release((void *)first);                  \
        return next_##name ARGUMENTS;                                                                                  \
    }                                                                                                                  \
    EXPORTED void *name PARAMETERS {                                                                                   \
        return likely(!is_marked((void *)first)) ? next_##name ARGUMENTS : watched_##name ARGUMENTS;                   \
    }

#define VARIANTS(new, delete)                                                                                          \
    NEW(new, 0)                                                                                                        \
    NEW(new##RKSt9nothrow_t, 0)                                                                                        \
    NEW(new##St11align_val_t, second)                                                                                  \
    NEW(new##St11align_val_tRKSt9nothrow_t, second)                                                                    \
    DELETE(delete, SIZE_MAX)                                                                                           \
    DELETE(delete##m, second)                                                                                          \
    DELETE(delete##RKSt9nothrow_t, SIZE_MAX)                                                                           \
    DELETE(delete##St11align_val_t, SIZE_MAX)                                                                          \
    DELETE(delete##mSt11align_val_t, second)                                                                           \
    DELETE(delete##St11align_val_tRKSt9nothrow_t, SIZE_MAX)

VARIANTS(_Znwm, _ZdlPv)
VARIANTS(_Znam, _ZdaPv) /* for arrays */
