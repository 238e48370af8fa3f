/* Starts the helper process, and holds this process's one channel to it. */
#pragma once

#include "descriptor.h"
#include "messages.h"

extern struct descriptor helper;

void helper_locate(void);

/* Tells apart the installations that a helper can come from. */
unsigned long helper_identity(void);

/* Connects `helper` to a new process, which also answers on `listener` if given. Returns 0 or an error number. */
int helper_start(const struct descriptor *listener);

void helper_complain_of_start(enum audience audience, int error);
void helper_complain_of_answer(enum audience audience, int error);
