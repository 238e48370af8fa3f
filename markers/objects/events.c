#include "events.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../clock.h"
#include "../names.h"
#include "../recorder.h"
#include "../threads.h"
#include "heap.h"
#include "next.h"

extern char *__libc_stack_end __attribute__((weak));
extern void __sanitizer_get_allocated_size(void) __attribute__((weak));

enum { SMALLEST_PAGE = 4096, ABOVE_MAIN = 1 << 16 };
#define LARGEST_STACK ((size_t)1 << 40) /* under `ulimit -s unlimited`, the mappings lie further down than this */

size_t least_bytes;
/* Set while the thread notes an event, which may allocate, and while it forks, when a child has its parent's ring. */
static THREAD_LOCAL bool is_barred;

/* A sanitizer's allocator must see the program's own calls, and would object to the copying of a stack. */
static void read_setting(void) {
    const char *size = __sanitizer_get_allocated_size ? NULL : secure_getenv(OBJECTS_VARIABLE);
    size_t least = 0;
    while (size && *size >= '0' && *size <= '9') least = 10 * least + (size_t)(*size++ - '0');
    if (least) find_modules();
    least_bytes = least ? least : SIZE_MAX;
}

bool prepare_events(void) {
    if (!find_next()) return false;
    if (!least_bytes && environ) read_setting();
    return true;
}

/* The kernel reads the mask before it finds that there is no such action. */
static bool is_readable(uintptr_t address) {
    return syscall(SYS_rt_sigprocmask, ~0, address, NULL, sizeof(uint64_t)) && errno == EINVAL;
}

/* A thread's descriptor lies right above its stack. A coroutine's stack can end anywhere, so each page is tried. */
static size_t stack_bytes_from(uintptr_t start) {
    uintptr_t tops[] = {&__libc_stack_end ? (uintptr_t)__libc_stack_end : 0, (uintptr_t)pthread_self()};
    uintptr_t end = start + MOST_STACK_COPY, page = (start | (SMALLEST_PAGE - 1)) + 1;
    for (size_t index = 0; index < sizeof tops / sizeof *tops; index++)
        if (start < tops[index] && tops[index] < end) end = tops[index];
    while (page < end && is_readable(page)) page += SMALLEST_PAGE;
    return ((page < end ? page : end) - start) / sizeof(struct record) * sizeof(struct record);
}

/* Stores those that an unwinder needs, and returns the stack pointer. 0 on another architecture. */
static inline __attribute__((always_inline)) uintptr_t read_registers(uint64_t *registers) {
#if defined(__x86_64__)
    __asm__ volatile("mov %%rbx, 8(%0); mov %%rbp, 48(%0); mov %%rsp, 56(%0); lea 0(%%rip), %%rax; mov %%rax, 64(%0);"
                     "mov %%r12, 104(%0); mov %%r13, 112(%0); mov %%r14, 120(%0); mov %%r15, 128(%0)"
                     :
                     : "D"(registers)
                     : "rax", "memory");
    return registers[7];
#elif defined(__aarch64__)
    __asm__ volatile("stp x19, x20, [%0, 152]; stp x21, x22, [%0, 168]; stp x23, x24, [%0, 184];"
                     "stp x25, x26, [%0, 200]; stp x27, x28, [%0, 216]; stp x29, x30, [%0, 232];"
                     "mov x9, sp; adr x10, .; stp x9, x10, [%0, 248]"
                     :
                     : "r"(registers)
                     : "x9", "x10", "memory");
    return registers[31];
#else
    (void)registers;
    return 0;
#endif
}

/* The recorder unwinds the copy, as it does a sample's. That takes no lock here, and finds Python's functions too. */
__attribute__((noinline)) void note_event(enum object_event_kind kind, const void *address, size_t bytes,
                                          uint64_t since, uint32_t name) {
    if (is_barred || !least_bytes || !is_watching() || recorder_is_absent()) return;
    int error = errno;
    is_barred = true;
    struct {
        struct object_event event;
        uint64_t registers[EVENT_REGISTERS];
    } head = {.event = {since, (uintptr_t)address, bytes, kind, 0}};
    uintptr_t stack = kind == HEAP_BLOCK || kind == MAPPING ? read_registers(head.registers) : 0;
    size_t stack_bytes = head.event.stack_bytes = stack ? (uint32_t)stack_bytes_from(stack) : 0;
    add_object_event(read_nanoseconds(), name, &head, stack_bytes ? sizeof head : sizeof head.event, (void *)stack,
                     stack_bytes);
    is_barred = false;
    errno = error;
}

void note_name(const void *address, size_t bytes, const char *name) {
    if (address && bytes && is_watching())
        note_event(NAMED_RANGE, address, bytes, read_nanoseconds(), number_of_name(name, SIZE_MAX));
}

/* Two of the Kokkos Tools interface. A device's memory has no samples. */
struct kokkos_space {
    char name[64];
};

EXPORTED void kokkosp_allocate_data(struct kokkos_space space, const char *label, const void *address, uint64_t bytes) {
    if (bytes >= least_bytes && strstr(space.name, "Host")) note_name(address, bytes, label);
}

EXPORTED void kokkosp_deallocate_data(struct kokkos_space space, const char *label, const void *address,
                                      uint64_t bytes) {
    (void)label;
    if (bytes >= least_bytes && strstr(space.name, "Host"))
        note_event(NAME_REMOVED, address, bytes, read_nanoseconds(), NO_NAME);
}

static void bar_thread(void) { is_barred = true; }
static void admit_thread(void) { is_barred = false; }

static void note_main_stack(void) {
    struct rlimit limit;
    if (!&__libc_stack_end || getrlimit(RLIMIT_STACK, &limit)) return;
    size_t bytes = limit.rlim_cur < LARGEST_STACK ? limit.rlim_cur : LARGEST_STACK;
    note_event(MAIN_STACK, __libc_stack_end - bytes, bytes + ABOVE_MAIN, 0, NO_NAME);
}

/* After the constructor of threads.c, so that a child has given up its parent's ring when it is admitted. */
__attribute__((constructor(200))) static void start_watching(void) {
    prepare_events();
    if (is_watching() && !is_malloc_ours()) least_bytes = SIZE_MAX;
    at_fork(bar_thread, admit_thread, admit_thread);
    note_event(WATCHING, NULL, 0, 0, NO_NAME);
    note_main_stack();
}
