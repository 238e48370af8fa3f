/* Version 1 of Score-P's metric plugin interface, which lo2s shares. Declared here, so that no Score-P is needed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PER_THREAD = 0, PER_HOST = 2 };
enum { STRICTLY_SYNCHRONOUS = 0, ASYNCHRONOUS = 3 };
enum { ACCUMULATED_START = 0 };
enum { VALUE_UINT64 = 1 };
enum { BASE_BINARY = 0, BASE_DECIMAL = 1 };
enum { SYNCHRONIZE_END = 2 };

/* The host frees the name and the array, and never the description or the unit. */
struct properties {
    char *name;
    const char *description;
    int mode;
    int value_type;
    int base;
    int64_t exponent;
    const char *unit;
};

struct sample {
    uint64_t time;
    uint64_t value;
};

struct plugin_info {
    uint32_t version;
    int run_per;
    int synchronicity;
    uint64_t shortest_gap;
    int32_t (*initialize)(void);
    void (*finalize)(void);
    struct properties *(*get_event_info)(char *token);
    int32_t (*add_counter)(char *name);
    uint64_t (*get_current_value)(int32_t id);
    bool (*get_optional_value)(int32_t id, uint64_t *value);
    void (*set_clock_function)(uint64_t (*clock)(void));
    uint64_t (*get_all_values)(int32_t id, struct sample **samples);
    void (*synchronize)(bool responsible, int mode);
    uint64_t reserved[92];
};

_Static_assert(sizeof(void *) != 8 || (sizeof(struct plugin_info) == 832 && sizeof(struct properties) == 48),
               "the layout differs from Score-P's");
