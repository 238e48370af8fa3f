/* Arrays whose page faults follow from their sizes. It prints each one's name and pages. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PAGE = 4096 };
static char table[3000 * PAGE];

__attribute__((noinline)) static void *touch(void *start, size_t pages) {
    for (size_t page = 0; page < pages; page++) ((volatile char *)start)[page * PAGE] = 1;
    return start;
}

__attribute__((noinline)) void *xmalloc(size_t bytes) {
    void *block = malloc(bytes);
    if (!block) abort();
    return block;
}

__attribute__((noinline)) static void on_stack(void) {
    char local[1000 * PAGE];
    touch(local, 1000);
}

#define USED(pages, call) (printf("arrays.c:%d %d\n", __LINE__, pages), touch(call, pages))
#define MAPPED(pages) mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

int main(int count, char **words) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    printf("table 3000\n[stack] 1000\n"), touch(table, 3000), on_stack();

    /* These take each other's addresses, and only a part of the second is touched. */
    void *first = USED(9000, malloc(9000 * PAGE));
    free(first);
    void *second = USED(2000, malloc(9000 * PAGE));
    free(second);
    if (first != second) fprintf(stderr, "the addresses differ\n");

    void *aligned = NULL, *mapped;
    USED(900, calloc(9000, PAGE));
    USED(800, aligned_alloc(64, 9000 * PAGE));
    USED(700, posix_memalign(&aligned, PAGE, 9000 * PAGE) ? NULL : aligned);
    USED(600, xmalloc(9000 * PAGE));
    USED(500, xmalloc(9000 * PAGE));
    USED(400, realloc(malloc(16), 9000 * PAGE));
    mapped = USED(300, MAPPED(300));
    printf("arrays.c:%d 200\n", __LINE__), touch((char *)mremap(mapped, 300 * PAGE, 500 * PAGE, MREMAP_MAYMOVE) + 300 * PAGE, 200);

    int file = count > 1 ? open(words[1], O_RDWR | O_CREAT, 0600) : -1;
    if (file < 0 || ftruncate(file, 250 * PAGE)) return count > 1;
    printf("%s 250\n", words[1]), touch(mmap(NULL, 250 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0), 250);
}
