/* A stand-in for Score-P. It loads metric plugins, keeps Score-P's call order and frees what Score-P frees.
 *
 * Its arguments are steps, which it takes in order: see `step`. Unless one is `begin`, it begins at once, as a serial
 * program does. It prints one tab-separated line for each metric, sample and mark. Its clock ticks 2.5 times a
 * nanosecond of CLOCK_MONOTONIC_RAW, from an origin of its own. It shares no header with the plugin. */
#define _GNU_SOURCE
#include <assert.h>
#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

typedef struct {
    char *name, *description;
    int mode, type, base;
    int64_t exponent;
    char *unit;
} Properties;

typedef struct {
    uint64_t time, value;
} Pair;

typedef struct {
    uint32_t version;
    int run_per, sync;
    uint64_t delta_t;
    int32_t (*initialize)(void);
    void (*finalize)(void);
    Properties *(*get_event_info)(char *);
    int32_t (*add_counter)(char *);
    uint64_t (*get_current_value)(int32_t);
    void *get_optional_value;
    void (*set_clock_function)(uint64_t (*)(void));
    uint64_t (*get_all_values)(int32_t, Pair **);
    void (*synchronize)(bool, int);
    uint64_t reserved[92];
} Info;

static_assert(sizeof(Info) == 832 && offsetof(Info, initialize) == 24 && offsetof(Info, synchronize) == 88, "Info");
static_assert(sizeof(Properties) == 48 && offsetof(Properties, exponent) == 32, "Properties");

enum { PER_THREAD = 0, PER_HOST = 2, STRICTLY_SYNC = 0, ASYNC = 3, BEGIN = 0, BEGIN_MPP = 1, END = 2, MOST = 4096 };

static struct plugin {
    void *library;
    Info info;
    int count;
    struct {
        Properties *properties;
        bool heads_array;
        int32_t id;
    } metrics[MOST];
} plugins[2];
static int plugin_count;
static bool responsible = true, collects = true;

static uint64_t ticks(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return ((uint64_t)now.tv_sec * 1000000000 + now.tv_nsec) / 2 * 5 + (1ULL << 60);
}

static const char *variable(const char *name, const char *otherwise)
{
    return getenv(name) ? getenv(name) : otherwise;
}

static void load(struct plugin *plugin, const char *name, const char *separators)
{
    char text[256];
    snprintf(text, sizeof text, "lib%s.so", name);
    if (!(plugin->library = dlopen(text, RTLD_NOW)))
        fprintf(stderr, "%s\n", dlerror()), abort();
    snprintf(text, sizeof text, "SCOREP_MetricPlugin_%s_get_info", name);
    Info info = plugin->info = ((Info(*)(void))dlsym(plugin->library, text))();
    assert(info.version == 1);
    assert(info.sync == ASYNC ? info.run_per == PER_HOST : info.sync == STRICTLY_SYNC && info.run_per == PER_THREAD);
    info.set_clock_function(ticks);
    assert(info.initialize() == 0);

    snprintf(text, sizeof text, "SCOREP_METRIC_%s", name);
    for (char *letter = text; *letter; letter++)
        *letter = toupper(*letter);
    char *list = strdup(variable(text, ""));
    for (char *token = strtok(list, separators); token; token = strtok(NULL, separators)) {
        printf("token\t%s\n", token);
        Properties *array = info.get_event_info(token);
        assert(array);
        for (Properties *each = array; each->name; each++, plugin->count++) {
            plugin->metrics[plugin->count].properties = each;
            plugin->metrics[plugin->count].heads_array = each == array;
            plugin->metrics[plugin->count].id = -1;
            printf("metric\t%s\t%s\t%s\t%d\t%d\t%d\t%" PRId64 "\n", each->name, each->description, each->unit,
                   each->mode, each->type, each->base, each->exponent);
        }
        if (!array->name)
            free(array); /* Score-P leaks it, which would hide the plugin's own leaks. */
    }
    free(list);
}

static void add_counters(int sync)
{
    for (struct plugin *plugin = plugins; plugin < plugins + plugin_count; plugin++)
        for (int i = 0; plugin->info.sync == sync && i < plugin->count; i++) {
            int32_t id = plugin->info.add_counter(plugin->metrics[i].properties->name);
            assert(id >= 0 || sync == ASYNC);
            plugin->metrics[i].id = id;
        }
}

static void synchronize(int mode)
{
    for (struct plugin *plugin = plugins; plugin < plugins + plugin_count; plugin++)
        if (plugin->count)
            plugin->info.synchronize(responsible || plugin->info.sync != ASYNC, mode);
}

static void begin(int mode)
{
    if (responsible)
        add_counters(ASYNC);
    synchronize(mode);
}

/* A region's entry or exit. */
static void mark(const char *label)
{
    printf("mark\t%s\t%" PRIu64 "\n", label, ticks());
    for (struct plugin *plugin = plugins; plugin < plugins + plugin_count; plugin++)
        for (int i = plugin->count; plugin->info.sync == STRICTLY_SYNC && i--;) {
            errno = EDOM;
            uint64_t value = plugin->info.get_current_value(plugin->metrics[i].id);
            assert(errno == EDOM);
            printf("value\t%s\t%s\t%" PRIu64 "\n", plugin->metrics[i].properties->name, label, value);
        }
}

