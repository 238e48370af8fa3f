"""Copies a location of one of our traces into another archive, with new ids and on another time axis."""

cimport cython
from libc.math cimport llround
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t, uintptr_t

from uncore_plugin._native cimport otf2_calls as calls
from uncore_plugin._native.otf2_calls cimport WriteMetric, WriteRegion, WriteSample
from uncore_plugin._native.otf2_library cimport function, listening
from uncore_plugin._native.otf2_read cimport Reader, check

from uncore_plugin._native.otf2_read import ReadError


@cython.final
cdef class Copier:
    """The time `origin + t` becomes `target + t * slope`. The arrays give the new id for each old one."""

    cdef Reader reader
    cdef void *writer
    cdef WriteRegion enter, leave
    cdef WriteMetric metric
    cdef WriteSample sample
    cdef const uint32_t[::1] regions, metrics, contexts, generators, attributes
    cdef calls.CountAttributes count_attributes
    cdef calls.PopAttribute pop_attribute
    cdef calls.AddAttribute add_attribute
    cdef uint64_t origin, target, copied
    cdef double slope
    cdef bint refused

    def __init__(self, Reader reader, regions, metrics, contexts, generators, attributes, origin, target, slope):
        self.reader, self.regions, self.metrics = reader, regions, metrics
        self.contexts, self.generators = contexts, generators
        self.origin, self.target, self.slope = origin, target, slope
        self.enter = <WriteRegion>function("EvtWriter_Enter")
        self.leave = <WriteRegion>function("EvtWriter_Leave")
        self.metric = <WriteMetric>function("EvtWriter_Metric")
        self.sample = <WriteSample>function("EvtWriter_CallingContextSample")
        self.attributes = attributes
        self.count_attributes = <calls.CountAttributes>function("AttributeList_GetNumberOfElements")
        self.pop_attribute = <calls.PopAttribute>function("AttributeList_PopAttribute")
        self.add_attribute = <calls.AddAttribute>function("AttributeList_AddAttribute")

    def copy(self, uint64_t location, uintptr_t writer):
        """How many events there were. None if they could not be written."""
        cdef uint64_t read = 0
        self.writer, self.copied, self.refused = <void *>writer, 0, False
        addresses = {"Enter": <uintptr_t>on_enter, "Leave": <uintptr_t>on_leave, "Metric": <uintptr_t>on_metric}
        addresses["CallingContextSample"] = <uintptr_t>on_sample
        cdef void *events = self.reader.open_events(location, addresses, <void *>self)
        cdef bint failed
        with listening():
            failed = (<calls.ReadSome>function("EvtReader_ReadEvents"))(events, <uint64_t>-1, &read)
            check(failed and not self.refused)
        self.reader.close_events(events)
        if not self.refused and self.copied != read:
            raise ReadError("it has events that uncore-trace does not write, or whose definitions are missing")
        return None if self.refused else read

    cdef inline uint64_t time(self, uint64_t ticks) noexcept:
        cdef int64_t since = <int64_t>(ticks - self.origin)
        return self.target + (since if self.slope == 1 else llround(since * self.slope))

    cdef inline int wrote(self, int status) noexcept:
        self.copied += 1
        self.refused = status != 0
        return self.refused

    cdef inline int region(self, WriteRegion write, uint64_t ticks, uint32_t region) noexcept:
        if region >= self.regions.shape[0]:
            return calls.GO_ON
        return self.wrote(write(self.writer, NULL, self.time(ticks), self.regions[region]))


cdef int on_enter(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes,
                  uint32_t region) noexcept:
    return (<Copier>data).region((<Copier>data).enter, ticks, region)


cdef int on_leave(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes,
                  uint32_t region) noexcept:
    return (<Copier>data).region((<Copier>data).leave, ticks, region)


cdef int on_metric(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes, uint32_t metric,
                   uint8_t count, const void *types, const void *values) noexcept:
    cdef Copier copier = <Copier>data
    if metric >= copier.metrics.shape[0]:
        return calls.GO_ON
    return copier.wrote(
        copier.metric(copier.writer, NULL, copier.time(ticks), copier.metrics[metric], count, types, values))


cdef int on_sample(uint64_t location, uint64_t ticks, uint64_t position, void *data, void *attributes, uint32_t context,
                   uint32_t distance, uint32_t generator) noexcept:
    cdef Copier copier = <Copier>data
    if context >= copier.contexts.shape[0] or generator >= copier.generators.shape[0]:
        return calls.GO_ON
    cdef uint32_t ids[<int>calls.ATTRIBUTES]
    cdef uint8_t types[<int>calls.ATTRIBUTES]
    cdef uint64_t values[<int>calls.ATTRIBUTES]
    cdef uint32_t index, count = copier.count_attributes(attributes)
    if count > calls.ATTRIBUTES:
        return calls.GO_ON
    for index in range(count):
        copier.pop_attribute(attributes, &ids[index], &types[index], &values[index])
        if ids[index] >= copier.attributes.shape[0]:
            return calls.GO_ON
        if types[index] == calls.CALLING_CONTEXT_TYPE:
            if <uint32_t>values[index] >= copier.contexts.shape[0]:
                return calls.GO_ON
            values[index] = copier.contexts[<uint32_t>values[index]]
    for index in range(count):
        copier.add_attribute(attributes, copier.attributes[ids[index]], types[index], values[index])
    return copier.wrote(copier.sample(
        copier.writer, attributes, copier.time(ticks), copier.contexts[context], distance, copier.generators[generator]))
