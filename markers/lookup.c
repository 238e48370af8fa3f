/* Julia and ctypes ask dlsym for a function of the library that they have opened, which passes a preloaded one by.
 * So this dlsym comes before glibc's. It gives our marker function in place of LIKWID's, and hands all else on. */
#include "lookup.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "threads.h"

/* musl lacks the first. Before glibc 2.34, only a program that uses libdl has any of them. */
#pragma weak dlvsym
#pragma weak dlsym
#pragma weak dlopen
#pragma weak dlclose

typedef void *lookup(void *library, const char *name);

static lookup *next_dlsym(void) {
    static lookup *found;
    lookup *next = __atomic_load_n(&found, __ATOMIC_RELAXED);
    if (!next && dlvsym) __atomic_store_n(&found, next = dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC), __ATOMIC_RELAXED);
    return next;
}

void *find_symbol(void *library, const char *name) {
    lookup *next = dlvsym ? next_dlsym() : dlsym;
    void *volatile found = next ? next(library, name) : NULL; /* no tail call: RTLD_NEXT goes by the return address */
    return found;
}

/* Our function in place of `theirs`, if we have one of that name. The library that has our soname is this one. */
static void *replacement(const char *name, void *theirs) {
    void *own_library = dlopen("libuncore_trace.so", RTLD_LAZY | RTLD_NOLOAD);
    void *ours = own_library ? next_dlsym()(own_library, name) : NULL;
    if (own_library) dlclose(own_library); /* as a call that succeeds, it also clears dlerror */
    return ours ? ours : theirs;
}

__attribute__((noinline)) static void *find_for_likwid(void *library, const char *name) {
    void *theirs = next_dlsym()(library, name);
    return theirs ? replacement(name, theirs) : NULL;
}

/* Not strncmp: a sanitizer's runtime calls dlsym while it sets up its own. */
static bool starts_with(const char *text, const char *prefix) {
    while (*prefix && *text == *prefix) text++, prefix++;
    return !*prefix;
}

EXPORTED void *uncore_dlsym(void *library, const char *name) {
    lookup *next = next_dlsym();
    if (!next) return NULL;
    bool is_handle = library != RTLD_NEXT && library != RTLD_DEFAULT;
    if (is_handle && name && (starts_with(name, "likwid_marker") || starts_with(name, "perfmon_")))
        return find_for_likwid(library, name);
    /* It must be a tail call, since dlsym goes by its return address to know where RTLD_NEXT starts. */
    return next(library, name);
}

/* These versions are hidden, so only references to glibc's dlsym reach it. musl's loader does not see it. */
EXPORTED void *uncore_dlsym_2_34(void *library, const char *name) __attribute__((alias("uncore_dlsym")));
__asm__(".symver uncore_dlsym, dlsym@" OLDEST_GLIBC);
__asm__(".symver uncore_dlsym_2_34, dlsym@GLIBC_2.34");

static int find_likwid(struct dl_phdr_info *loaded, size_t size, void *path) {
    const char *slash = strrchr(loaded->dlpi_name, '/');
    (void)size;
    if (!starts_with(slash ? slash + 1 : loaded->dlpi_name, "liblikwid.so")) return 0;
    *(const char **)path = loaded->dlpi_name;
    return 1;
}

void *likwid_symbol(const char *name) {
    const char *path = NULL;
    void *symbol = next_dlsym() ? next_dlsym()(RTLD_NEXT, name) : NULL;
    /* RTLD_NEXT does not look into a library that was opened with RTLD_LOCAL, as Python's extensions are. */
    if (symbol || !dlopen || !dl_iterate_phdr(find_likwid, &path)) return symbol;
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    symbol = library ? next_dlsym()(library, name) : NULL;
    if (library) dlclose(library);
    return symbol;
}
