/* Asynchronous mode, on the one rank of a node that is responsible: a helper records, and hands over at the end. */
#pragma once

#include "abi.h"

/* Only the first call does anything. */
void collector_start(void);

/* Passes a metric's samples to the caller, who frees them. The first call ends the recording. */
uint64_t collector_take(int32_t metric, struct sample **samples);

/* Ends the recording, and lets the helper drop its own trace if the host has taken the samples. */
void collector_finish(void);

/* Closes the descriptors and says nothing to the helper. Safe in a fork handler. */
void collector_disconnect(void);
void collector_free(void);
