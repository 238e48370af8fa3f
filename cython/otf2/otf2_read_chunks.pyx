"""Checks the framing of OTF2 files. The library trusts it, and reads uninitialised memory in a file that was cut."""

from libc.stdint cimport uint8_t, uint64_t

cdef enum:
    END_OF_CHUNK = 0
    END_OF_FILE = 2
    CHUNK_HEADER = 3
    TIME_STAMP = 5
    ATTRIBUTE_LIST = 6
    LITTLE_ENDIAN_MARK = 0x42
    BIG_ENDIAN_MARK = 0x23
    HEADER_BYTES = 18
    LONG = 255

# These events hold one compressed number and no length. There, 255 is the undefined value.
cdef bint WITHOUT_LENGTH[256]
for _kind in (12, 13, 16, 17, 20, 21, 24, 28, 29, 30):
    WITHOUT_LENGTH[_kind] = True


cdef uint64_t word(const uint8_t *bytes, bint little) noexcept nogil:
    cdef uint64_t value = 0
    cdef int i
    for i in range(8):
        value = value << 8 | bytes[7 - i if little else i]
    return value


def walk(const uint8_t[::1] chunk, bint events):
    """How many records a chunk holds and whether the file ends in it. None if it is not whole."""
    cdef uint64_t size = chunk.shape[0], at = HEADER_BYTES, records = 0, length
    cdef uint8_t kind
    if size <= HEADER_BYTES or chunk[0] != CHUNK_HEADER or chunk[1] not in (LITTLE_ENDIAN_MARK, BIG_ENDIAN_MARK):
        return None
    while at < size:
        kind = chunk[at]
        if kind == END_OF_CHUNK or kind == END_OF_FILE:
            return records, kind == END_OF_FILE
        if events and kind == TIME_STAMP:
            at += 9
            continue
        if at + 2 > size:
            return None
        length = chunk[at + 1]
        at += 2
        if length == LONG and events and WITHOUT_LENGTH[kind]:
            length = 0
        elif length == LONG:
            if at + 8 > size:
                return None
            length = word(&chunk[at], chunk[1] == LITTLE_ENDIAN_MARK)
            at += 8
        if length > size:
            return None
        at += length
        records += not (events and kind == ATTRIBUTE_LIST)
    return None
