/* Single-steps itself on x86-64. At each instruction it writes what perf would sample, and backtrace()'s answer. */
#define _GNU_SOURCE
#include <alloca.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>
#define KEEP __attribute__((noipa))

static FILE *samples;
static char *stack_end;
static volatile long sink;

static void put(const void *data, long size) {
    fwrite(&size, sizeof size, 1, samples);
    fwrite(data, 1, size, samples);
}

static void on_step(int number, siginfo_t *info, void *context) {
    static const int order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_RIP,
                                REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs, registers[17];
    void *callers[64];
    for (int i = 0; i < 17; i++)
        registers[i] = saved[order[i]];
    put(registers, sizeof registers);
    put((char *)saved[REG_RSP], stack_end - (char *)saved[REG_RSP]);
    put(callers + 2, (backtrace(callers, 64) - 2) * sizeof *callers); /* without this handler and its trampoline */
}

static KEEP void flip_stepping(void) {
    __asm__ volatile("pushfq; .cfi_adjust_cfa_offset 8; xorq $0x100, (%rsp); popfq; .cfi_adjust_cfa_offset -8");
}

static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }

static KEEP void sort(int n) {
    int *numbers = alloca(n * sizeof(int));
    struct timespec now;
    for (int i = 0; i < n; i++)
        numbers[i] = -i;
    qsort(numbers, n, sizeof(int), compare);
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

static KEEP void descend(int depth) {
    depth ? descend(depth - 1) : sort(3);
    sink++;
}

static void on_signal(int number) {
    flip_stepping();
    sink++;
    flip_stepping();
    sink++;
}

int main(int count, char **words) {
    void *first;
    stack_end = (char *)words;
    samples = fopen(words[1], "w");
    backtrace(&first, 1); /* loads libgcc */
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    signal(SIGUSR1, on_signal);
    if (count > 2) {
        raise(SIGUSR1);
    } else {
        flip_stepping();
        descend(3);
        flip_stepping();
    }
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;)
        putchar(c);
    return fclose(samples);
}
