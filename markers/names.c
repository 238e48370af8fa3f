#include "names.h"

#include <string.h>

#include "memory.h"

enum { SLOTS = 2 * MOST_NAMES };

static uint16_t slots[SLOTS]; /* a hash table that only grows */
static struct name names[MOST_NAMES];
static void *texts[TEXT_BLOCKS]; /* each is made when the first name goes into it */
static uint32_t names_used = FIRST_NAME, text_used;

static uint32_t hash_of(const char *text, size_t length) {
    uint64_t hash = length, word = 0;
    size_t at = 0;
    for (; at + sizeof word <= length; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
        hash ^= hash >> 32;
    }
    for (word = 0; at < length; at++) word = word << 8 | (unsigned char)text[at];
    return (uint32_t)((hash ^ word) * 0x9E3779B97F4A7C15u >> 47);
}

/* Takes `amount` from a supply, within one of its pieces. Returns where that starts, or -1. */
static int64_t take(uint32_t *used, uint32_t amount, uint32_t supply, uint32_t piece) {
    uint32_t before = __atomic_load_n(used, __ATOMIC_RELAXED), start;
    do {
        start = before % piece + amount > piece ? before - before % piece + piece : before;
        if (amount > supply - start) return -1;
    } while (!__atomic_compare_exchange_n(used, &before, start + amount, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return start;
}

static char *text_at(uint32_t start) { return (char *)texts[start / BLOCK_BYTES] + start % BLOCK_BYTES; }

static size_t kept_of(size_t length) { return length > LONGEST_NAME ? LONGEST_NAME : length; }

static uint16_t new_name(const char *text, size_t length) {
    int64_t start = take(&text_used, (uint32_t)kept_of(length), TEXT_BYTES, BLOCK_BYTES);
    if (start < 0 || !make_private(&texts[start / BLOCK_BYTES], BLOCK_BYTES)) return SURPLUS_NAME;
    int64_t number = take(&names_used, 1, MOST_NAMES, MOST_NAMES);
    if (number < 0) return SURPLUS_NAME;
    memcpy(text_at((uint32_t)start), text, kept_of(length));
    names[number].start = (uint32_t)start;
    __atomic_store_n(&names[number].length, (uint32_t)length, __ATOMIC_RELEASE);
    return (uint16_t)number;
}

uint32_t number_of_name(const char *text, size_t most) {
    size_t length = text ? strnlen(text, most > LONGEST_NAME ? LONGEST_NAME + 1 : most) : 0;
    uint16_t fresh = NO_NAME;
    if (!length) return EMPTY_NAME;
    for (uint32_t slot = hash_of(text, kept_of(length));; slot++) {
        uint16_t found = __atomic_load_n(&slots[slot % SLOTS], __ATOMIC_ACQUIRE);
        if (!found) {
            if (!fresh) fresh = new_name(text, length);
            if (fresh == SURPLUS_NAME) return fresh;
            if (__atomic_compare_exchange_n(&slots[slot % SLOTS], &found, fresh, false, __ATOMIC_ACQ_REL,
                                            __ATOMIC_ACQUIRE))
                return fresh;
        }
        if (names[found].length == length && !memcmp(text_at(names[found].start), text, kept_of(length))) return found;
    }
}

const char *text_of_name(uint32_t number, size_t *length) {
    *length = number < MOST_NAMES ? kept_of(__atomic_load_n(&names[number].length, __ATOMIC_ACQUIRE)) : 0;
    return *length ? text_at(names[number].start) : NULL;
}

/* The shared block that mirrors a private one. A thread that loses the race for it leaves a block unused. */
static uint16_t shared_text_block(struct shared *shared, uint32_t index) {
    uint16_t block = __atomic_load_n(&shared->text_blocks[index], __ATOMIC_ACQUIRE);
    if (block != NO_BLOCK) return block;
    uint16_t fresh = take_block(false);
    bool is_first = __atomic_compare_exchange_n(&shared->text_blocks[index], &block, fresh, false, __ATOMIC_ACQ_REL,
                                                __ATOMIC_ACQUIRE);
    return is_first ? fresh : block;
}

bool copy_name(struct shared *shared, uint32_t number) {
    uint32_t length = number < MOST_NAMES ? __atomic_load_n(&names[number].length, __ATOMIC_ACQUIRE) : 0;
    if (!length) return number == EMPTY_NAME || number == SURPLUS_NAME;
    uint32_t start = names[number].start;
    uint16_t block = shared_text_block(shared, start / BLOCK_BYTES);
    if (block != NO_BLOCK && block_at(block)) /* threads that race write the same bytes */
        memcpy((char *)block_at(block) + start % BLOCK_BYTES, text_at(start), kept_of(length));
    shared->names[number].start = block == NO_BLOCK ? TEXT_BYTES : start;
    __atomic_store_n(&shared->names[number].length, length, __ATOMIC_RELEASE);
    return true;
}
