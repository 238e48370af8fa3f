/* malloc and its kin. Fortran's ALLOCATE and NumPy call them too. */
#include "heap.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "../clock.h"
#include "../threads.h"
#include "events.h"
#include "next.h"

#define RARE static __attribute__((noinline, cold))

bool marks[MARKS] = {true}; /* so that free(NULL) takes the long way, for `is_malloc_ours` */
static bool has_freed_null;
static THREAD_LOCAL const void *latest_block;
static THREAD_LOCAL uint64_t latest_since;

/* For what dlsym allocates while it looks for the real malloc. It is never given back. */
static _Alignas(16) char early[8192];
static size_t early_used;

static bool is_early(const void *block) { return (uintptr_t)block - (uintptr_t)early < sizeof early; }

static void *early_block(size_t bytes) {
    if (bytes >= sizeof early - early_used) return NULL;
    void *block = early + early_used;
    early_used += bytes / 16 * 16 + 16;
    *mark_of(block) = true;
    return block;
}

void note_block(const void *block, size_t bytes, uint64_t since) {
    if (!block || bytes < least_bytes || (block == latest_block && since <= latest_since)) return;
    latest_block = block, latest_since = since;
    if (!is_marked(block)) __atomic_store_n(mark_of(block), true, __ATOMIC_RELAXED);
    note_event(HEAP_BLOCK, block, bytes, since, NO_NAME);
}

static bool may_be_recorded(void *block) {
    return block && least_bytes && is_watching() && is_marked(block) &&
           (!next.malloc_usable_size || next.malloc_usable_size(block) >= least_bytes);
}

void note_release(void *block) {
    if (may_be_recorded(block)) note_event(BLOCK_FREED, block, 0, read_nanoseconds(), NO_NAME);
}

/* A sanitizer's clock_gettime does not work yet when the sanitizer first allocates. */
static uint64_t start_of_call(void) { return least_bytes && is_watching() ? read_nanoseconds() : 0; }

#define ALLOCATOR(name, parameters, arguments, bytes)                                                                  \
    RARE void *watched_##name parameters {                                                                             \
        if (!prepare_events()) return early_block(bytes);                                                              \
        uint64_t since = start_of_call();                                                                              \
        void *block = next.name arguments;                                                                             \
        note_block(block, bytes, since);                                                                               \
        return block;                                                                                                  \
    }                                                                                                                  \
    EXPORTED void *name parameters { return likely((bytes) < least_bytes) ? next.name arguments : watched_##name arguments; }

ALLOCATOR(malloc, (size_t size), (size), size)
ALLOCATOR(calloc, (size_t count, size_t size), (count, size), count * size) /* on an overflow, the real one fails */
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(valloc, (size_t size), (size), size)

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size) {
    if (likely(size < least_bytes)) return next.posix_memalign(block, alignment, size);
    if (!prepare_events()) return ENOMEM;
    uint64_t since = start_of_call();
    int error = next.posix_memalign(block, alignment, size);
    if (!error) note_block(*block, size, since);
    return error;
}

/* The release is noted afterwards, as realloc can fail, but with the time from before. */
RARE void *watched_realloc(void *old, size_t size) {
    if (!prepare_events() || is_early(old)) {
        void *block = watched_malloc(size);
        size_t room = old ? (size_t)(early + sizeof early - (char *)old) : 0;
        return block && old ? memmove(block, old, size < room ? size : room) : block;
    }
    bool was_recorded = may_be_recorded(old);
    if (!was_recorded && size < least_bytes) return next.realloc(old, size);
    uint64_t since = start_of_call();
    void *block = next.realloc(old, size);
    if (was_recorded && (block || !size)) note_event(BLOCK_FREED, old, 0, since, NO_NAME);
    note_block(block, size, since);
    return block;
}

EXPORTED void *realloc(void *old, size_t size) {
    return likely(size < least_bytes && !is_marked(old)) ? next.realloc(old, size) : watched_realloc(old, size);
}

RARE void watched_free(void *block) {
    if (!block && !has_freed_null) has_freed_null = true;
    if (is_early(block)) return;
    note_release(block);
    next.free(block);
}

EXPORTED void free(void *block) { likely(!is_marked(block)) ? next.free(block) : watched_free(block); }

bool is_malloc_ours(void) {
    void (*volatile first)(void *) = free; /* the loader has bound this to the definition that the program calls */
    first(NULL);
    return has_freed_null;
}
