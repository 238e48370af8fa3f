"""Reads one location's metric records, region events and call-stack samples into arrays."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.math cimport INFINITY
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy, memset

from uncore_plugin._native cimport otf2_calls as calls
from uncore_plugin._native.otf2_library cimport function, listening
from uncore_plugin._native.otf2_read cimport Reader, check
from uncore_plugin._native.region_event cimport CONTINUED, ENTER, NO_REGION, RegionEvent

from uncore_plugin._native.otf2_read import ReadError

cdef enum:
    UINT64 = 4
    INT64 = 8
    DOUBLE = 10

cdef double CLOCK_CORRECTION_SLACK = 1e-3

cdef enum:  # `LinkKind` in trace/read/reader.py
    FORK
    TEAM_BEGIN
    TEAM_END
    CREATE
    BEGIN

cdef struct Link:
    double time
    int64_t position
    uint64_t sequence
    uint32_t kind, team

cdef struct StackSample:
    double time
    uint32_t context, generator

cdef struct DataSample:  # `DATA_SAMPLE` in trace/read/reader.py
    uint32_t sample, object, access
    int32_t node

cdef struct ObjectRecord:  # `OBJECT_RECORD` there
    double time, released
    uint64_t bytes, huge, pages
    uint32_t object
    int32_t node

cdef union Value:
    uint64_t unsigned_
    int64_t signed_
    double real


@cython.final
@cython.internal
cdef class Memory:
    """Bytes that grow at the end, and that NumPy then views without a copy."""

    cdef char *start
    cdef size_t used, size

    def __dealloc__(self):
        free(self.start)

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, self.start if self.start else <char *>"", self.used, True, flags)

    cdef int resize(self, size_t size) except -1:
        cdef char *moved = <char *>realloc(self.start, size)
        if not moved:
            raise MemoryError
        self.start, self.size = moved, size

    cdef inline void *extend(self, size_t more) except NULL:
        if self.used + more > self.size:
            self.resize(2 * self.size + more)
        self.used += more
        return self.start + self.used - more

    cdef Memory hand_over(self):
        cdef Memory full = Memory()
        if self.used:
            self.resize(self.used)
            full.start, full.used = self.start, self.used
            self.start, self.used, self.size = NULL, 0, 0
        return full


@cython.final
@cython.internal
cdef class Table:
    """The records of one metric class or instance."""

    cdef uint32_t metric
    cdef bytes types, columns
    cdef size_t count, kept
    cdef bint ordered
    cdef Memory times, values, positions

    def __init__(self, metric, bytes types, bytes columns, bint ordered):
        self.metric, self.types, self.columns, self.ordered = metric, types, columns, ordered
        self.count, self.kept = len(types), len(columns)
        self.times, self.values, self.positions = Memory(), Memory(), Memory()


cdef int convert(Value *value, uint8_t found, uint8_t wanted) except -1:
    if found not in (UINT64, INT64, DOUBLE):
        raise ReadError(f"a metric value has the unknown type {found}")
    if wanted == DOUBLE and found != DOUBLE:
        value.real = <double>value.unsigned_ if found == UINT64 else <double>value.signed_
    elif wanted != DOUBLE and found == DOUBLE:
        raise ReadError("a metric that is defined as an integer has a floating-point value")


@cython.final
cdef class Regions:
    """From a region's id to the index of its name, and to whether it continues a call. `ids` is sorted."""

    cdef const uint32_t[::1] ids
    cdef const int32_t[::1] names
    cdef const uint8_t[::1] continues
    cdef uint32_t[::1] depths
    """How often each name is on the stack of the location that is being read."""

    def __init__(self, ids, names, continues, depths):
        self.ids, self.names, self.continues, self.depths = ids, names, continues, depths

    cdef inline Py_ssize_t find(self, uint32_t id) except -1:
        cdef size_t low = 0, high = self.ids.shape[0], middle
        if id < high and self.ids[id] == id:
            return id
        while low < high:
            middle = (low + high) // 2
            if self.ids[middle] == id:
                return middle
            if self.ids[middle] < id:
                low = middle + 1
            else:
                high = middle
        raise ReadError(f"an event names region {id}, which is not defined")


