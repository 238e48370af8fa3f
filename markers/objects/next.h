/* The functions that the program would call without this library: libc's, or those of another allocator. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

extern struct next {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
    void *(*aligned_alloc)(size_t, size_t), *(*memalign)(size_t, size_t), *(*valloc)(size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void (*free)(void *);
    size_t (*malloc_usable_size)(void *); /* NULL if the allocator has none of its own */
    void *(*mmap)(void *, size_t, int, int, int, off_t), *(*mremap)(void *, size_t, size_t, int, ...);
    int (*munmap)(void *, size_t);
} next;

/* Fills `next` in. False for the calls that the loader makes meanwhile, which must do without. */
bool find_next(void);

/* Must come before the next two, and before `next.malloc_usable_size` is used. */
void find_modules(void);

/* Whether code belongs to the library that has the next malloc, or to this one. */
bool is_allocators(const void *code);
bool is_ours(const void *code);
