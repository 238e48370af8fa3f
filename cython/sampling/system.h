/* The few things that Cython cannot say: atomics, futexes and raw system calls. */
#pragma once

#include <linux/futex.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define load_acquire(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
#define store_release(address, value) __atomic_store_n(address, value, __ATOMIC_RELEASE)
#define finish_loads() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define take_next(counter) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)

static inline uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

/* Sleeps while *word is `value`, until the absolute deadline. 0 is no deadline. */
static inline void futex_wait(uint32_t *word, uint32_t value, uint64_t deadline_ns) {
    struct timespec deadline = {(time_t)(deadline_ns / 1000000000u), (long)(deadline_ns % 1000000000u)};
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value, deadline_ns ? &deadline : NULL, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

static inline void futex_wake(uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0); }

/* Not libc's read, which is a cancellation point and which Score-P's I/O recording wraps. */
static inline long raw_read(int descriptor, void *buffer, size_t size) {
    return syscall(SYS_read, descriptor, buffer, size);
}

/* Asks for the shortest time slice. From Linux 6.12 on, such a thread goes ahead of a busy one when it wakes. */
static inline void wake_promptly(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes;
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0 && attributes.policy == 0) {
        attributes.runtime_ns = 100000;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}
