#include "messages.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "settings.h"

static bool complained;

/* In one write, so that the lines of several ranks do not mix. */
static void print(const char *format, va_list arguments)
{
    struct utsname system;
    bool named = settings.launched && uname(&system) == 0;
    char *text, *line;
    if (vasprintf(&text, format, arguments) < 0)
        return;
    int size = asprintf(&line, "uncore-trace%s%s: %s\n", named ? " on " : "", named ? system.nodename : "", text);
    free(text);
    if (size < 0)
        return;
    while (write(STDERR_FILENO, line, size) < 0 && errno == EINTR)
        continue;
    free(line);
}

void tell(enum audience audience, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (audience == THIS_RANK || settings.first_on_node)
        print(format, arguments);
    va_end(arguments);
}

void complain(enum audience audience, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    /* The launcher kills all ranks when one ends, so a strict rank cannot leave the message to another. */
    if (audience == THIS_RANK || settings.first_on_node || settings.strict)
        print(format, arguments);
    va_end(arguments);
    complained = true;
}

/* Not `exit`, which would enter the host again. */
static void end_process(void)
{
    fflush(NULL);
    _exit(1);
}

static bool must_end(void)
{
    if (complained && settings.strict)
        tell(THIS_RANK, "ending with status 1, as UNCORE_STRICT is set.");
    return complained && settings.strict;
}

void enforce_strictness(void)
{
    if (must_end())
        end_process();
}

void enforce_strictness_at_exit(void)
{
    Dl_info library;
    if (!must_end())
        return;
    /* Unloading a library runs its exit handlers at once, so this one must stay. */
    if (!dladdr(&complained, &library) || !dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD) || atexit(end_process))
        end_process();
}
