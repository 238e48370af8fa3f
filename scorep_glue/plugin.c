/* The callbacks that Score-P and lo2s call. None of them may fail in a way that the host does not survive. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "abi.h"
#include "catalog.h"
#include "clock.h"
#include "collector.h"
#include "counters.h"
#include "helper.h"
#include "settings.h"

#define ENTRY_(plugin) SCOREP_MetricPlugin_##plugin##_get_info
#define ENTRY(plugin) ENTRY_(plugin)

static bool synchronous, described;
static pid_t owner;

/* A forked child that calls `exit` goes through the last callbacks too, and must leave the recording alone. */
static bool forked(void)
{
    return getpid() != owner;
}

static int32_t initialize(void)
{
    static bool watching_forks;
    owner = getpid();
    /* The helper learns of a crash from the end of its channel, which a child would hold open. */
    if (!watching_forks)
        watching_forks = pthread_atfork(NULL, NULL, collector_disconnect) == 0;
    return 0;
}

/* The first token brings the metrics of the whole list, and the others none. Null would abort the application. */
static struct properties *get_event_info(char *token)
{
    if (described)
        return calloc(1, sizeof(struct properties));
    described = true;
    if (settings_load())
        catalog_load();
    else
        complain(ONCE_A_NODE, "cannot find the variable that lists %s. Nothing is recorded.", token);
    enforce_strictness();
    return catalog_properties();
}

/* No metric is refused here, even if nothing can be recorded: Score-P would add an error of its own for each
 * asynchronous one, and abort for a synchronous one. */
static int32_t add_counter(char *name)
{
    if (!synchronous && !forked()) {
        collector_start();
        enforce_strictness();
    }
    return catalog_find(name);
}

/* By the first call every rank has its catalog, so a shared helper that records nothing can go. */
static void synchronize(bool responsible, int mode)
{
    if (mode != SYNCHRONIZE_END && (synchronous || !responsible))
        descriptor_close(&helper);
}

/* The recording ends here rather than in `synchronize`, so that it covers the regions that the host closes at exit. */
static uint64_t get_all_values(int32_t id, struct sample **samples)
{
    *samples = NULL;
    return forked() || id < 0 || (size_t)id >= catalog.count ? 0 : collector_take(id, samples);
}

static void finalize(void)
{
    if (!forked()) {
        collector_finish();
        counters_report();
        enforce_strictness_at_exit();
    }
    collector_free();
    counters_close();
    catalog_free();
    settings_free();
    described = false;
}

__attribute__((visibility("default"))) struct plugin_info ENTRY(PLUGIN)(void)
{
    synchronous = settings_synchronous();
    return (struct plugin_info){
        .version = 1,
        .run_per = synchronous ? PER_THREAD : PER_HOST,
        .synchronicity = synchronous ? STRICTLY_SYNCHRONOUS : ASYNCHRONOUS,
        .shortest_gap = synchronous ? 0 : UINT64_MAX,
        .initialize = initialize,
        .finalize = finalize,
        .get_event_info = get_event_info,
        .add_counter = add_counter,
        .get_current_value = counters_value,
        .set_clock_function = clock_set_host,
        .get_all_values = get_all_values,
        .synchronize = synchronize,
    };
}
