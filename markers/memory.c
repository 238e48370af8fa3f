#include "memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    HEADER_BLOCKS = (sizeof(struct shared) + BLOCK_BYTES - 1) / BLOCK_BYTES,
    SHARE_OF_ADDRESS_SPACE = 64, /* under `ulimit -v`, a backlog may take one part in so many */
    POPULATE = 23,               /* MADV_POPULATE_WRITE, from Linux 5.14 on */
};

char *segments[MOST_SEGMENTS];
static uint32_t blocks_used = HEADER_BLOCKS, blocks_in_file, backlog_used, most_backlog;

static uint32_t within_limit(int resource, uint64_t unit, uint32_t most) {
    struct rlimit limit;
    return getrlimit(resource, &limit) || limit.rlim_cur / unit > most ? most : (uint32_t)(limit.rlim_cur / unit);
}

static bool set_once(void **place, void *memory, size_t bytes) {
    void *none = NULL;
    if (__atomic_compare_exchange_n(place, &none, memory, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) return true;
    munmap(memory, bytes);
    return false;
}

/* The file has no name, and takes memory only where it is written. Its seal lets the recorder map it safely. */
struct shared *make_shared(int *file) {
    uint32_t count = within_limit(RLIMIT_FSIZE, SEGMENT_BYTES, MOST_SEGMENTS); /* more would raise SIGXFSZ */
    if (!count) {
        errno = EFBIG;
        return NULL;
    }
    blocks_in_file = count * SEGMENT_BLOCKS;
    most_backlog = within_limit(RLIMIT_AS, (uint64_t)SHARE_OF_ADDRESS_SPACE * BLOCK_BYTES, POOL_BLOCKS);
    *file = (int)syscall(SYS_memfd_create, "uncore-trace-markers", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*file < 0 || fchmod(*file, S_IRUSR | S_IWUSR) || ftruncate(*file, (off_t)count * SEGMENT_BYTES) ||
        fcntl(*file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
        return NULL;
    void *first = mmap(NULL, SEGMENT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, *file, 0);
    if (first == MAP_FAILED) return NULL;
    madvise(first, SEGMENT_BYTES, MADV_DONTDUMP);
    madvise(first, SEGMENT_BYTES, MADV_NOHUGEPAGE);
    return first;
}

bool adopt_shared(struct shared *made) { return set_once((void **)&segments[0], made, SEGMENT_BYTES); }

void unmap_shared(void) {
    for (int index = 0; index < MOST_SEGMENTS && segments[index]; index++) {
        munmap(segments[index], SEGMENT_BYTES);
        segments[index] = NULL;
    }
    blocks_used = HEADER_BLOCKS;
    backlog_used = 0;
}

/* The file's descriptor is closed, since the program may close or reuse any number. But mremap with an old size of 0
 * maps a shared file once more, from a mapped page on: here from the last page of the segment before. */
static bool map_segment(uint32_t index) {
    if (__atomic_load_n(&segments[index], __ATOMIC_ACQUIRE)) return true;
    if (!index || !map_segment(index - 1)) return false;
    size_t page = (size_t)getpagesize();
    char *mapped = mremap(segments[index - 1] + SEGMENT_BYTES - page, 0, page + SEGMENT_BYTES, MREMAP_MAYMOVE);
    if (mapped == MAP_FAILED) return false;
    munmap(mapped, page);
    set_once((void **)&segments[index], mapped + page, SEGMENT_BYTES);
    return true;
}

uint16_t take_block(bool for_backlog) {
    if (for_backlog && __atomic_load_n(&backlog_used, __ATOMIC_RELAXED) >= most_backlog) return NO_BLOCK;
    int error = errno;
    uint32_t block = __atomic_load_n(&blocks_used, __ATOMIC_RELAXED);
    bool has_room;
    do has_room = block < blocks_in_file && map_segment(block / SEGMENT_BLOCKS);
    while (has_room &&
           !__atomic_compare_exchange_n(&blocks_used, &block, block + 1, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    if (has_room) madvise(block_at(block), BLOCK_BYTES, POPULATE); /* or its page faults would count as the program's */
    errno = error;
    /* After a failure the backlog stays as it is, or every further marker would make a system call that fails. */
    if (for_backlog) __atomic_fetch_add(&backlog_used, has_room ? 1 : POOL_BLOCKS, __ATOMIC_RELAXED);
    return has_room ? (uint16_t)block : NO_BLOCK;
}

bool make_private(void **memory, size_t bytes) {
    if (__atomic_load_n(memory, __ATOMIC_ACQUIRE)) return true;
    int error = errno;
    void *made = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (made != MAP_FAILED) set_once(memory, made, bytes);
    errno = error;
    return made != MAP_FAILED;
}
