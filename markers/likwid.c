/* LIKWID's marker interface for C and Fortran. Preloaded, these take the place of its own, which never start. */
#include <errno.h>
#include <limits.h>
#include <math.h>

#include "lookup.h"
#include "names.h"
#include "threads.h"

static uint32_t from_c(const char *tag) { return number_of_name(tag, SIZE_MAX); }

/* A Fortran string is padded with blanks, and its length is a hidden last argument. Older compilers pass an int. */
static uint32_t from_fortran(const char *tag, int length) {
    while (tag && length > 0 && tag[length - 1] == ' ') length--;
    return number_of_name(tag, length > 0 ? (size_t)length : 0);
}

/* A marker reads no counter, so there are no events to give. */
static void get_region(uint32_t name, int *event_count, double *time, int *count) {
    double seconds = NAN;
    uint32_t calls;
    bool known = read_tally(name, &seconds, &calls);
    if (event_count) *event_count = 0;
    if (time) *time = seconds;
    if (count) *count = !known ? -1 : calls > INT_MAX ? INT_MAX : (int)calls;
}

EXPORTED void likwid_markerInit(void) { prepare_process(); }
EXPORTED void likwid_markerThreadInit(void) {}
EXPORTED void likwid_markerNextGroup(void) {}
EXPORTED void likwid_markerClose(void) {}

/* The regions go into the trace, so no file of LIKWID's is written. */
EXPORTED int likwid_markerWriteFile(const char *path) {
    (void)path;
    return 0;
}

EXPORTED int likwid_markerRegisterRegion(const char *tag) {
    from_c(tag);
    return 0;
}

EXPORTED int likwid_markerStartRegion(const char *tag) {
    begin_region(from_c(tag), 0);
    return 0;
}

EXPORTED int likwid_markerStopRegion(const char *tag) { return end_and_tally(from_c(tag)) ? 0 : -EFAULT; }

EXPORTED int likwid_markerResetRegion(const char *tag) {
    reset_tally(from_c(tag));
    return 0;
}

EXPORTED void likwid_markerGetRegion(const char *tag, int *event_count, double *events, double *time, int *count) {
    (void)events;
    get_region(from_c(tag), event_count, time, count);
}

EXPORTED void likwid_markerinit_(void) { prepare_process(); }
EXPORTED void likwid_markerthreadinit_(void) {}
EXPORTED void likwid_markernextgroup_(void) {}
EXPORTED void likwid_markerclose_(void) {}
EXPORTED void likwid_markerwritefile_(void) {} /* it has no use for the path, which the caller removes */
EXPORTED void likwid_markerregisterregion_(const char *tag, int length) { from_fortran(tag, length); }
EXPORTED void likwid_markerstartregion_(const char *tag, int length) { begin_region(from_fortran(tag, length), 0); }
EXPORTED void likwid_markerstopregion_(const char *tag, int length) { end_and_tally(from_fortran(tag, length)); }
EXPORTED void likwid_markerresetregion_(const char *tag, int length) { reset_tally(from_fortran(tag, length)); }

EXPORTED void likwid_markergetregion_(const char *tag, int *event_count, double *events, double *time, int *count,
                                      int length) {
    (void)events;
    get_region(from_fortran(tag, length), event_count, time, count);
}

/* Programs ask these how much room likwid_markerGetRegion needs, and LIKWID's own fail unless it counts. So they are
 * LIKWID's if the program has started that itself, and otherwise tell of one group without events. */
static bool likwid_counts;

EXPORTED int perfmon_init(int count, const int *cpus) {
    int (*own)(int, const int *) = (int (*)(int, const int *))likwid_symbol(__func__);
    int status = own ? own(count, cpus) : -ENOSYS;
    likwid_counts |= !status;
    return status;
}

EXPORTED void perfmon_finalize(void) {
    void (*own)(void) = (void (*)(void))likwid_symbol(__func__);
    if (own) own();
    likwid_counts = false;
}

static int ask_likwid(const char *function, int group, int otherwise) {
    int (*own)(int) = likwid_counts ? (int (*)(int))likwid_symbol(function) : NULL;
    return own ? own(group) : otherwise;
}

EXPORTED int perfmon_getIdOfActiveGroup(void) { return ask_likwid(__func__, 0, 0); }
EXPORTED int perfmon_getNumberOfGroups(void) { return ask_likwid(__func__, 0, 1); }
EXPORTED int perfmon_getNumberOfEvents(int group) { return ask_likwid(__func__, group, 0); }
EXPORTED int perfmon_getNumberOfMetrics(int group) { return ask_likwid(__func__, group, 0); }
