/* Two arrays of 32 MiB, of which one asks for huge pages. A forked child then writes to a quarter of the other. */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BYTES = 32 << 20 };
#define MAPPED mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

int main(void) {
    char *small = MAPPED;
    char *huge = MAPPED, line[100];
    madvise(small, BYTES, MADV_NOHUGEPAGE), madvise(huge, BYTES, MADV_HUGEPAGE);
    memset(small, 1, BYTES);
    memset(huge, 1, BYTES);
    FILE *totals = fopen("/proc/self/smaps_rollup", "r");
    for (long kib; fgets(line, sizeof line, totals);)
        if (sscanf(line, "AnonHugePages: %ld", &kib) == 1) printf("%g\n", kib * 1024.0 / BYTES);
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 2;) {}
    if (!fork()) memset(small, 2, BYTES / 4), _exit(small[0]);
    wait(NULL);
}
