/* Finds the Python that this library was installed into. */
#pragma once

#include <limits.h>

struct interpreter {
    char program[PATH_MAX];  /* A path, or a name to look up in PATH. */
    char packages[PATH_MAX]; /* The folder that holds `uncore_plugin`; empty for a library that was copied elsewhere. */
};

void interpreter_find(struct interpreter *interpreter);