static void finish(void)
{
    synchronize(END);
    for (struct plugin *plugin = plugins; plugin < plugins + plugin_count; plugin++)
        for (int i = plugin->count; collects && plugin->info.sync == ASYNC && i--;) {
            Pair *pairs = NULL;
            uint64_t count = plugin->metrics[i].id < 0 ? 0 : plugin->info.get_all_values(plugin->metrics[i].id, &pairs);
            for (uint64_t n = 0; n < count; n++)
                printf("sample\t%s\t%" PRIu64 "\t%" PRIu64 "\n", plugin->metrics[i].properties->name, pairs[n].time,
                       pairs[n].value);
            free(pairs);
        }
    for (struct plugin *plugin = plugins; plugin < plugins + plugin_count; plugin++) {
        plugin->info.finalize();
        for (int i = plugin->count; i--;) {
            free(plugin->metrics[i].properties->name);
            if (plugin->metrics[i].heads_array)
                free(plugin->metrics[i].properties);
        }
        dlclose(plugin->library);
    }
    memset(plugins, 0, sizeof plugins); /* Leaves no pointer that could hide a leak. */
}

static void touch(size_t pages)
{
    size_t page = sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < pages; i++)
        memory[i * page] = 1;
    munmap(memory, pages * page);
}

static void nap(long milliseconds)
{
    for (struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000}; nanosleep(&left, &left);)
        continue;
}

static void *worker(void *pages)
{
    add_counters(STRICTLY_SYNC);
    mark("thread-enter");
    touch((size_t)pages);
    mark("thread-exit");
    return NULL;
}

static void on_timer(int number)
{
    (void)number;
}

/* Puts pipes in place of every descriptor, as a program might that closes all and opens its own. */
static int reused[2];
static void reuse_descriptors(void)
{
    closefrom(3);
    assert(pipe2(reused, O_NONBLOCK) == 0 && write(reused[1], "application's own", 17) == 17);
    for (int number = 5; number < 200; number++)
        dup2(reused[0], number);
}

static void check_reused(void)
{
    char text[64];
    for (int number = 5; reused[0] && number < 200; number++)
        assert(fcntl(number, F_GETFD) == 0);
    assert(!reused[0] || read(reused[0], text, sizeof text) == 17);
}

static void step(const char *name, const char *argument)
{
    long number = atol(argument);
    pthread_t thread;
    if (!strcmp(name, "begin")) { /* MPI_Init, on a rank that is responsible (1) or not (0) */
        responsible = number;
        begin(BEGIN_MPP);
    } else if (!strcmp(name, "mark")) {
        mark(argument);
    } else if (!strcmp(name, "touch")) {
        touch(number);
    } else if (!strcmp(name, "sleep")) {
        nap(number);
    } else if (!strcmp(name, "pause")) { /* until the test has had its look */
        puts("paused");
        fflush(stdout);
        getchar();
    } else if (!strcmp(name, "thread")) {
        pthread_create(&thread, NULL, worker, (void *)number);
        pthread_join(thread, NULL);
    } else if (!strcmp(name, "fork")) { /* a child that waits for its input to end, or not, and calls exit */
        fflush(stdout);
        if (fork() == 0) {
            assert(freopen("/dev/null", "w", stdout));
            while (number && getchar() != EOF)
                continue;
            exit(0);
        }
    } else if (!strcmp(name, "reap")) { /* all children, so this never ends if the helper is one */
        int status;
        while (wait(&status) > 0)
            printf("reaped\t%d\n", status);
    } else if (!strcmp(name, "reuse-descriptors")) {
        reuse_descriptors();
    } else if (!strcmp(name, "chdir")) {
        assert(chdir(argument) == 0 && clearenv() == 0);
    } else if (!strcmp(name, "no-collect")) { /* as Score-P with profiling on */
        collects = false;
    } else if (!strcmp(name, "raise")) {
        fflush(stdout);
        signal(number, SIG_DFL);
        raise(number);
    } else if (!strcmp(name, "exit")) {
        exit(number);
    } else {
        assert(!strcmp(name, "ignore-sigchld") || !strcmp(name, "timer")); /* taken before the plugins load */
    }
}

int main(int count, char **steps)
{
    bool serial = true;
    for (int i = 1; i < count; i++) {
        serial &= strncmp(steps[i], "begin=", 6) != 0;
        if (!strcmp(steps[i], "ignore-sigchld"))
            signal(SIGCHLD, SIG_IGN);
        if (!strcmp(steps[i], "timer")) {
            sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, NULL);
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
        }
    }
    const char *separators = variable("SCOREP_METRIC_PLUGINS_SEP", ",");
    char *names = strdup(variable("SCOREP_METRIC_PLUGINS", "")), *rest = names;
    for (char *name; (name = strtok_r(rest, separators, &rest));)
        load(&plugins[plugin_count++], name, separators);
    free(names);
    atexit(check_reused);
    atexit(finish);
    add_counters(STRICTLY_SYNC);
    if (serial)
        begin(BEGIN);
    puts("main");
    for (int i = 1; i < count; i++) {
        char *argument = steps[i], *name = strsep(&argument, "=");
        step(name, argument ? argument : "");
    }
    return 0;
}
