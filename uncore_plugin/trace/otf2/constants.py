"""The values of OTF2's enumerations that we read or write, and the fields of its definitions."""

from enum import IntEnum

UNDEFINED = 2**32 - 1
UNDEFINED_64 = 2**64 - 1
PROPERTY_PREFIX = "UNCORE_TRACE::"
"""In front of our own properties' names."""

PROCESS_GROUP = 1
FUNCTION_ROLE = 1
INLINED_ROLE = 4
"""OTF2 calls it CODE."""
OBJECT_ROLE = 35
"""OTF2 calls it ALLOCATE."""
STRING_FIELDS = {
    "SystemTreeNode": (1, 2),
    "SystemTreeNodeProperty": (1,),
    "LocationGroup": (1,),
    "Location": (1,),
    "LocationProperty": (1,),
    "Attribute": (1, 2),
    "SourceCodeLocation": (1,),
    "InterruptGenerator": (1,),
    "Region": (1, 2, 3, 7),
    "MetricMember": (1, 2, 8),
}
"""By kind of definition, the positions of the fields that refer to strings."""


class Domain(IntEnum):
    MACHINE = 0
    SHARED_MEMORY = 1
    SOCKET = 3


class LocationType(IntEnum):
    CPU_THREAD = 1
    ACCELERATOR_STREAM = 2
    METRIC = 3


class MetricScope(IntEnum):
    LOCATION = 0
    LOCATION_GROUP = 1
    SYSTEM_TREE_NODE = 2


class ValueType(IntEnum):
    UINT32 = 3
    UINT64 = 4
    INT64 = 8
    DOUBLE = 10
    STRING = 11
    CALLING_CONTEXT = 21
