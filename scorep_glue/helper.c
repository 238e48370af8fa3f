#include "helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "interpreter.h"
#include "settings.h"
#include "wire.h"

enum { CHANNEL_NUMBER = 3, LISTENER_NUMBER = 4 };

/* The first fork leaves the application with no child that its own `wait` could meet. A failed import ends in silence,
 * as the library reports it. */
static const char BOOTSTRAP[] = "import os, site, sys\n"
                                "if os.fork(): os._exit(0)\n"
                                "if sys.argv[1] and sys.argv[1] not in sys.path: site.addsitedir(sys.argv[1])\n"
                                "try: from uncore_plugin.scorep.helper import main\n"
                                "except ImportError: sys.exit(1)\n"
                                "main(sys.argv[2:])";

struct descriptor helper;
static struct interpreter python;

void helper_locate(void)
{
    interpreter_find(&python);
}

unsigned long helper_identity(void)
{
    struct stat status;
    return stat(python.packages, &status) == 0 ? status.st_ino ^ status.st_dev << 20 : 0;
}

static char **command_line(bool listens)
{
    char *fixed[] = {python.program,  "-I", "-c", (char *)BOOTSTRAP, python.packages, "protocol=" QUOTED(PROTOCOL),
                     listens ? "listens=1" : "listens="};
    size_t words = 0;
    while (settings.words[words])
        words++;
    char **line = malloc(sizeof fixed + (words + 1) * sizeof *line);
    if (line)
        memcpy(mempcpy(line, fixed, sizeof fixed), settings.words, (words + 1) * sizeof *line);
    return line;
}

/* Not `fork`, which would copy the application's page tables and run its MPI's fork handlers. */
static int spawn(pid_t *child, int channel, const struct descriptor *listener)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);

    char **line = command_line(listener != NULL);
    bool prepared = line && posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0) == 0 &&
                    posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDOUT_FILENO) == 0 &&
                    (fcntl(STDERR_FILENO, F_GETFD) == 0 ||
                     posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDERR_FILENO) == 0) &&
                    posix_spawn_file_actions_adddup2(&files, channel, CHANNEL_NUMBER) == 0 &&
                    (!listener || posix_spawn_file_actions_adddup2(&files, listener->number, LISTENER_NUMBER) == 0);
    int error = prepared ? posix_spawnp(child, line[0], &files, &attributes, line, settings.environment) : ENOMEM;
    free(line);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* The status says nothing, and is not there at all if the application ignores SIGCHLD or reaps the child itself. */
static int reap(pid_t child)
{
    for (long waited_ms = 0; waited_ms < settings.timeout_s * 1000L; waited_ms += 2) {
        if (waitpid(child, NULL, WNOHANG) != 0)
            return 0;
        for (struct timespec left = {.tv_nsec = 2000000}; nanosleep(&left, &left) != 0 && errno == EINTR;)
            continue;
    }
    kill(child, SIGKILL);
    waitpid(child, NULL, WNOHANG);
    return ETIMEDOUT;
}

int helper_start(const struct descriptor *listener)
{
    int ends[2];
    pid_t child;
    descriptor_close(&helper);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    helper = descriptor_adopt(ends[0]);
    struct descriptor far_end = descriptor_adopt(ends[1]);
    int error = helper.open && far_end.open ? spawn(&child, far_end.number, listener) : EMFILE;
    descriptor_close(&far_end);
    if (!error)
        error = reap(child);
    if (error)
        descriptor_close(&helper);
    return error;
}

void helper_complain_of_start(enum audience audience, int error)
{
    complain(audience,
             "cannot start the helper with %s: %s. Nothing is recorded.\n"
             "Set UNCORE_PYTHON to the Python that uncore-trace is installed in.",
             python.program, strerror(error));
}

void helper_complain_of_answer(enum audience audience, int error)
{
    complain(audience,
             "the helper %s. Nothing is recorded.\n"
             "Check that `%s -m uncore_plugin --version` works, or set UNCORE_PYTHON to a Python where it does.",
             wire_explain(error), python.program);
}
