#include "threads.h"

#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"
#include "memory.h"
#include "names.h"
#include "recorder.h"

#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define INLINE static inline __attribute__((always_inline))

/* Before glibc 2.34, a program that has no threads lacks the first two. glibc has the third, and musl the fourth. */
#pragma weak pthread_key_create
#pragma weak pthread_setspecific
extern int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *) __attribute__((weak));
#pragma weak pthread_atfork

enum { MOST_TALLIES = 1024, PAUSE_NS = 200000, PATIENCE_NS = 1000000000 };

struct call {
    uint64_t since;
    uint32_t name, flags;
};

struct tally {
    uint64_t time;
    uint32_t name, calls;
};

/* The ring always has room for the ends of the calls whose begins are in it. A begin that finds no room waits in
 * `calls`, and is stored with its own time once there is some. So a visit is stored whole or not at all, and never
 * without those around it. */
struct thread {
    _Alignas(128) struct shared *shared;
    struct ring *ring;
    struct record *next;
    uint64_t written;
    uint64_t limit;    /* the records up to here have blocks */
    uint64_t recycled; /* so many blocks were used again */
    uint32_t index, depth, stored, too_deep;
    bool announced, has_tallies;
    bool has_waited_in_vain; /* for room, so it does not wait again until there has been some */
    volatile bool busy; /* a signal handler may have interrupted a marker */
    struct call calls[DEEPEST];
    struct tally tallies[MOST_TALLIES];
};

static void *all_threads[MOST_RINGS]; /* a `struct thread` for each ring that was ever taken */
static bool taken[MOST_RINGS];
static THREAD_LOCAL struct thread *own;
static THREAD_LOCAL struct thread *forked; /* has no ring yet */
static pthread_key_t ending;
static bool has_key;
static uint64_t first_cycles, first_nanoseconds;

marker_observer observer;
uint32_t observed_library;

INLINE void tell_observer(enum record_kind kind, uint32_t name, uint32_t detail, double amount, double model_bytes) {
    marker_observer told = current_observer();
    if (unlikely(told)) told(&(struct marker){observed_library, kind, name, detail, amount, model_bytes});
}

INLINE uint64_t now(void) { return in_cycles ? read_cycles() : read_nanoseconds(); }

static bool add_block(struct thread *self) {
    uint64_t place = self->limit / BLOCK_RECORDS;
    uint16_t block = NO_BLOCK;
    if (place < OWN_BLOCKS)
        block = take_block(false);
    else if (self->recycled < __atomic_load_n(&self->ring->read, __ATOMIC_ACQUIRE) / BLOCK_RECORDS)
        block = self->ring->blocks[self->recycled++ % RING_BLOCKS];
    else if (place - self->recycled < RING_BLOCKS && !__atomic_load_n(&self->shared->abandoned, __ATOMIC_RELAXED))
        block = take_block(true);
    if (block == NO_BLOCK) return false;
    self->ring->blocks[place % RING_BLOCKS] = block;
    self->limit += BLOCK_RECORDS;
    return true;
}

INLINE struct record *next_record(struct thread *self) {
    if (unlikely(self->written % BLOCK_RECORDS == 0)) {
        void *block = block_at(self->ring->blocks[self->written / BLOCK_RECORDS % RING_BLOCKS]);
        self->next = block ? block : (void *)self->ring; /* it is damaged already, and the program must not crash */
    }
    self->written++;
    return self->next++;
}

INLINE void put(struct thread *self, uint64_t time, enum record_kind kind, uint32_t name, uint32_t detail) {
    *next_record(self) = (struct record){time, (uint16_t)kind, (uint16_t)name, detail};
}

INLINE void publish(struct thread *self) { __atomic_store_n(&self->ring->written, self->written, __ATOMIC_RELEASE); }

/* Stores the begins that wait, if that leaves room for `more` records. */
INLINE bool store_begins(struct thread *self, uint32_t more) {
    uint32_t thread_records = 2, needed = 2 * self->depth - self->stored + thread_records + more;
    while (unlikely(self->limit - self->written < needed))
        if (!add_block(self)) return false;
    if (unlikely(!self->announced)) put(self, 0, THREAD_BEGIN, NO_NAME, (uint32_t)syscall(SYS_gettid));
    self->announced = true;
    for (struct call *call = &self->calls[self->stored]; call < &self->calls[self->depth]; call++)
        put(self, call->since, REGION_BEGIN, call->name, call->flags);
    self->stored = self->depth;
    publish(self);
    return true;
}

static void end_thread(void *unused) {
    struct thread *self = own;
    (void)unused;
    if (!self) return;
    own = NULL;
    if (self->stored < self->depth && !store_begins(self, 0))
        self->ring->troubles[DROPPED_VISITS] += self->depth - self->stored;
    if (self->announced) put(self, now(), THREAD_END, NO_NAME, 0);
    publish(self);
    __atomic_store_n(&taken[self->index], false, __ATOMIC_RELEASE);
}

