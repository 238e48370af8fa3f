#include "collector.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "catalog.h"
#include "clock.h"
#include "helper.h"
#include "wire.h"

struct series {
    struct sample *samples;
    size_t count, room;
};

static struct collector {
    enum { UNTRIED, FAILED, RECORDING, HANDED_OVER, LOST } state;
    struct clock_mark start;
    char *folder;
    struct descriptor journal; /* Held here, so that the samples outlive a helper that is killed. */
    struct series *series;     /* One for each metric of the catalog. */
} collector;

static int take_journal(struct frame *frame)
{
    if (frame->kind != JOURNAL || collector.folder)
        return EPROTO;
    collector.folder = frame->payload;
    collector.journal = frame->descriptor;
    frame->payload = NULL;
    frame->descriptor.open = false;
    return 0;
}

static int take_samples(struct frame *frame)
{
    if (frame->kind != SAMPLES || frame->index >= catalog.count || frame->size % sizeof(struct sample))
        return EPROTO;
    struct series *series = &collector.series[frame->index];
    size_t count = series->count + frame->size / sizeof(struct sample);
    if (count > series->room) {
        size_t room = count + series->count / 4;
        struct sample *samples = reallocarray(series->samples, room, sizeof *samples);
        if (!samples)
            return ENOMEM;
        series->samples = samples;
        series->room = room;
    }
    if (frame->size)
        memcpy(series->samples + series->count, frame->payload, frame->size);
    series->count = count;
    return 0;
}

static void drop_samples(void)
{
    for (size_t i = 0; collector.series && i < catalog.count; i++) {
        free(collector.series[i].samples);
        collector.series[i] = (struct series){0};
    }
}

/* Appends the keys of the catalog to the payload, each ended by a zero byte. */
static int ask_with_keys(struct request request, frame_handler *handle)
{
    size_t size = request.size;
    for (size_t i = 0; i < catalog.count; i++)
        size += strlen(catalog.metrics[i].key) + 1;
    char *payload = malloc(size);
    if (!payload)
        return ENOMEM;
    char *end = request.size ? mempcpy(payload, request.payload, request.size) : payload;
    for (size_t i = 0; i < catalog.count; i++)
        end = stpcpy(end, catalog.metrics[i].key) + 1;
    request.payload = payload;
    request.size = size;
    int error = wire_ask(&helper, request, THIS_RANK, handle);
    free(payload);
    return error;
}

static bool start(void)
{
    /* A rank that started the node's shared helper keeps it. Any other starts its own, inside its own job's limits. */
    int error = descriptor_is_ours(&helper) ? 0 : helper_start(NULL);
    if (error) {
        helper_complain_of_start(THIS_RANK, error);
        return false;
    }
    collector.start = clock_mark();
    collector.series = calloc(catalog.count, sizeof *collector.series);
    error = collector.series ? ask_with_keys((struct request){.kind = RECORD}, take_journal) : ENOMEM;
    if (error)
        helper_complain_of_answer(THIS_RANK, error);
    return !error && collector.folder;
}

void collector_start(void)
{
    if (collector.state == UNTRIED)
        collector.state = start() ? RECORDING : FAILED;
    if (collector.state == FAILED)
        collector_disconnect();
}

static int collect(const struct descriptor *journal)
{
    struct clock_mark marks[] = {collector.start, clock_mark()};
    int error = ask_with_keys((struct request){COLLECT, 0, marks, sizeof marks, journal}, take_samples);
    if (error)
        drop_samples();
    return error;
}

static void complain_of_loss(int error, const char *consequence)
{
    complain(THIS_RANK, "the helper %s. %s\nThe samples that it took are in %s; run `uncore-trace recover` on that "
                        "folder if it has no traces.otf2.",
             wire_explain(error), consequence, collector.folder);
}

static void hand_over(void)
{
    int error = collect(NULL);
    collector.state = error ? LOST : HANDED_OVER;
    if (!error)
        return;
    bool salvaged = error != ENOMEM && descriptor_is_ours(&collector.journal) && helper_start(NULL) == 0 &&
                    collect(&collector.journal) == 0;
    complain_of_loss(error, salvaged ? "The series end where it stopped." : "This trace has no uncore samples.");
}

uint64_t collector_take(int32_t metric, struct sample **samples)
{
    if (collector.state == RECORDING)
        hand_over();
    if (!collector.series)
        return 0;
    struct series taken = collector.series[metric];
    collector.series[metric] = (struct series){0};
    *samples = taken.samples;
    return taken.count;
}

void collector_finish(void)
{
    descriptor_close(&collector.journal); /* NFS cannot remove a folder with an open file in it. */
    if (collector.state != RECORDING && collector.state != HANDED_OVER)
        return;
    struct request release = {.kind = RELEASE, .index = collector.state == HANDED_OVER};
    int error = wire_ask(&helper, release, THIS_RANK, NULL);
    if (error && collector.state == RECORDING)
        complain_of_loss(error, "The host did not ask for the samples.");
}

void collector_disconnect(void)
{
    descriptor_close(&helper);
    descriptor_close(&collector.journal);
}

void collector_free(void)
{
    collector_disconnect();
    drop_samples();
    free(collector.series);
    free(collector.folder);
    collector = (struct collector){0};
}
