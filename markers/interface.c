/* What uncore_trace.h declares. */
#pragma GCC visibility push(default)
#include "include/uncore_trace.h"
#pragma GCC visibility pop

#include "names.h"
#include "recorder.h"
#include "threads.h"

static uint32_t number_of(const char *name) { return number_of_name(name, SIZE_MAX); }

void uncore_region_begin(const char *name) {
    if (!recorder_is_absent()) begin_region(number_of(name), 0);
}

void uncore_region_end(const char *name) {
    if (!recorder_is_absent()) end_region(number_of(name));
}

void uncore_region_work(const char *name, double amount, const char *unit, double model_bytes) {
    if (!recorder_is_absent()) add_work(number_of(name), amount, number_of(unit), model_bytes);
}

uncore_handle uncore_handle_of(const char *name) { return recorder_is_absent() ? NO_NAME : number_of(name); }

uncore_handle uncore_handle_of_n(const char *name, size_t length) {
    return recorder_is_absent() ? NO_NAME : number_of_name(name, length);
}

void uncore_handle_begin(uncore_handle region) { begin_region(region, 0); }

void uncore_handle_end(uncore_handle region) { end_region(region == NO_NAME ? MOST_NAMES : region); }

void uncore_handle_work(uncore_handle region, double amount, const char *unit, double model_bytes) {
    if (!recorder_is_absent()) add_work(region, amount, number_of(unit), model_bytes);
}

void uncore_pause(void) { ask_recorder(PAUSE_MESSAGE); }

void uncore_resume(void) { ask_recorder(RESUME_MESSAGE); }
