/* Marks regions for `uncore-trace record -m`. `uncore-trace config --cflags --libs` prints the flags.
 *
 * Any thread may call any of these at any time. Without a recorder they do nothing. None changes errno.
 */
#ifndef UNCORE_TRACE_H
#define UNCORE_TRACE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A region ends on the thread that began it. The name is copied. Regions may nest, recurse and overlap. */
void uncore_region_begin(const char *name);
void uncore_region_end(const char *name);

/* Adds an amount of work, in a unit such as "cells", to a region. Call it inside the region or after its end.
 * `model_bytes` is the memory traffic that you expect for one unit, or 0. */
void uncore_region_work(const char *name, double amount, const char *unit, double model_bytes);

/* The same without looking the name up. A handle holds in all threads of a process, and in its forked children. */
typedef uint32_t uncore_handle;
uncore_handle uncore_handle_of(const char *name);
uncore_handle uncore_handle_of_n(const char *name, size_t length); /* the name needs no NUL at its end */
void uncore_handle_begin(uncore_handle region);
void uncore_handle_end(uncore_handle region);
void uncore_handle_work(uncore_handle region, double amount, const char *unit, double model_bytes);

/* Names an array for `profile --objects`, until its memory is released. If it is a whole allocation, the name also
 * holds for what has happened to it so far. The name is copied. */
void uncore_name_memory(const void *address, size_t bytes, const char *name);

/* Stop and start the node's counters. They wait for the recorder, so keep them out of hot loops. */
void uncore_pause(void);
void uncore_resume(void);

#ifdef __cplusplus
}

namespace uncore {

/* A region that lasts as long as this object: `uncore::Region region("solve");` */
class Region {
  public:
    explicit Region(const char *name) : handle_(uncore_handle_of(name)) { uncore_handle_begin(handle_); }
    explicit Region(uncore_handle handle) : handle_(handle) { uncore_handle_begin(handle_); }
    ~Region() { uncore_handle_end(handle_); }
    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;

    void work(double amount, const char *unit, double model_bytes = 0) const {
        uncore_handle_work(handle_, amount, unit, model_bytes);
    }

  private:
    uncore_handle handle_;
};

} // namespace uncore
#endif

#endif
