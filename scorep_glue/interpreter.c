#include "interpreter.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool go_up(char *path, int levels)
{
    while (levels--) {
        char *slash = strrchr(path, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    return true;
}

/* The library is PACKAGES/uncore_plugin/lib/NAME.so, perhaps behind a symbolic link. */
static bool find_packages(char *path)
{
    static const char home[] = "/uncore_plugin/lib";
    Dl_info library;
    if (!dladdr(home, &library) || !realpath(library.dli_fname, path) || !go_up(path, 1))
        return false;
    size_t length = strlen(path);
    return length >= strlen(home) && strcmp(path + length - strlen(home), home) == 0 && go_up(path, 2);
}

/* PACKAGES is PREFIX/lib/pythonX.Y/site-packages in a virtual or conda environment and in Python's own tree. */
static bool find_beside_packages(struct interpreter *interpreter)
{
    static const char tail[] = "/bin/" PYTHON_NAME;
    char *path = strcpy(interpreter->program, interpreter->packages);
    return go_up(path, 3) && strlen(path) + sizeof tail <= PATH_MAX && access(strcat(path, tail), X_OK) == 0;
}

void interpreter_find(struct interpreter *interpreter)
{
    const char *chosen = getenv("UNCORE_PYTHON");
    if (!find_packages(interpreter->packages))
        interpreter->packages[0] = '\0';
    if (chosen && *chosen)
        snprintf(interpreter->program, PATH_MAX, "%s", chosen);
    else if (!find_beside_packages(interpreter))
        strcpy(interpreter->program, PYTHON_NAME);
}
