/* Preloaded, it makes the plain files x86_adapt/node/0 and 1 behave as x86_adapt's devices do.
 * $KNOBS has a line for each knob: its number, its mask, whether it is in PCI space, and for a counter the number of
 * its control. Node N has the MSRs of package N and the PCI boxes of the other, as when Ubox ids are swapped.
 * An enabled counter gains 1000 on package 0 and 2000 on package 1 at each read, unless the package is frozen.
 * Every write is printed: package, knob, and the register's new value. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST = 1000, GLOBAL_CONTROL = 1, ENABLE = 1 << 22 };
static struct { uint64_t mask; int pci, control; } knobs[MOST] = {{.mask = 1}};
static uint64_t values[2][MOST];
static int frozen[2];

__attribute__((constructor)) static void load(void) {
    FILE *file = fopen(getenv("KNOBS"), "r");
    unsigned long mask;
    int number, pci, control;
    while (fscanf(file, "%d %lx %d %d", &number, &mask, &pci, &control) == 4)
        knobs[number].mask = mask, knobs[number].pci = pci, knobs[number].control = control;
    fclose(file);
}

static int package_of(int descriptor, off64_t knob) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    const char *node = readlink(link, path, sizeof path - 1) > 0 ? strstr(path, "x86_adapt/node/") : NULL;
    return node ? atoi(strrchr(node, '/') + 1) ^ knobs[knob].pci : -1;
}

ssize_t pread64(int descriptor, void *buffer, size_t size, off64_t knob) {
    int package = package_of(descriptor, knob % MOST);
    if (package < 0) return syscall(SYS_pread64, descriptor, buffer, size, knob);
    if (size != 8 || !knobs[knob].mask) return errno = ENXIO, -1;
    if (knobs[knob].control && values[package][knobs[knob].control] & ENABLE && !frozen[package])
        values[package][knob] += 1000 * (package + 1);
    if (knobs[knob].pci && getenv("NO_PCI")) values[package][knob] = 0;
    *(uint64_t *)buffer = (values[package][knob] & knobs[knob].mask) >> __builtin_ctzll(knobs[knob].mask);
    return 8;
}

/* As in the driver, a setting is shifted up and not masked. */
ssize_t pwrite64(int descriptor, const void *buffer, size_t size, off64_t knob) {
    int package = package_of(descriptor, knob % MOST);
    if (package < 0) return syscall(SYS_pwrite64, descriptor, buffer, size, knob);
    if (size != 8 || !knobs[knob].mask) return errno = ENXIO, -1;
    uint64_t *value = &values[package][knob], setting = *(const uint64_t *)buffer;
    *value = (*value & ~knobs[knob].mask) | setting << __builtin_ctzll(knobs[knob].mask);
    if (knob == GLOBAL_CONTROL) frozen[package] = *value >> 31 & 1, *value = 0;
    printf("%d %ld %lx\n", package, (long)knob, knob == GLOBAL_CONTROL ? frozen[package] : *value);
    return 8;
}
