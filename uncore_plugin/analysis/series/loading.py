"""Reads a trace into `TraceData`: all of it, or one host at a time."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.otf2_read import ReadError
from uncore_plugin.analysis.series.call_stacks import CallStacks
from uncore_plugin.analysis.series.data_objects import DataObjects
from uncore_plugin.analysis.series.homonyms import told_apart
from uncore_plugin.analysis.series.marks import MarkIndex
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.analysis.series.series_data import SeriesData
from uncore_plugin.analysis.series.trace_data import TraceData, natural, span_of
from uncore_plugin.trace.format.addresses import load_profile
from uncore_plugin.trace.format.members import Role
from uncore_plugin.trace.format.sources import SourceFile
from uncore_plugin.trace.otf2.constants import UNDEFINED
from uncore_plugin.trace.read.contexts import (
    Context,
    DataObject,
    Generator,
    Sampling,
    read_contexts,
    read_generators,
    read_objects,
    read_sampling,
    read_sources,
)
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.notes import about_archive, run_of
from uncore_plugin.trace.read.reader import Events, Progress, Samples, TraceReader, no_progress
from uncore_plugin.trace.read.series_info import SeriesInfo


def load(path: str | os.PathLike[str], part: Part, progress: Progress = no_progress) -> TraceData:
    with TraceReader(path) as archive:
        loader = Loader(archive, part)
        data = loader.read(None, progress)
        return loader.with_notes(data, span_of(data.times), has_work=bool(data.work))


class Loader:
    def __init__(self, archive: TraceReader, part: Part) -> None:
        part.check(archive)
        self._archive = archive
        self._part = part
        self.locations: dict[str, list[Location]] = defaultdict(list)
        """By host."""
        for location in archive.definitions.locations.values():
            self.locations[location.host].append(location)
        self._announced: dict[str, list[SeriesInfo]] = defaultdict(list)
        for info in filter(part.wants, archive.announced):
            self._announced[info.host].append(info)
        with archive.blaming(archive.anchor.with_suffix(".def")):
            packages_of_threads = archive.definitions.packages_of_threads()
        self.empty = TraceData(
            path=archive.anchor,
            part=part,
            simulated=archive.simulated,
            series=(),
            threads={},
            links={},
            packages_of_threads=MappingProxyType(packages_of_threads),
            region_names=archive.region_names,
            kernels=archive.kernels,
            work={},
            stacks=None,
            addresses=None,
            span=(0.0, 0.0),
            hosts=tuple(self.locations),
            date_ns=archive.definitions.realtime_ns,
            properties=MappingProxyType(archive.own_properties()),
            notes=(),
            run=run_of(archive),
        )
        """What the definitions say."""

    @property
    def hosts_are_apart(self) -> bool:
        """Whether each host's series are recorded on that host's own locations."""
        locations = self._archive.definitions.locations
        return all(locations[info.recorder].host == info.host for info in self._archive.announced)

    def read(self, host: str | None, progress: Progress = no_progress) -> TraceData:
        """Without what `with_notes` adds. None is all hosts. Each can be read once."""
        archive, part = self._archive, self._part
        threads: dict[Location, Events] = {}
        links, sampled, data_samples, records = {}, {}, {}, {}
        announced = filter(part.wants, archive.announced) if host is None else self._announced[host]
        found = {info: _nothing(info) for info in announced}
        locations: Collection[Location] | None = None if host is None else self.locations[host]
        batches = archive.batches(
            part.wants, start=part.start, end=part.end, whole=True, locations=locations, progress=progress
        )
        for batch in batches:
            found.update(batch.samples)
            if len(batch.events):
                threads[batch.location] = batch.events
            if len(batch.links):
                links[batch.location] = batch.links
            if len(batch.stack_samples):
                sampled[batch.location] = batch.stack_samples
            if len(batch.data_samples):
                data_samples[batch.location] = batch.data_samples
            if len(own := batch.object_records):  # the pages are those of the whole run
                records[batch.location] = own[own["pages"] == 0] if part.is_window else own
        with archive.blaming(archive.anchor.with_suffix(".def")):
            stacks = self._call_stacks(sampled, DataObjects(self._objects, data_samples, records)) if sampled else None
        marks = MarkIndex(found, found)
        return replace(
            self.empty,
            series=tuple(
                SeriesData(info, found[info], marks.of(info), part.mode_of(info)) for info in _in_order(found)
            ),
            threads=MappingProxyType(threads),
            links=MappingProxyType(links),
            work=MappingProxyType({info: samples for info, samples in found.items() if info.role is Role.WORK}),
            stacks=stacks.of(sampled) if stacks and host is not None else stacks,
            hosts=self.empty.hosts if host is None else (host,),
        )

    def with_notes(self, data: TraceData, span: tuple[float, float] | None, *, has_work: bool) -> TraceData:
        """Adds what is about the whole trace, once all of it was read."""
        archive, addresses = self._archive, load_profile(self._archive.anchor.parent)
        notes = [*about_archive(archive), *(addresses.warnings if addresses else ())]
        windowed = self._part.is_window
        if addresses and windowed:
            notes.append("The address profile has no times, so it covers the whole recording and not only the window.")
        if has_work and windowed:
            notes.append(
                "The window cuts calls but not their work, so counts per unit are right only if it holds many."
            )
        if windowed and not span:
            length = archive.definitions.length / archive.definitions.resolution
            notes.append(f"Nothing lies in the time window. The trace lasts {length:.6g} s.")
        return replace(data, addresses=addresses, span=span or (0.0, 0.0), notes=tuple(notes))

    @cached_property
    def _contexts(self) -> Mapping[int, Context]:
        ours = self._archive.own_property("FORMAT_VERSION") is not None
        contexts = read_contexts(self._archive.definitions, ours=ours)
        if any(each.parent in self._objects for each in contexts.values()):
            raise ReadError("a data object is the caller of a calling context")
        return MappingProxyType(told_apart({key: each for key, each in contexts.items() if key not in self._objects}))

    @cached_property
    def _objects(self) -> Mapping[int, DataObject]:
        return MappingProxyType(read_objects(self._archive.definitions))

    def _call_stacks(self, threads: Mapping[Location, NDArray[np.void]], objects: DataObjects) -> CallStacks:
        definitions, contexts = self._archive.definitions, self._contexts
        if any(not contexts.keys() >= set(np.unique(samples["context"]).tolist()) for samples in threads.values()):
            raise ReadError("a sample names a calling context that is not defined")
        if objects.used() - objects.contexts.keys() - {UNDEFINED}:
            raise ReadError("a sample names a data object that is not defined")
        stacks = CallStacks(MappingProxyType(threads), contexts, *self._about_samples, 1 / definitions.resolution)
        return replace(stacks, objects=objects) if any(each.objects for each in stacks.sampling.values()) else stacks

    @cached_property
    def _about_samples(self) -> tuple[Mapping[int, Generator], Mapping[Location, Sampling], Mapping[str, SourceFile]]:
        definitions = self._archive.definitions
        sampling = read_sampling(definitions)
        if self._part.is_window:  # both are of the whole run
            sampling = {location: each._replace(life_s=None, placement=None) for location, each in sampling.items()}
        return read_generators(definitions), sampling, read_sources(definitions)


def _nothing(info: SeriesInfo) -> Samples:
    return Samples(np.empty(0), np.empty(0, info.dtype), np.empty(0, np.int64))


def _in_order(found: Iterable[SeriesInfo]) -> list[SeriesInfo]:
    """By host, then name as the trace first has it, then place."""
    infos = [info for info in found if not info.role]
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(info.name for info in infos))}
    return sorted(
        infos,
        key=lambda s: (
            natural(s.host),
            ranks[s.name],
            s.package is None,
            s.package,
            natural(s.box),
            natural(s.location),
        ),
    )
