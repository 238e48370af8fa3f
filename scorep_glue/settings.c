#include "settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "launchers.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { DEFAULT_TIMEOUT_S = 120, LONGEST_TIMEOUT_S = 86400 };

struct settings settings;

/* With these the helper would load Score-P and this plugin again, or look for another Python's files. */
static const char *const WITHHELD[] = {"LD_PRELOAD=", "LD_AUDIT=", "SCOREP_", "LO2S_", "PYTHONHOME="};
static const char *const DECISIVE[] = {"UNCORE_", "UPE_", "LIBPFM_", "LD_LIBRARY_PATH=", "SLURM_JOB_ID="};
static const char *const PASSED_ON[] = {"SCOREP_ENABLE_PROFILING=", "SCOREP_ENABLE_TRACING=", "SCOREP_TOTAL_MEMORY=",
                                        "SCOREP_TIMER=", "SCOREP_METRIC_PLUGINS_SEP="};

static bool starts_with_any(const char *text, const char *const *prefixes, size_t count)
{
    while (count--)
        if (strncmp(text, prefixes[count], strlen(prefixes[count])) == 0)
            return true;
    return false;
}

/* Whether a variable holds `word`, in any case and with any spaces around it. */
static bool holds(const char *variable, const char *word)
{
    static const char spaces[] = " \t\r\n";
    const char *text = getenv(variable);
    if (!text)
        return false;
    text += strspn(text, spaces);
    if (strncasecmp(text, word, strlen(word)) != 0)
        return false;
    text += strlen(word);
    return text[strspn(text, spaces)] == '\0';
}

bool settings_synchronous(void)
{
    return holds("UNCORE_MODE", "sync");
}

static bool host_is_lo2s(void)
{
    return strncmp(program_invocation_short_name, "lo2s", 4) == 0 || !getenv("SCOREP_METRIC_PLUGINS");
}

/* The host hands the list over in pieces and never says which is the last, so it is read whole from its variable. */
static const char *event_list(void)
{
    static const char *const forms[] = {"LO2S_METRIC_%s", "SCOREP_METRIC_%s", "LO2S_METRIC_%s_PLUGIN",
                                        "SCOREP_METRIC_%s_PLUGIN"};
    char plugin[] = QUOTED(PLUGIN), variable[64];
    for (char *letter = plugin; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z') /* not toupper, which depends on the locale */
            *letter += 'A' - 'a';
    for (size_t i = host_is_lo2s() ? 0 : 1; i < COUNT(forms); i++) {
        snprintf(variable, sizeof variable, forms[i], plugin);
        const char *list = getenv(variable);
        if (list && *list)
            return list;
    }
    return NULL;
}

/* Digests are added up, so the order of the environment does not matter. */
static void digest(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    settings.digest += (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9;
}

static bool append(char **list, const char *head, const char *tail)
{
    while (*list)
        list++;
    if (asprintf(list, "%s%s", head, tail) >= 0)
        return true;
    *list = NULL;
    return false;
}

static bool copy_environment(void)
{
    for (char **entry = environ; *entry; entry++) {
        if (starts_with_any(*entry, PASSED_ON, COUNT(PASSED_ON)) && !append(settings.words, *entry, ""))
            return false;
        if (!starts_with_any(*entry, WITHHELD, COUNT(WITHHELD)) && !append(settings.environment, *entry, ""))
            return false;
        if (starts_with_any(*entry, DECISIVE, COUNT(DECISIVE)) && strncmp(*entry, "UNCORE_OUTPUT=", 14) != 0)
            digest(*entry);
    }
    return true;
}

static void read_own_variables(void)
{
    static const char *const yes[] = {"1", "true", "yes", "on"};
    for (size_t i = 0; i < COUNT(yes); i++)
        settings.strict |= holds("UNCORE_STRICT", yes[i]);

    const char *timeout = getenv("UNCORE_TIMEOUT_S");
    long seconds = timeout ? strtol(timeout, NULL, 10) : 0;
    settings.timeout_s = seconds < 1 || seconds > LONGEST_TIMEOUT_S ? DEFAULT_TIMEOUT_S : (int)seconds;

    const char *rank = rank_on_node();
    settings.launched = rank != NULL;
    settings.first_on_node = !rank || strtol(rank, NULL, 10) == 0;
}

bool settings_load(void)
{
    enum { OWN_WORDS = 5 };
    read_own_variables();
    const char *list = event_list();
    if (!list)
        return false;

    size_t entries = 0;
    while (environ[entries])
        entries++;
    settings.words = calloc(entries + OWN_WORDS + 1, sizeof(char *));
    settings.environment = calloc(entries + 1, sizeof(char *));
    char *folder = getcwd(NULL, 0);
    bool loaded = settings.words && settings.environment && append(settings.words, "plugin=", QUOTED(PLUGIN)) &&
                  append(settings.words, "host=", host_is_lo2s() ? "lo2s" : "scorep") &&
                  append(settings.words, "mode=", settings_synchronous() ? "sync" : "async") &&
                  append(settings.words, "folder=", folder ? folder : "") && append(settings.words, "list=", list) &&
                  copy_environment();
    free(folder);
    for (char **word = settings.words; loaded && *word; word++)
        digest(*word);
    return loaded;
}

static void free_list(char **list)
{
    for (char **entry = list; entry && *entry; entry++)
        free(*entry);
    free(list);
}

void settings_free(void)
{
    free_list(settings.words);
    free_list(settings.environment);
    settings = (struct settings){0};
}
