#include "election.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "helper.h"
#include "settings.h"

/* A leader may be between `bind` and `listen`, or its queue may be full. */
enum { ATTEMPTS = 100, PAUSE_NS = 10000000 };

static bool peer_is_this_user(int number)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(number, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

enum role elect(struct descriptor *result)
{
    /* An abstract name is no file: it cannot be redirected, and it goes when its helper does. */
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "uncore-trace/%u/%lx/%llx", geteuid(),
                          helper_identity(), (unsigned long long)settings.digest);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;

    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        *result = descriptor_adopt(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
        if (!result->open)
            break;
        if (bind(result->number, (struct sockaddr *)&name, size) == 0) {
            if (listen(result->number, SOMAXCONN) == 0)
                return LEADER;
            break;
        }
        if (errno != EADDRINUSE)
            break;
        if (connect(result->number, (struct sockaddr *)&name, size) == 0) {
            if (peer_is_this_user(result->number))
                return FOLLOWER;
            break;
        }
        descriptor_close(result);
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    }
    descriptor_close(result);
    return ALONE;
}