@cython.final
cdef class Cursor:
    """Steps through a location. Its region events come out properly nested, and cut to the time window.

    `plan(metric)` gives a metric's value types, the columns to keep, and whether to note each record's place
    among the region events. With no `regions`, region events are skipped.
    """

    cdef Reader reader
    cdef void *handle
    cdef object plan, error
    cdef Regions regions
    cdef dict tables
    cdef Table recent
    cdef uint64_t offset
    cdef double resolution, start, end, now
    cdef bint inside, past
    cdef Memory events, stack, links, stack_samples, data_samples, object_records
    cdef const uint32_t[::1] attributes
    """The archive's id for each attribute of data objects, or None if it has none."""
    cdef calls.CountAttributes count_attributes
    cdef calls.PopAttribute pop_attribute
    cdef int64_t emitted
    cdef readonly bint finished
    cdef readonly uint64_t left_open, left_unentered, left_late, unknown
    cdef dict cut_short
    """How often each region was ended by the exit of one around it, and has not had its own exit since."""

    def __init__(self, Reader reader, location, plan, Regions regions, offset, resolution, start, end, attributes):
        self.reader, self.plan, self.regions = reader, plan, regions
        self.offset, self.resolution, self.start, self.end = offset, resolution, start, end
        self.tables = {}
        self.cut_short = {}
        self.events, self.stack, self.links, self.stack_samples = [Memory() for _ in range(4)]
        self.data_samples, self.object_records, self.attributes = Memory(), Memory(), attributes
        self.count_attributes = <calls.CountAttributes>function("AttributeList_GetNumberOfElements")
        self.pop_attribute = <calls.PopAttribute>function("AttributeList_PopAttribute")
        self.now = -float("inf")
        wanted = {"Metric": <uintptr_t>on_metric, "Unknown": <uintptr_t>on_unknown}
        if regions is not None:
            wanted.update(
                Enter=<uintptr_t>on_enter,
                Leave=<uintptr_t>on_leave,
                CallingContextSample=<uintptr_t>on_stack_sample,
                ThreadFork=<uintptr_t>on_fork,
                ThreadTeamBegin=<uintptr_t>on_team_begin,
                ThreadTeamEnd=<uintptr_t>on_team_end,
                ThreadCreate=<uintptr_t>on_create,
                ThreadBegin=<uintptr_t>on_begin,
            )
        self.handle = reader.open_events(location, wanted, <void *>self)

    def advance(self, uint64_t wanted):
        """Read so many events, and say how many there were."""
        cdef uint64_t read = 0
        cdef calls.ReadSome read_events = <calls.ReadSome>function("EvtReader_ReadEvents")
        cdef bint failed
        with listening():
            failed = read_events(self.handle, wanted, &read)
            check(failed and not self.past and self.error is None)
        if self.error is not None:
            raise self.error
        self.finished = self.past or read < wanted
        while self.finished and self.stack.used:
            self.left_open += not self.past
            self.pop()
        return read

    def take(self):
        """What was read since the last call: (metric, times, values, positions) for each table; then region events,
        links between threads, call-stack samples, what those say of data, and the records of data objects.
        """
        cdef Table table
        tables = [(table.metric, table.times.hand_over(), table.values.hand_over(), table.positions.hand_over())
                  for table in self.tables.values() if table.times.used]
        kept = self.events, self.links, self.stack_samples, self.data_samples, self.object_records
        return (tables, *[(<Memory>each).hand_over() for each in kept])

    def close(self):
        self.inside = False
        while self.stack.used:
            self.pop()
        cdef void *handle = self.handle
        self.handle = NULL
        if handle:
            self.reader.close_events(handle)

    cdef inline int move_to(self, uint64_t ticks) except -1:
        cdef double time = <int64_t>(ticks - self.offset) / self.resolution
        if time < self.now:
            if time < self.now - CLOCK_CORRECTION_SLACK:
                raise ReadError(f"its time runs backwards, from {self.now:.6f} s to {time:.6f} s")
            time = self.now
        if not self.inside and time >= self.start:
            self.open_window()
        self.past = time > self.end
        self.now = self.end if self.past else time

    cdef int open_window(self) except -1:
        """Calls that began before the window begin with it."""
        cdef size_t depth = self.stack.used // sizeof(int32_t), i
        cdef Link *links = <Link *>self.links.start
        for i in range(self.links.used // sizeof(Link)):
            if links[i].kind != FORK and links[i].kind != CREATE:
                links[i].position = 0
        while self.stack.used:
            self.pop()
        self.inside, self.now = True, self.start
        for i in range(depth):
            self.push((<int32_t *>self.stack.start)[i], False)

    cdef inline int32_t top(self) noexcept:
        return (<int32_t *>(self.stack.start + self.stack.used) - 1)[0] if self.stack.used else NO_REGION

    cdef inline int emit(self, int32_t region, uint8_t flags) except -1:
        cdef RegionEvent *event
        if self.inside:
            event = <RegionEvent *>self.events.extend(sizeof(RegionEvent))
            event.time, event.region, event.parent = self.now, region, self.top()
            event.flags = flags
            self.emitted += 1

    cdef inline int push(self, int32_t region, bint continued) except -1:
        self.emit(region, ENTER | (CONTINUED if continued else 0))
        (<int32_t *>self.stack.extend(sizeof(int32_t)))[0] = region
        self.regions.depths[region] += 1

    cdef inline int pop(self) except -1:
        cdef int32_t region = self.top()
        self.stack.used -= sizeof(int32_t)
        self.regions.depths[region] -= 1
        self.emit(region, 0)

    cdef inline int leave(self, int32_t region) except -1:
        if not self.regions.depths[region]:
            if self.cut_short.get(region):
                self.cut_short[region] -= 1
                self.left_open -= 1
                self.left_late += 1
            else:
                self.left_unentered += 1
            return 0
        while self.top() != region:
            self.cut_short[self.top()] = self.cut_short.get(self.top(), 0) + 1
            self.left_open += 1
            self.pop()
        self.pop()
        if not self.inside:
            self.shorten_links()

    cdef void shorten_links(self) noexcept:
        """Before the window, a link's position is the number of calls around it that are still open.

        The window's first events are their entries.
        """
        cdef int64_t depth = self.stack.used // sizeof(int32_t)
        cdef Link *link = <Link *>(self.links.start + self.links.used)
        while link > <Link *>self.links.start and (link - 1).position > depth:
            link -= 1
            link.position = depth

    cdef int take_data(self, void *attributes, uint32_t context) except -1:
        """Keep what a sample's attributes say of data objects. Return whether it is a sample of the thread's own.

        The record of an allocation is also kept from before the window, if the allocation lives on into it.
        """
        cdef uint64_t found[<int>calls.ATTRIBUTES]
        cdef uint64_t value
        cdef uint32_t id, given = 0
        cdef uint8_t kind
        cdef int role
        memset(found, 0, sizeof(found))
        found[<int>calls.OBJECT_ATTRIBUTE] = found[<int>calls.NODE_ATTRIBUTE] = UINT32_MAX
        while self.count_attributes(attributes) and not self.pop_attribute(attributes, &id, &kind, &value):
            for role in range(1, <int>calls.ATTRIBUTES):
                if self.attributes[role] == id:
                    found[role], given = value if kind == calls.UINT64_TYPE else <uint32_t>value, given | 1 << role
        cdef double released = INFINITY
        cdef int32_t node = <int32_t>found[<int>calls.NODE_ATTRIBUTE]
        if given >> calls.LIFETIME_ATTRIBUTE & 1:
            released = self.now + found[<int>calls.LIFETIME_ATTRIBUTE] / 1e9
        if given >> calls.BYTES_ATTRIBUTE & 1:
            if released >= self.start:
                (<ObjectRecord *>self.object_records.extend(sizeof(ObjectRecord)))[0] = ObjectRecord(
                    self.now, released, found[<int>calls.BYTES_ATTRIBUTE], found[<int>calls.HUGE_ATTRIBUTE],
                    found[<int>calls.PAGES_ATTRIBUTE], context, node)
            return False
        if self.inside and found[<int>calls.ACCESS_ATTRIBUTE]:
            (<DataSample *>self.data_samples.extend(sizeof(DataSample)))[0] = DataSample(
                self.stack_samples.used // sizeof(StackSample), found[<int>calls.OBJECT_ATTRIBUTE],
                found[<int>calls.ACCESS_ATTRIBUTE], node)
        return True

    cdef int record(self, uint32_t metric, uint8_t count, const uint8_t *types, const Value *values) except -1:
        if self.recent is None or self.recent.metric != metric:
            if metric not in self.tables:
                self.tables[metric] = Table(metric, *self.plan(metric))
            self.recent = self.tables[metric]
        cdef Table table = self.recent
        if count != table.count:
            raise ReadError(f"a record of metric {metric} has {count} values, and its definition {table.count}")
        if not table.kept:
            return 0
        (<double *>table.times.extend(sizeof(double)))[0] = self.now
        if table.ordered:
            (<int64_t *>table.positions.extend(sizeof(int64_t)))[0] = self.emitted
        cdef Value *row = <Value *>table.values.extend(table.kept * sizeof(Value))
        cdef const uint8_t *columns = table.columns
        cdef const uint8_t *defined = table.types
        cdef size_t i
        if table.kept == count and memcmp(types, defined, count) == 0:
            memcpy(row, values, count * sizeof(Value))
            return 0
        for i in range(table.kept):
            row[i] = values[columns[i]]
            convert(&row[i], types[columns[i]], defined[columns[i]])


cdef int on_metric(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes, uint32_t metric,
                   uint8_t count, const uint8_t *types, const Value *values) noexcept:
    cdef Cursor cursor = <Cursor>data
    try:
        cursor.move_to(ticks)
        if cursor.inside and not cursor.past:
            cursor.record(metric, count, types, values)
    except BaseException as error:
        cursor.error = error
    return cursor.past or cursor.error is not None


cdef inline int on_region(Cursor cursor, uint64_t ticks, uint32_t region, bint entered) noexcept:
    cdef Py_ssize_t place
    try:
        cursor.move_to(ticks)
        if cursor.past:
            pass
        elif entered:
            place = cursor.regions.find(region)
            cursor.push(cursor.regions.names[place], cursor.regions.continues[place])
        else:
            cursor.leave(cursor.regions.names[cursor.regions.find(region)])
    except BaseException as error:
        cursor.error = error
    return cursor.past or cursor.error is not None


cdef int on_enter(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes,
                  uint32_t region) noexcept:
    return on_region(<Cursor>data, ticks, region, True)


cdef int on_leave(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes,
                  uint32_t region) noexcept:
    return on_region(<Cursor>data, ticks, region, False)


cdef int on_stack_sample(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes,
                         uint32_t context, uint32_t distance, uint32_t generator) noexcept:
    cdef Cursor cursor = <Cursor>data
    try:
        cursor.move_to(ticks)
        if cursor.past or cursor.attributes is not None and not cursor.take_data(attributes, context):
            pass
        elif cursor.inside:
            (<StackSample *>cursor.stack_samples.extend(sizeof(StackSample)))[0] = StackSample(
                cursor.now, context, generator)
    except BaseException as error:
        cursor.error = error
    return cursor.past or cursor.error is not None


cdef int on_link(Cursor cursor, uint64_t ticks, uint32_t kind, uint32_t team, uint64_t sequence) noexcept:
    cdef int64_t position
    try:
        cursor.move_to(ticks)
        position = cursor.emitted if cursor.inside else cursor.stack.used // sizeof(int32_t)
        if not cursor.past:
            (<Link *>cursor.links.extend(sizeof(Link)))[0] = Link(cursor.now, position, sequence, kind, team)
    except BaseException as error:
        cursor.error = error
    return cursor.past or cursor.error is not None


cdef int on_fork(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes, uint8_t model,
                 uint32_t threads) noexcept:
    return on_link(<Cursor>data, ticks, FORK, 0, 0)


cdef int on_team_begin(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes,
                       uint32_t team) noexcept:
    return on_link(<Cursor>data, ticks, TEAM_BEGIN, team, 0)


cdef int on_team_end(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes,
                     uint32_t team) noexcept:
    return on_link(<Cursor>data, ticks, TEAM_END, team, 0)


cdef int on_create(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes, uint32_t team,
                   uint64_t sequence) noexcept:
    return on_link(<Cursor>data, ticks, CREATE, team, sequence)


cdef int on_begin(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes, uint32_t team,
                  uint64_t sequence) noexcept:
    return on_link(<Cursor>data, ticks, BEGIN, team, sequence)


cdef int on_unknown(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes) noexcept:
    (<Cursor>data).unknown += 1
    return calls.GO_ON