/* The child goes on in the regions that were open, with memory of its own once it calls a marker. */
static void after_fork(void) {
    struct thread *self = forked = own ? own : forked;
    own = NULL;
    unmap_shared();
    memset(taken, 0, sizeof taken);
    for (int index = 0; index < MOST_RINGS; index++)
        if (all_threads[index]) ((struct thread *)all_threads[index])->ring = NULL;
    if (!self) return;
    taken[self->index] = true;
    for (uint32_t depth = 0; depth < self->depth; depth++) {
        self->calls[depth].since = now();
        self->calls[depth].flags |= INHERITED_FLAG;
    }
}

void at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    if (__register_atfork)
        __register_atfork(before, in_parent, in_child, NULL);
    else if (pthread_atfork)
        pthread_atfork(before, in_parent, in_child);
}

__attribute__((constructor(199))) static void watch_threads(void) {
    first_cycles = read_cycles_in_order();
    first_nanoseconds = read_nanoseconds();
    has_key = pthread_key_create && pthread_setspecific && !pthread_key_create(&ending, end_thread);
    at_fork(NULL, NULL, after_fork);
}

static struct thread *take_free_thread(void) {
    for (uint32_t index = 0; index < MOST_RINGS; index++)
        if (!__atomic_load_n(&taken[index], __ATOMIC_RELAXED) &&
            !__atomic_exchange_n(&taken[index], true, __ATOMIC_ACQUIRE)) {
            if (!make_private(&all_threads[index], sizeof(struct thread))) {
                __atomic_store_n(&taken[index], false, __ATOMIC_RELEASE);
                return NULL;
            }
            struct thread *self = all_threads[index];
            if (self->has_tallies) memset(self->tallies, 0, sizeof self->tallies);
            self->depth = self->too_deep = self->has_tallies = 0;
            self->index = index;
            return self;
        }
    return NULL;
}

/* The ring of an earlier thread with that index goes on. A forked child has none yet. */
static bool give_ring(struct thread *self, struct shared *shared) {
    uint32_t index = self->index, used = 0;
    if (!self->ring) {
        uint16_t block = take_block(false);
        if (block == NO_BLOCK) return false;
        self->ring = block_at(block);
        self->written = self->limit = self->recycled = 0;
        __atomic_store_n(&shared->ring_blocks[index], block, __ATOMIC_RELEASE);
    }
    while (used <= index && !__atomic_compare_exchange_n(&shared->rings_used, &used, index + 1, true, __ATOMIC_RELEASE,
                                                         __ATOMIC_RELAXED)) {}
    self->shared = shared;
    return true;
}

static struct thread *start_thread(void) {
    struct shared *shared = attach();
    if (!shared) return NULL;
    struct thread *self = forked ? forked : take_free_thread();
    if (!self || !give_ring(self, shared)) {
        if (self && !forked) __atomic_store_n(&taken[self->index], false, __ATOMIC_RELEASE);
        __atomic_fetch_add(&shared->markers_without_ring, 1, __ATOMIC_RELAXED);
        return NULL;
    }
    self->stored = self->announced = self->busy = 0;
    for (uint32_t depth = 0; depth < self->depth; depth++) share_name(shared, self->calls[depth].name);
    if (has_key) pthread_setspecific(ending, self);
    forked = NULL;
    return own = self;
}

void prepare_process(void) { attach(); }

/* The calling thread, which must be given to `release`. NULL if the marker is to do nothing. */
INLINE struct thread *acquire(void) {
    struct thread *self = own;
    if (unlikely(!self) && (recorder_is_absent() || !(self = start_thread()))) return NULL;
    if (unlikely(self->busy)) {
        self->ring->troubles[IN_SIGNAL_HANDLERS]++;
        return NULL;
    }
    self->busy = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return self;
}

INLINE void release(struct thread *self) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    self->busy = false;
}

void begin_region(uint32_t name, uint32_t flags) {
    tell_observer(REGION_BEGIN, name, flags, 0, 0);
    struct thread *self = acquire();
    if (!self) return;
    if (unlikely(!share_name(self->shared, name))) {
        self->ring->troubles[BAD_HANDLES]++;
    } else if (unlikely(self->depth == DEEPEST)) {
        self->ring->troubles[TOO_DEEP]++;
        self->too_deep++;
    } else {
        self->calls[self->depth++] = (struct call){now(), name, flags};
        store_begins(self, 0);
    }
    release(self);
}

/* The name's, or a free one for it, or NULL. */
static struct tally *find_tally(struct thread *self, uint32_t name) {
    for (uint32_t step = 0; step < MOST_TALLIES; step++) {
        struct tally *tally = &self->tallies[(name + step) % MOST_TALLIES];
        if (tally->name == name || tally->name == NO_NAME) return tally;
    }
    return NULL;
}

