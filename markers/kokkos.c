/* The Kokkos Tools interface. Kokkos looks these up by name, and calls them on the thread that launches the work. */
#include <stdlib.h>
#include <string.h>

#include "names.h"
#include "threads.h"

#define DEEP_COPY "Kokkos::deep_copy"

/* Kokkos::initialize(const InitializationSettings &), which came with the newer variable in release 3.7. */
extern void newer_kokkos(void) __asm__("_ZN6Kokkos10initializeERKNS_22InitializationSettingsE") __attribute__((weak));

static bool names_us(const char *value) { return value && strstr(value, "libuncore_trace_preload.so"); }

/* The recorder sets both variables. A newer Kokkos warns of the older one, and aborts if a script has changed one. */
__attribute__((constructor)) static void keep_one_variable(void) {
    const char *older = getenv("KOKKOS_PROFILE_LIBRARY"), *newer = getenv("KOKKOS_TOOLS_LIBS");
    if (!older || !newer) return;
    if (names_us(older) && (!names_us(newer) || newer_kokkos))
        unsetenv("KOKKOS_PROFILE_LIBRARY");
    else if (names_us(newer) && !names_us(older))
        unsetenv("KOKKOS_TOOLS_LIBS");
}

static uint32_t number_of(const char *label) { return number_of_name(label, SIZE_MAX); }

static void end_by_id(uint64_t id) { end_region(id == NO_NAME || id >= MOST_NAMES ? MOST_NAMES : (uint32_t)id); }

#define KERNEL(kind)                                                                                                   \
    EXPORTED void kokkosp_begin_parallel_##kind(const char *label, uint32_t device, uint64_t *id) {                    \
        (void)device;                                                                                                  \
        *id = number_of(label);                                                                                        \
        begin_region((uint32_t)*id, KERNEL_FLAG);                                                                      \
    }                                                                                                                  \
    EXPORTED void kokkosp_end_parallel_##kind(uint64_t id) { end_by_id(id); }

KERNEL(for)
KERNEL(reduce)
KERNEL(scan)

/* This one and the next have no use for their arguments, which the caller removes. */
EXPORTED void kokkosp_init_library(void) { prepare_process(); }
EXPORTED void kokkosp_begin_deep_copy(void) { begin_region(number_of(DEEP_COPY), KERNEL_FLAG); }
EXPORTED void kokkosp_end_deep_copy(void) { end_region(number_of(DEEP_COPY)); }

EXPORTED void kokkosp_push_profile_region(const char *label) { begin_region(number_of(label), PUSHED_FLAG); }
EXPORTED void kokkosp_pop_profile_region(void) { end_region(NO_NAME); }

EXPORTED void kokkosp_create_profile_section(const char *label, uint32_t *id) { *id = number_of(label); }
EXPORTED void kokkosp_start_profile_section(uint32_t id) { begin_region(id, 0); }
EXPORTED void kokkosp_stop_profile_section(uint32_t id) { end_by_id(id); }
