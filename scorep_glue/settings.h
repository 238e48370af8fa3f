/* What the job asks of the plugin. Copied before `main`, as the application may change its environment or folder. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define QUOTED_(word) #word
#define QUOTED(word) QUOTED_(word)

struct settings {
    bool strict;
    bool first_on_node; /* False only where the launcher says that this is a later rank of its node. */
    bool launched;      /* An MPI launcher or batch system started this process. */
    int timeout_s;
    char **words;       /* NAME=VALUE arguments for the helper. */
    char **environment; /* The helper's. */
    uint64_t digest;    /* Equal in processes that would get the same answer from a helper. */
};

extern struct settings settings;

bool settings_synchronous(void);

/* False if memory ran out, or if no variable holds an event list. */
bool settings_load(void);
void settings_free(void);
