#include "names.h"

#include <string.h>

enum { SLOTS = 2 * MOST_NAMES };

static uint16_t slots[SLOTS]; /* a hash table that only grows */
static struct name names[MOST_NAMES];
static char texts[TEXT_BYTES];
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

/* Takes `amount` from a supply. Returns where that starts, or -1. */
static int64_t take(uint32_t *used, uint32_t amount, uint32_t supply) {
    uint32_t start = __atomic_load_n(used, __ATOMIC_RELAXED);
    do {
        if (amount > supply - start) return -1;
    } while (!__atomic_compare_exchange_n(used, &start, start + amount, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return start;
}

static size_t kept_of(size_t length) { return length > LONGEST_NAME ? LONGEST_NAME : length; }

static uint16_t new_name(const char *text, size_t length) {
    int64_t start = take(&text_used, (uint32_t)kept_of(length), TEXT_BYTES);
    int64_t number = start < 0 ? -1 : take(&names_used, 1, MOST_NAMES);
    if (number < 0) return SURPLUS_NAME;
    memcpy(texts + start, text, kept_of(length));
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
        if (names[found].length == length && !memcmp(texts + names[found].start, text, kept_of(length))) return found;
    }
}

bool copy_name(struct shared *shared, uint32_t number) {
    uint32_t length = number < MOST_NAMES ? __atomic_load_n(&names[number].length, __ATOMIC_ACQUIRE) : 0;
    if (!length) return number == EMPTY_NAME || number == SURPLUS_NAME;
    uint32_t start = names[number].start;
    memcpy(shared->text + start, texts + start, kept_of(length)); /* threads that race write the same bytes */
    shared->names[number].start = start;
    __atomic_store_n(&shared->names[number].length, length, __ATOMIC_RELEASE);
    return true;
}
