/* What uncore_trace.h and observer.h declare. */
#pragma GCC visibility push(default)
#include "include/uncore_trace.h"
#include "observer.h"
#pragma GCC visibility pop

#include "names.h"
#include "objects/events.h"
#include "recorder.h"
#include "threads.h"

static bool may_be_observed;

static bool nobody_records(void) { return recorder_is_absent() && !current_observer(); }

static bool needs_no_handles(void) {
    return recorder_is_absent() && !__atomic_load_n(&may_be_observed, __ATOMIC_RELAXED);
}

static uint32_t number_of(const char *name) { return number_of_name(name, SIZE_MAX); }

void uncore_region_begin(const char *name) {
    if (!nobody_records()) begin_region(number_of(name), 0);
}

void uncore_region_end(const char *name) {
    if (!nobody_records()) end_region(number_of(name));
}

void uncore_region_work(const char *name, double amount, const char *unit, double model_bytes) {
    if (!nobody_records()) add_work(number_of(name), amount, number_of(unit), model_bytes);
}

uncore_handle uncore_handle_of(const char *name) { return needs_no_handles() ? NO_NAME : number_of(name); }

uncore_handle uncore_handle_of_n(const char *name, size_t length) {
    return needs_no_handles() ? NO_NAME : number_of_name(name, length);
}

void uncore_handle_begin(uncore_handle region) { begin_region(region, 0); }

void uncore_handle_end(uncore_handle region) { end_region(region == NO_NAME ? MOST_NAMES : region); }

void uncore_handle_work(uncore_handle region, double amount, const char *unit, double model_bytes) {
    if (!nobody_records()) add_work(region, amount, number_of(unit), model_bytes);
}

/* Only the library that `--objects` preloads has this. */
#pragma weak note_name

void uncore_name_memory(const void *address, size_t bytes, const char *name) {
    if (note_name) note_name(address, bytes, name);
}

void uncore_pause(void) { ask_recorder(PAUSE_MESSAGE); }

void uncore_resume(void) { ask_recorder(RESUME_MESSAGE); }

void uncore_observe_1(marker_observer wanted, uint32_t library) {
    __atomic_store_n(&may_be_observed, true, __ATOMIC_RELAXED);
    __atomic_store_n(&observed_library, library, __ATOMIC_RELAXED);
    __atomic_store_n(&observer, wanted, __ATOMIC_RELEASE);
}

const char *uncore_name_of_1(uint32_t number, size_t *length) { return text_of_name(number, length); }
