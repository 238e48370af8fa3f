/* Each thread's open regions and its ring. The interfaces for programs, LIKWID and Kokkos are built on these. */
#pragma once

#include <stdbool.h>

#include "layout.h"
#include "observer.h"

#define EXPORTED __attribute__((visibility("default")))
#define THREAD_LOCAL __attribute__((tls_model("initial-exec"))) _Thread_local /* any other model may allocate */

extern marker_observer observer;
extern uint32_t observed_library;

static inline marker_observer current_observer(void) { return __atomic_load_n(&observer, __ATOMIC_ACQUIRE); }

/* pthread_atfork, with any libc. */
void at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* Makes the system calls that the process's first marker would. */
void prepare_process(void);

void begin_region(uint32_t name, uint32_t flags);

/* Ends the innermost call of that name or, for NO_NAME, the innermost with PUSHED_FLAG. False if none is open. */
bool end_region(uint32_t name);

void add_work(uint32_t name, double amount, uint32_t unit, double model_bytes);

/* The sizes are multiples of a record's. If the ring is full, this waits for the recorder, for a second at most. */
void add_object_event(uint64_t time, uint32_t name, const void *event, size_t event_bytes, const void *stack,
                      size_t stack_bytes);

/* A thread's own sums for a region, which only LIKWID's interface has a use for. */
bool end_and_tally(uint32_t name);
void reset_tally(uint32_t name);
/* False if it is unknown, as the thread has too many. */
bool read_tally(uint32_t name, double *seconds, uint32_t *calls);
