#include "counters.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "catalog.h"
#include "settings.h"

/* The words of a group's reading. */
enum { MEMBERS, TIME_ENABLED, TIME_RUNNING, FIRST_COUNT };
enum { SECOND = 1000000000, FASTEST_RATE_BITS = 46 };

struct counter {
    struct descriptor descriptor;
    uint64_t id;
    size_t group_size; /* Zero but for a group's leader, which its members follow. */
    uint32_t *metrics; /* Those that it adds to. */
    size_t metric_count;
};

/* Each thread has its own, so reading takes no lock. */
struct reader {
    struct reader *next;
    uint64_t read_at;
    bool unread[MOST_SYNCHRONOUS];
    uint64_t totals[MOST_SYNCHRONOUS];
    uint64_t words[]; /* Room for a new reading, and then each group's last. */
};

static struct counter *counters;
static size_t counter_count, group_count;
static _Atomic(struct reader *) readers;
static atomic_bool failed, multiplexed;
static unsigned generation = 1; /* Changes when the readers are freed. */
static _Thread_local struct {
    struct reader *reader;
    unsigned generation;
} own;

static size_t reading_words(void)
{
    return FIRST_COUNT + counter_count;
}

static size_t reader_size(void)
{
    return sizeof(struct reader) + (reading_words() + FIRST_COUNT * group_count + counter_count) * sizeof(uint64_t);
}

/* All perf descriptors share an inode, so only the event's id shows that the application has not reused the number.
 * System calls are raw here, as Score-P records the C library's as the application's I/O. */
static bool is_ours(const struct counter *counter)
{
    uint64_t id;
    return syscall(SYS_ioctl, counter->descriptor.number, PERF_EVENT_IOC_ID, &id) == 0 && id == counter->id;
}

int counters_add(struct frame *frame)
{
    struct counter counter = {frame->descriptor, 0, frame->index == 0, (uint32_t *)(void *)frame->payload,
                              frame->size / sizeof(uint32_t)};
    if (!counter.descriptor.open || syscall(SYS_ioctl, counter.descriptor.number, PERF_EVENT_IOC_ID, &counter.id) != 0)
        return EPROTO;
    if (catalog.count > MOST_SYNCHRONOUS || frame->index > counter_count ||
        (frame->index && counters[counter_count - frame->index].group_size != frame->index))
        return EPROTO;
    for (size_t i = 0; i < counter.metric_count; i++)
        if (counter.metrics[i] >= catalog.count)
            return EPROTO;
    struct counter *grown = reallocarray(counters, counter_count + 1, sizeof *grown);
    if (!grown)
        return ENOMEM;
    counters = grown;
    if (frame->index)
        counters[counter_count - frame->index].group_size++;
    else
        group_count++;
    counters[counter_count++] = counter;
    frame->payload = NULL;
    frame->descriptor.open = false;
    return 0;
}

/* Adds what a group has counted since `last`, scaled up for any time in which it had to share its counters. */
static void read_group(struct reader *reader, const struct counter *group, uint64_t *last, bool time_passed)
{
    uint64_t *now = reader->words;
    size_t size = (FIRST_COUNT + group->group_size) * sizeof *now;
    if (!is_ours(group) || syscall(SYS_read, group->descriptor.number, now, size) != (long)size) {
        failed = true;
        return;
    }
    if (last[MEMBERS]) {
        uint64_t enabled = now[TIME_ENABLED] - last[TIME_ENABLED], running = now[TIME_RUNNING] - last[TIME_RUNNING];
        if (enabled == 0 && time_passed) /* Its CPU went offline. */
            failed = true;
        if (running < enabled)
            multiplexed = true;
        if (running == 0 && enabled > 0)
            return; /* The next reading that has counts stands for this stretch too. */
        for (size_t i = 0; i < group->group_size; i++) {
            uint64_t increase = now[FIRST_COUNT + i] - last[FIRST_COUNT + i];
            if (increase >> FASTEST_RATE_BITS > enabled / SECOND) { /* It fell, or its channel reads all ones. */
                failed = true;
                continue;
            }
            if (running < enabled)
                increase = (uint64_t)((double)increase * (double)enabled / (double)running);
            for (size_t m = 0; m < group[i].metric_count; m++)
                reader->totals[group[i].metrics[m]] += increase;
        }
    }
    memcpy(last, now, size);
}

static uint64_t coarse_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * SECOND + now.tv_nsec;
}

static void read_all(struct reader *reader)
{
    uint64_t *last = reader->words + reading_words();
    bool time_passed = coarse_time() - reader->read_at > SECOND / 10;
    for (size_t i = 0; i < counter_count; i += counters[i].group_size) {
        read_group(reader, &counters[i], last, time_passed);
        last += FIRST_COUNT + counters[i].group_size;
    }
    reader->read_at = coarse_time();
    memset(reader->unread, true, catalog.count);
}

/* Not `malloc`: with Score-P's sampling this runs in a signal handler. */
static struct reader *own_reader(void)
{
    if (own.generation == generation)
        return own.reader;
    struct reader *reader = mmap(NULL, reader_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reader == MAP_FAILED) {
        failed = true;
        return NULL;
    }
    reader->next = readers;
    while (!atomic_compare_exchange_weak(&readers, &reader->next, reader))
        continue;
    own.generation = generation;
    return own.reader = reader;
}

/* The host asks for each metric once an event. So being asked for one again starts a new event, and one read of every
 * group serves all its metrics. */
uint64_t counters_value(int32_t metric)
{
    int application_errno = errno;
    uint64_t total = 0;
    struct reader *reader = own_reader();
    if (reader) {
        if (!reader->unread[metric])
            read_all(reader);
        reader->unread[metric] = false;
        total = reader->totals[metric] * catalog.metrics[metric].factor;
    }
    errno = application_errno;
    return total;
}

void counters_report(void)
{
    if (failed)
        complain(THIS_RANK, "some counters could not be read, so the synchronous values are too low. "
                            "The application may have closed their descriptors, or a CPU went offline.");
    if (multiplexed)
        tell(ONCE_A_NODE, "the events had to take turns on the counters, so the values are scaled estimates, and "
                          "unreliable for short regions. Choose fewer events, and run no other tool on the uncore.");
    if (readers && (readers->next || settings.launched))
        tell(ONCE_A_NODE, "each thread's synchronous values count the whole package. "
                          "Read them for one thread; a sum over threads or ranks counts the same events many times.");
}

void counters_close(void)
{
    for (struct reader *reader = readers, *next; reader; reader = next) {
        next = reader->next;
        munmap(reader, reader_size());
    }
    for (size_t i = 0; i < counter_count; i++) {
        if (is_ours(&counters[i]))
            descriptor_close(&counters[i].descriptor);
        free(counters[i].metrics);
    }
    free(counters);
    counters = NULL;
    readers = NULL;
    counter_count = group_count = 0;
    failed = multiplexed = false;
    generation++;
}
