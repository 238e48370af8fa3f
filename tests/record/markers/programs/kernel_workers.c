/* Announces kernels as Kokkos's OpenMP back end does, which Debian's build lacks. Only the worker causes page faults.
 * With an argument, both threads are in a region "sweep", and the worker marks a part of its share. */
#include <dlfcn.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <uncore_trace.h>
#include <unistd.h>

enum { PAGE = 4096, ROUNDS = 12 };

static void (*begin_kernel)(const char *, uint32_t, uint64_t *), (*end_kernel)(uint64_t);

static void touch(size_t pages) {
    volatile char *memory = mmap(NULL, pages * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * PAGE, MADV_NOHUGEPAGE);
    for (size_t page = 0; page < pages; page++) (void)memory[page * PAGE];
    munmap((void *)memory, pages * PAGE);
}

static void kernel(const char *label, size_t pages, int marked) {
    uint64_t id;
    begin_kernel(label, 1 << 24, &id);
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num()) {
        usleep(3000);
        touch(pages / 2);
        if (marked) uncore_region_begin("part");
        touch(pages / 2);
        usleep(3000);
        if (marked) uncore_region_end("part");
    }
    end_kernel(id);
}

int main(int count, char **arguments) {
    void *tool = dlopen(getenv("KOKKOS_TOOLS_LIBS"), RTLD_NOW);
    int marked = count > 1 && arguments[1][0];
    begin_kernel = dlsym(tool, "kokkosp_begin_parallel_for");
    end_kernel = dlsym(tool, "kokkosp_end_parallel_for");
#pragma omp parallel num_threads(2)
    if (marked) uncore_region_begin("sweep");
    for (int round = 0; round < ROUNDS; round++) {
        kernel("large", 6000, marked);
        kernel("small", 2000, marked);
    }
#pragma omp parallel num_threads(2)
    if (marked) uncore_region_end("sweep");
    printf("{\"large\": %d, \"small\": %d}\n", ROUNDS * 6000, ROUNDS * 2000);
}
