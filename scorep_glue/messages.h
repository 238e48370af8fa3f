/* What the user is told, and UNCORE_STRICT. */
#pragma once

enum audience {
    ONCE_A_NODE, /* Every rank would say the same, so only the first of a node does. */
    THIS_RANK,
};

__attribute__((format(printf, 2, 3))) void tell(enum audience audience, const char *format, ...);

/* Like `tell`, for something that spoils the measurement. */
__attribute__((format(printf, 2, 3))) void complain(enum audience audience, const char *format, ...);

/* Ends the process with status 1 if it is strict and has complained. */
void enforce_strictness(void);

/* The same, but only after the host has finished its own trace. */
void enforce_strictness_at_exit(void);
