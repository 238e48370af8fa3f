/* One helper answers all ranks of a node: the first to bind a name starts it, and the others connect to that name. */
#pragma once

#include "descriptor.h"

enum role {
    ALONE,    /* The name is another user's, or cannot be had. */
    LEADER,   /* `socket` listens, and is for the helper that this process must start. */
    FOLLOWER, /* `socket` is connected to a helper of the same user. */
};

enum role elect(struct descriptor *socket);