INLINE bool end_call(struct thread *self, uint32_t name, bool tallied) {
    uint64_t time = now();
    uint32_t place = self->depth;
    if (unlikely(self->too_deep)) {
        self->too_deep--;
        return true;
    }
    while (place && !(name ? self->calls[place - 1].name == name : self->calls[place - 1].flags & PUSHED_FLAG)) place--;
    if (unlikely(!place)) {
        self->ring->troubles[ENDS_WITHOUT_BEGIN]++;
        if (share_name(self->shared, name)) self->ring->unmatched_name = name;
        return false;
    }
    struct call *call = &self->calls[--place];
    struct tally *tally = tallied ? find_tally(self, name) : NULL;
    if (tally) {
        *tally = (struct tally){tally->time + (time > call->since ? time - call->since : 0), name, tally->calls + 1};
        self->has_tallies = true;
    }
    if (unlikely(self->stored < self->depth)) store_begins(self, 0);
    if (place < self->stored) {
        put(self, time, REGION_END, call->name, 0);
        publish(self);
        self->stored--;
    } else {
        self->ring->troubles[DROPPED_VISITS]++;
    }
    if (unlikely(place < --self->depth)) memmove(call, call + 1, (self->depth - place) * sizeof *call);
    return true;
}

INLINE bool end(uint32_t name, bool tallied) {
    tell_observer(REGION_END, name, 0, 0, 0);
    struct thread *self = acquire();
    if (!self) return true;
    bool was_open = end_call(self, name, tallied);
    release(self);
    return was_open;
}

bool end_region(uint32_t name) { return end(name, false); }

bool end_and_tally(uint32_t name) { return end(name, true); }

void add_work(uint32_t name, double amount, uint32_t unit, double model_bytes) {
    tell_observer(REGION_WORK, name, unit, amount, model_bytes);
    struct thread *self = acquire();
    if (!self) return;
    if (!share_name(self->shared, name) || !share_name(self->shared, unit)) {
        self->ring->troubles[BAD_HANDLES]++;
    } else if (!store_begins(self, 2)) {
        self->ring->troubles[DROPPED_WORK]++;
    } else {
        put(self, now(), REGION_WORK, name, unit);
        memcpy(next_record(self), (double[]){amount, model_bytes}, sizeof(struct record));
        publish(self);
    }
    release(self);
}

/* A lost allocation or release would put samples on the wrong object. So a thread that outruns the recorder waits. */
static bool wait_for_room(struct thread *self, uint32_t records) {
    bool has_room = store_begins(self, records);
    if (!has_room && !self->has_waited_in_vain) {
        uint64_t began = read_nanoseconds();
        while (!has_room && read_nanoseconds() - began < PATIENCE_NS &&
               !__atomic_load_n(&self->shared->abandoned, __ATOMIC_RELAXED)) {
            syscall(SYS_nanosleep, &(struct timespec){0, PAUSE_NS}, NULL); /* libc's is a cancellation point */
            has_room = store_begins(self, records);
        }
        self->ring->troubles[WAITED_MICROSECONDS] += (read_nanoseconds() - began) / 1000;
    }
    self->has_waited_in_vain = !has_room;
    return has_room;
}

static void put_bytes(struct thread *self, const char *bytes, size_t count) {
    for (size_t at = 0; at < count; at += sizeof(struct record))
        memcpy(next_record(self), bytes + at, sizeof(struct record));
}

void add_object_event(uint64_t time, uint32_t name, const void *event, size_t event_bytes, const void *stack,
                      size_t stack_bytes) {
    struct thread *self = acquire();
    if (!self) return;
    uint32_t records = (uint32_t)((event_bytes + stack_bytes) / sizeof(struct record));
    if (name != NO_NAME && !share_name(self->shared, name)) {
        self->ring->troubles[BAD_HANDLES]++;
    } else if (!wait_for_room(self, 1 + records)) {
        self->ring->troubles[DROPPED_OBJECT_EVENTS]++;
    } else {
        put(self, time, OBJECT_EVENT, name, records);
        put_bytes(self, event, event_bytes);
        put_bytes(self, stack, stack_bytes);
        publish(self);
    }
    release(self);
}

void reset_tally(uint32_t name) {
    struct thread *self = acquire();
    if (!self) return;
    struct tally *tally = find_tally(self, name);
    if (!tally || tally->calls) self->ring->troubles[LIKWID_RESETS]++;
    if (tally) tally->time = tally->calls = 0;
    release(self);
}

bool read_tally(uint32_t name, double *seconds, uint32_t *calls) {
    struct thread *self = acquire();
    if (!self) return false;
    struct tally *tally = find_tally(self, name);
    if (tally) {
        double cycles = (double)(read_cycles_in_order() - first_cycles);
        double nanoseconds = (double)(read_nanoseconds() - first_nanoseconds);
        *seconds = (double)tally->time * 1e-9 * (in_cycles ? nanoseconds / cycles : 1);
        *calls = tally->calls;
    }
    release(self);
    return tally;
}
