/* Preloaded, it makes plain files called msr_safe and msr_batch behave as msr-safe's devices do.
 * $ALLOWLIST is the allowlist. A register whose write mask is a whole counter gains 1000 at each read. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint64_t values[0x1000], masks[0x1000];
static char listed[0x1000];
static int batches;

__attribute__((constructor)) static void load(void) {
    FILE *file = fopen(getenv("ALLOWLIST"), "r");
    char line[200];
    unsigned long address, mask;
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "%lx %lx", &address, &mask) == 2) listed[address] = 1, masks[address] = mask;
    fclose(file);
}

__attribute__((destructor)) static void report(void) { printf("batches %d\n", batches); }

static int is(int descriptor, const char *name) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && strrchr(path, '/') && !strcmp(strrchr(path, '/') + 1, name);
}

static uint64_t value_of(long address) { return values[address] += masks[address] >> 40 ? 1000 : 0; }

ssize_t pread64(int descriptor, void *buffer, size_t size, off64_t address) {
    if (!is(descriptor, "msr_safe")) return syscall(SYS_pread64, descriptor, buffer, size, address);
    if (!listed[address]) return errno = EACCES, -1;
    *(uint64_t *)buffer = value_of(address);
    return 8;
}

ssize_t pwrite64(int descriptor, const void *buffer, size_t size, off64_t address) {
    if (!is(descriptor, "msr_safe")) return syscall(SYS_pwrite64, descriptor, buffer, size, address);
    if (!masks[address]) return errno = EACCES, -1;
    values[address] = (values[address] & ~masks[address]) | (*(const uint64_t *)buffer & masks[address]);
    return 8;
}

/* By byte offsets, as msr-safe 1.8 lays them out. */
int ioctl(int descriptor, unsigned long request, char *batch) {
    if (!is(descriptor, "msr_batch")) return syscall(SYS_ioctl, descriptor, request, batch);
    if (request != 0xC01063A2) return errno = ENOTTY, -1;
    char *operation = *(char **)(batch + 8);
    for (uint32_t i = 0; i < *(uint32_t *)batch; i++, operation += 32) {
        uint32_t address = *(uint32_t *)(operation + 8);
        if (!*(uint16_t *)(operation + 2) || !listed[address]) return errno = EACCES, -1;
        *(uint64_t *)(operation + 16) = value_of(address);
    }
    batches++;
    return 0;
}
