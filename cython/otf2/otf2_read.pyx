"""Opens an OTF2 archive and reads its global definitions, as plain tuples."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free

from uncore_plugin._native cimport otf2_calls as calls
from uncore_plugin._native.otf2_library cimport complaint, function, listening, text


class ReadError(Exception):
    """What OTF2 said, or what is wrong with a record."""


cdef int check(bint failed) except -1:
    if failed:
        raise ReadError(f"OTF2 says: {complaint()}" if complaint() else "OTF2 cannot read it")


cdef int keep(void *data, str kind, tuple fields) except 1:
    (<dict>data)[kind].append(fields)
    return calls.GO_ON


cdef int on_clock(void *data, uint64_t resolution, uint64_t offset, uint64_t length, uint64_t date) except 1:
    return keep(data, "ClockProperties", (resolution, offset, length, date))


cdef int on_string(void *data, uint32_t id, const char *string) except 1:
    return keep(data, "String", (id, text(string)))


cdef int on_node(void *data, uint32_t id, uint32_t name, uint32_t kind, uint32_t parent) except 1:
    return keep(data, "SystemTreeNode", (id, name, kind, parent))


cdef int on_domain(void *data, uint32_t node, uint8_t domain) except 1:
    return keep(data, "SystemTreeNodeDomain", (node, domain))


cdef int on_node_property(void *data, uint32_t node, uint32_t name, uint8_t kind, uint64_t value) except 1:
    return keep(data, "SystemTreeNodeProperty", (node, name, kind, value))


cdef int on_group(void *data, uint32_t id, uint32_t name, uint8_t kind, uint32_t node, uint32_t creator) except 1:
    return keep(data, "LocationGroup", (id, name, kind, node, creator))


cdef int on_location(void *data, uint64_t id, uint32_t name, uint8_t kind, uint64_t events, uint32_t group) except 1:
    return keep(data, "Location", (id, name, kind, events, group))


cdef int on_region(void *data, uint32_t id, uint32_t name, uint32_t canonical, uint32_t description, uint8_t role,
                   uint8_t paradigm, uint32_t flags, uint32_t file, uint32_t first, uint32_t last) except 1:
    return keep(data, "Region", (id, name, canonical, description, role, paradigm, flags, file, first, last))


cdef int on_member(void *data, uint32_t id, uint32_t name, uint32_t description, uint8_t kind, uint8_t mode,
                   uint8_t value_type, uint8_t base, int64_t exponent, uint32_t unit) except 1:
    return keep(data, "MetricMember", (id, name, description, kind, mode, value_type, base, exponent, unit))


cdef int on_class(void *data, uint32_t id, uint8_t count, const uint32_t *members, uint8_t occurrence,
                  uint8_t recorder) except 1:
    return keep(data, "MetricClass", (id, count, tuple([members[i] for i in range(count)]), occurrence, recorder))


cdef int on_recorder(void *data, uint32_t metric, uint64_t location) except 1:
    return keep(data, "MetricClassRecorder", (metric, location))


cdef int on_instance(void *data, uint32_t id, uint32_t of, uint64_t recorder, uint8_t kind, uint64_t scope) except 1:
    return keep(data, "MetricInstance", (id, of, recorder, kind, scope))


cdef int on_location_property(void *data, uint64_t location, uint32_t name, uint8_t kind, uint64_t value) except 1:
    return keep(data, "LocationProperty", (location, name, kind, value))


cdef int on_attribute(void *data, uint32_t id, uint32_t name, uint32_t description, uint8_t kind) except 1:
    return keep(data, "Attribute", (id, name, description, kind))


cdef int on_source(void *data, uint32_t id, uint32_t file, uint32_t line) except 1:
    return keep(data, "SourceCodeLocation", (id, file, line))


cdef int on_context(void *data, uint32_t id, uint32_t region, uint32_t source, uint32_t parent) except 1:
    return keep(data, "CallingContext", (id, region, source, parent))


cdef int on_generator(void *data, uint32_t id, uint32_t name, uint8_t mode, uint8_t base, int64_t exponent,
                      uint64_t period) except 1:
    return keep(data, "InterruptGenerator", (id, name, mode, base, exponent, period))


cdef int on_clock_offset(void *data, uint64_t time, int64_t offset, double deviation) except 1:
    (<list>data).append((time, offset))
    return calls.GO_ON


cdef dict DEFINITIONS = {
    "ClockProperties": <uintptr_t>on_clock,
    "String": <uintptr_t>on_string,
    "SystemTreeNode": <uintptr_t>on_node,
    "SystemTreeNodeDomain": <uintptr_t>on_domain,
    "SystemTreeNodeProperty": <uintptr_t>on_node_property,
    "LocationGroup": <uintptr_t>on_group,
    "Location": <uintptr_t>on_location,
    "Region": <uintptr_t>on_region,
    "MetricMember": <uintptr_t>on_member,
    "MetricClass": <uintptr_t>on_class,
    "MetricClassRecorder": <uintptr_t>on_recorder,
    "MetricInstance": <uintptr_t>on_instance,
    "LocationProperty": <uintptr_t>on_location_property,
    "Attribute": <uintptr_t>on_attribute,
    "SourceCodeLocation": <uintptr_t>on_source,
    "CallingContext": <uintptr_t>on_context,
    "InterruptGenerator": <uintptr_t>on_generator,
}


cdef class Reader:
    def __init__(self, bytes anchor):
        with listening():
            self.handle = (<calls.Open>function("Reader_Open"))(anchor)
            check(self.handle == NULL or (<calls.Act>function("Reader_SetSerialCollectiveCallbacks"))(self.handle))

    def close(self):
        if self.handle:
            with listening():
                (<calls.Act>function("Reader_Close"))(self.handle)
            self.handle = NULL

    def chunk_sizes(self):
        cdef uint64_t events = 0, definitions = 0
        with listening():
            check((<calls.GetSizes>function("Reader_GetChunkSize"))(self.handle, &events, &definitions))
        return events, definitions

    def has_plain_files(self):
        """Whether each location has its own uncompressed files."""
        cdef uint8_t substrate = 0, compression = 0
        with listening():
            check((<calls.ActOn>function("Reader_GetFileSubstrate"))(self.handle, &substrate)
                  or (<calls.ActOn>function("Reader_GetCompression"))(self.handle, &compression))
        return substrate == 1 and compression == 1

    def properties(self):
        cdef uint32_t count = 0
        cdef char **names = NULL
        cdef char *value
        found = {}
        cdef bint failed
        with listening():
            failed = (<calls.GetNames>function("Reader_GetPropertyNames"))(self.handle, &count, &names)
            for i in range(0 if failed else count):
                if (<calls.GetProperty>function("Reader_GetProperty"))(self.handle, names[i], &value) == 0:
                    found[text(names[i])] = text(value)
                    free(value)
            free(names)
            check(failed)
        return found

    cdef int attach(self, str family, void *reader, dict addresses, void *data) except -1:
        """Gives a reader of a family such as EvtReader its callbacks, by kind of record."""
        cdef void *table = (<calls.Make>function(f"{family}Callbacks_New"))()
        for kind, address in addresses.items():
            (<calls.ActOn>function(f"{family}Callbacks_Set{kind}Callback"))(table, <void *><uintptr_t>address)
        (<calls.Register>function(f"{family}_SetCallbacks"))(reader, table, data)
        (<calls.Delete>function(f"{family}Callbacks_Delete"))(table)

    cdef object read_definitions(self, dict addresses, void *data):
        cdef uint64_t read = 0, announced = 0
        cdef void *reader
        with listening():
            reader = (<calls.Get>function("Reader_GetGlobalDefReader"))(self.handle)
            check(
                reader == NULL
                or self.attach("GlobalDefReader", reader, addresses, data)
                or (<calls.ReadAll>function("Reader_ReadAllGlobalDefinitions"))(self.handle, reader, &read)
                or (<calls.ActOn>function("Reader_CloseGlobalDefReader"))(self.handle, reader)
                or (<calls.ActOn>function("Reader_GetNumberOfGlobalDefinitions"))(self.handle, &announced)
            )
        if read < announced:
            raise ReadError(f"it holds {read} of {announced} definitions")
        return read

    def definitions(self):
        """The definitions that analysis needs, by kind, and how many there are of all kinds."""
        found = {kind: [] for kind in DEFINITIONS}
        return found, self.read_definitions(DEFINITIONS, <void *>found)

    def forward_definitions(self, kinds, uintptr_t writer):
        """OTF2's function that writes a definition has the signature of its callback, so it can serve as one."""
        addresses = {kind: <uintptr_t>function(f"GlobalDefWriter_Write{kind}") for kind in kinds}
        self.read_definitions(addresses, <void *>writer)

    def read_local_definitions(self, uint64_t location):
        """Gives the location's clock offsets. From now on OTF2 applies them, and its mapping tables, to its events."""
        cdef uint64_t read
        offsets = []
        self.open_files()
        cdef void *reader
        with listening():
            reader = (<calls.GetFor>function("Reader_GetDefReader"))(self.handle, location)
            check(
                reader == NULL
                or self.attach("DefReader", reader, {"ClockOffset": <uintptr_t>on_clock_offset}, <void *>offsets)
                or (<calls.ReadAll>function("Reader_ReadAllLocalDefinitions"))(self.handle, reader, &read)
                or (<calls.ActOn>function("Reader_CloseDefReader"))(self.handle, reader)
            )
        return offsets

    cdef int open_files(self) except -1:
        if not self.files_open:
            self.files_open = True
            with listening():
                check((<calls.Act>function("Reader_OpenDefFiles"))(self.handle)
                  or (<calls.Act>function("Reader_OpenEvtFiles"))(self.handle))

    cdef void *open_events(self, unsigned long long location, dict addresses, void *data) except NULL:
        self.open_files()
        cdef void *events
        with listening():
            events = (<calls.GetFor>function("Reader_GetEvtReader"))(self.handle, location)
            check(events == NULL or self.attach("EvtReader", events, addresses, data))
        return events

    cdef int close_events(self, void *events) except -1:
        if self.handle:
            with listening():
                check((<calls.ActOn>function("Reader_CloseEvtReader"))(self.handle, events))
