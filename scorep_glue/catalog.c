#include "catalog.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "counters.h"
#include "election.h"
#include "helper.h"
#include "wire.h"

/* How often a rank turns to a shared helper that then goes away, before it starts one for itself. */
enum { ELECTIONS = 3 };

struct catalog catalog;

static int add_metric(struct frame *frame)
{
    struct {
        int64_t base, exponent;
        uint64_t factor;
    } numbers;
    const char *texts[4], *next = frame->payload + sizeof numbers;
    if (frame->size < sizeof numbers)
        return EPROTO;
    memcpy(&numbers, frame->payload, sizeof numbers);
    for (size_t i = 0; i < 4; i++) {
        if (next > frame->payload + frame->size)
            return EPROTO;
        texts[i] = next;
        next += strlen(next) + 1;
    }
    struct metric *metrics = reallocarray(catalog.metrics, catalog.count + 1, sizeof *metrics);
    if (!metrics)
        return ENOMEM;
    catalog.metrics = metrics;
    metrics[catalog.count++] = (struct metric){
        .storage = frame->payload,
        .key = texts[0],
        .name = texts[1],
        .description = texts[2],
        .unit = texts[3],
        .base = numbers.base == 2 ? BASE_BINARY : BASE_DECIMAL,
        .exponent = numbers.exponent,
        .factor = numbers.factor,
    };
    frame->payload = NULL;
    return 0;
}

static int take_frame(struct frame *frame)
{
    return frame->kind == METRIC ? add_metric(frame) : frame->kind == COUNTER ? counters_add(frame) : EPROTO;
}

static int describe(struct descriptor *channel)
{
    int error = wire_ask(channel, (struct request){.kind = DESCRIBE}, ONCE_A_NODE, take_frame);
    if (error) {
        counters_close();
        catalog_free();
    }
    return error;
}

void catalog_load(void)
{
    struct descriptor shared = {0};
    enum role role = FOLLOWER;
    helper_locate();
    for (int round = 0; round < ELECTIONS && (role = elect(&shared)) == FOLLOWER; round++) {
        int error = describe(&shared);
        descriptor_close(&shared);
        if (error == ETIMEDOUT || error == EMFILE)
            helper_complain_of_answer(ONCE_A_NODE, error);
        if (!error || error == ETIMEDOUT || error == EMFILE)
            return;
    }
    int error = helper_start(role == LEADER ? &shared : NULL);
    descriptor_close(&shared);
    if (error)
        helper_complain_of_start(ONCE_A_NODE, error);
    else if ((error = describe(&helper)))
        helper_complain_of_answer(ONCE_A_NODE, error);
}

struct properties *catalog_properties(void)
{
    struct properties *list = calloc(catalog.count + 1, sizeof *list);
    for (size_t i = 0; list && i < catalog.count; i++) {
        const struct metric *metric = &catalog.metrics[i];
        list[i] = (struct properties){
            .name = strdup(metric->name),
            .description = metric->description,
            .mode = ACCUMULATED_START,
            .value_type = VALUE_UINT64,
            .base = metric->base,
            .exponent = metric->exponent,
            .unit = metric->unit,
        };
        if (!list[i].name)
            break;
    }
    return list;
}

int32_t catalog_find(const char *name)
{
    for (size_t i = 0; i < catalog.count; i++)
        if (strcmp(catalog.metrics[i].name, name) == 0)
            return (int32_t)i;
    return -1;
}

void catalog_free(void)
{
    while (catalog.count)
        free(catalog.metrics[--catalog.count].storage);
    free(catalog.metrics);
    catalog.metrics = NULL;
}
