"""What the writer and the reader of data objects agree on. docs/trace-format.md is the specification."""

from __future__ import annotations

from enum import IntFlag

from uncore_plugin.trace.otf2.constants import PROPERTY_PREFIX, ValueType

VERSION = 1
"""Of the journal's chunks about objects, and of `objects` in the location property `SAMPLES`."""
KINDS = HEAP, MAPPED, STATIC, STACK, NAMED = "heap", "mapped", "static", "stack", "named"
UNLABELLED = {HEAP: "[heap]", MAPPED: "[mmap]", STACK: "[stack]"}
"""The names of the regions of objects that have no label."""
ALLOCATIONS, PAGES = "[allocations]", "[pages]"
LOADS, STORES, OPERATIONS = "[loads]", "[stores]", "[operations]"
NO_SERIES = (ALLOCATIONS, PAGES, LOADS, STORES, OPERATIONS)
"""The interrupt generators whose samples are no counts of a series."""
ATTRIBUTES = {
    PROPERTY_PREFIX + "ADDRESS": (ValueType.UINT64, "Of the data, or of the allocation's first byte"),
    PROPERTY_PREFIX + "OBJECT": (ValueType.CALLING_CONTEXT, "The data object at that address"),
    PROPERTY_PREFIX + "ACCESS": (ValueType.UINT32, "Bits that say how the address was used"),
    PROPERTY_PREFIX + "NUMA_NODE": (ValueType.UINT32, "Of the thread, or of the pages"),
    PROPERTY_PREFIX + "BYTES": (ValueType.UINT64, "The allocation's size, or the pages' bytes times seconds"),
    PROPERTY_PREFIX + "LIFETIME": (ValueType.UINT64, "Nanoseconds until the allocation was released"),
    PROPERTY_PREFIX + "HUGE_BYTES": (ValueType.UINT64, "The part of the pages' bytes times seconds in huge pages"),
    PROPERTY_PREFIX + "PAGES": (ValueType.UINT64, "How many pages were looked at"),
}
"""In the order of their ids, which begin with 1."""


class Access(IntFlag):
    LOAD = 1
    STORE = 2
    FAULT = 4
    POINTER = 8
    """A register of a sample by time pointed there."""
    BEYOND_L1 = 16
    FROM_MEMORY = 32
    REMOTE = 64
    FIRST_TOUCH = 128
    REFAULT = 256
    """The page was mapped already, as when NUMA balancing tries out who uses it."""
    IN_KERNEL = 512
    """For a sample by time, which then has no address."""
