/* The program's own mappings. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../clock.h"
#include "../names.h"
#include "../threads.h"
#include "events.h"
#include "next.h"

enum { LONGEST_PATH = 512 };

/* An allocator's mappings are no objects: the blocks in them are. */
static bool is_watched(const void *caller) {
    return least_bytes && is_watching() && !is_allocators(caller) && !is_ours(caller);
}

static __attribute__((noinline)) uint32_t name_of_file(int file) {
    char link[32], path[LONGEST_PATH];
    int error = errno;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, sizeof path);
    errno = error;
    return length > 0 ? number_of_name(path, (size_t)length) : NO_NAME;
}

EXPORTED void *mmap(void *wanted, size_t bytes, int rights, int flags, int file, off_t offset) {
    if (!prepare_events()) return (void *)syscall(SYS_mmap, wanted, bytes, rights, flags, file, offset);
    if (bytes < least_bytes || !is_watched(__builtin_return_address(0)))
        return next.mmap(wanted, bytes, rights, flags, file, offset);
    uint64_t since = read_nanoseconds();
    void *start = next.mmap(wanted, bytes, rights, flags, file, offset);
    if (start != MAP_FAILED) note_event(MAPPING, start, bytes, since, flags & MAP_ANONYMOUS ? NO_NAME : name_of_file(file));
    return start;
}

EXPORTED void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));

EXPORTED int munmap(void *start, size_t bytes) {
    if (!prepare_events()) return (int)syscall(SYS_munmap, start, bytes);
    if (!is_watched(__builtin_return_address(0))) return next.munmap(start, bytes);
    uint64_t since = read_nanoseconds();
    int failed = next.munmap(start, bytes);
    if (!failed) note_event(RANGE_UNMAPPED, start, bytes, since, NO_NAME);
    return failed;
}

EXPORTED void *mremap(void *old, size_t old_bytes, size_t bytes, int flags, ...) {
    va_list more;
    va_start(more, flags);
    void *wanted = flags & ~MREMAP_MAYMOVE ? va_arg(more, void *) : NULL;
    va_end(more);
    if (!prepare_events()) return (void *)syscall(SYS_mremap, old, old_bytes, bytes, flags, wanted);
    if (!is_watched(__builtin_return_address(0))) return next.mremap(old, old_bytes, bytes, flags, wanted);
    uint64_t since = read_nanoseconds();
    void *start = next.mremap(old, old_bytes, bytes, flags, wanted);
    if (start != MAP_FAILED && old_bytes) note_event(RANGE_UNMAPPED, old, old_bytes, since, NO_NAME);
    if (start != MAP_FAILED && bytes >= least_bytes) note_event(MAPPING, start, bytes, since, NO_NAME);
    return start;
}
