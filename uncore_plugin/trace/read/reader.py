"""Finds, checks and reads any OTF2 archive, a location at a time."""

from __future__ import annotations

import json
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.otf2_read import Reader, ReadError
from uncore_plugin._native.otf2_read_events import Cursor, Regions
from uncore_plugin.trace.format.markers import RegionKind
from uncore_plugin.trace.format.members import FORMAT_VERSION
from uncore_plugin.trace.format.objects import ATTRIBUTES
from uncore_plugin.trace.otf2.constants import PROPERTY_PREFIX, UNDEFINED
from uncore_plugin.trace.read.definitions import DTYPES, Definitions, Location
from uncore_plugin.trace.read.files import check_anchor, count_records, find_anchor
from uncore_plugin.trace.read.series_info import SeriesInfo

REGION_EVENT = np.dtype([("time", "f8"), ("region", "i4"), ("parent", "i4"), ("flags", "u1")])
ENTER, CONTINUED = 1, 2
LINK = np.dtype([("time", "f8"), ("position", "i8"), ("sequence", "u8"), ("kind", "u4"), ("team", "u4")])
"""A record that ties threads together. `position` region events of its thread come before it."""
STACK_SAMPLE = np.dtype([("time", "f8"), ("context", "u4"), ("generator", "u4")])
DATA_SAMPLE = np.dtype([("sample", "u4"), ("object", "u4"), ("access", "u4"), ("node", "i4")])
"""What the stack sample at a place in its batch says of data. The object is a context or UNDEFINED, and the NUMA node
is the thread's or -1."""
OBJECT_RECORD = np.dtype(
    [
        ("time", "f8"),
        ("released", "f8"),
        ("bytes", "u8"),
        ("huge", "u8"),
        ("pages", "u8"),
        ("object", "u4"),
        ("node", "i4"),
    ]
)
"""An allocation, or else so many `pages` of an object that were seen on a NUMA node."""
Events = NDArray[np.void]
"""One thread's entries and exits, properly nested, as `REGION_EVENT`s."""
_TYPE_CODES = {dtype: code for code, dtype in DTYPES.items()}
_LONGEST_LEAD_S = 10
_TIME_STAMP, _LITTLE_ENDIAN = 5, 0x42
_STEP_BYTES = 4 << 20
"""About so much of an event file is read between two reports of progress, or for one batch."""

Progress = Callable[[str, float], None]
"""Is told what is being done, and what share of that is finished."""


class LinkKind(IntEnum):
    FORK = 0
    TEAM_BEGIN = 1
    TEAM_END = 2
    CREATE = 3
    BEGIN = 4


def no_progress(task: str, share: float) -> None:
    pass


@dataclass(frozen=True)
class Samples:
    time: NDArray[np.float64]
    raw: NDArray[Any]
    positions: NDArray[np.int64]
    """For a synchronous series, how many of its thread's region events came before each sample."""


@dataclass(frozen=True)
class Batch:
    location: Location
    samples: dict[SeriesInfo, Samples]
    events: Events
    links: NDArray[np.void]
    stack_samples: NDArray[np.void]
    data_samples: NDArray[np.void]
    object_records: NDArray[np.void]


def _first_stamp(file: Path) -> int:
    """An event file's first time stamp, which follows the chunk's header. 0 if that is unreadable."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                start = stream.read(27)
            if len(start) == 27 and start[18] == _TIME_STAMP:
                return int.from_bytes(start[19:], "little" if start[1] == _LITTLE_ENDIAN else "big")
    return 0


def join_samples(parts: list[Samples]) -> Samples:
    if len(parts) == 1:
        return parts[0]
    time = np.concatenate([part.time for part in parts])
    positions = np.concatenate([part.positions for part in parts])
    order = np.lexsort((positions, time)) if len(positions) else np.argsort(time, kind="stable")
    raw = np.concatenate([part.raw for part in parts])
    joined = time[order], raw[order], positions[order] if len(positions) else positions
    for array in joined:
        array.flags.writeable = False
    return Samples(*joined)


class TraceReader:
    """An open trace. Each location can be read once. Times are seconds from the trace's start."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.anchor = find_anchor(Path(path))
        self.oddities: Counter[str] = Counter()
        self.lacks_metrics = False
        """Known once the whole trace was read."""
        with self.blaming(self.anchor):
            check_anchor(self.anchor)
            self.reader = Reader(os.fsencode(self.anchor))
        try:
            self._read_definitions()
        except BaseException:
            self.close()
            raise

    def _read_definitions(self) -> None:
        with self.blaming(self.anchor):
            self.event_chunk, self.definition_chunk = self.reader.chunk_sizes()
            self.properties = self.reader.properties()
            if not self.reader.has_plain_files():
                raise ReadError("it is compressed or packed with SIONlib, and only plain files can be read")
        version = self.own_property("FORMAT_VERSION")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UncoreError(
                f"{self.anchor} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade uncore-trace."
            )
        with self.blaming(self.anchor.with_suffix(".def")) as file:
            count_records(file, self.definition_chunk, events=False)
            found, self.definition_count = self.reader.definitions()
            self.definitions = Definitions(found)
            self.announced = self.definitions.announced()
            self.members = self.definitions.members()
            known = {self.definitions.text(name): number for number, name, *_ in found["Attribute"]}
        self._data_attributes = (
            np.array([UNDEFINED, *map(known.get, ATTRIBUTES)], np.uint32) if known.keys() >= ATTRIBUTES.keys() else None
        )
        self.skipped_s = self._skip_empty_start() if version is None else 0.0
        ids = sorted(self.definitions.regions)
        indices: dict[str, int] = {}
        names = [indices.setdefault(self.definitions.regions[region], len(indices)) for region in ids]
        self.region_names = tuple(indices)
        """Regions of the same name are one."""
        kernels, continued = map(self.definitions.regions_described_as, (RegionKind.KERNEL, RegionKind.CONTINUED))
        self.kernels = frozenset(name for region, name in zip(ids, names, strict=True) if region in kernels)
        continues, depths = np.array([each in continued for each in ids], np.uint8), np.zeros(len(indices), np.uint32)
        self._regions = Regions(np.array(ids, np.uint32), np.array(names, np.int32), continues, depths)

    def _skip_empty_start(self) -> float:
        """Some tools leave the clock's offset at 0, days before the first record. Returns the seconds skipped."""
        clock = self.definitions
        stamps = (_first_stamp(self.file_of(each, ".evt")) for each in clock.locations.values() if each.events)
        lead = min(stamps, default=0) - clock.offset
        if lead <= _LONGEST_LEAD_S * clock.resolution or lead <= clock.length - lead:
            return 0.0
        clock.offset += lead
        clock.length -= lead if clock.length >= lead else 0
        return lead / clock.resolution

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.reader.close()

    @contextmanager
    def blaming(self, file: Path) -> Iterator[Path]:
        try:
            yield file
        except ReadError as error:
            raise UncoreError(f"cannot read {file}: {error}. The trace is damaged: copy or record it again.") from error
        except MemoryError as error:
            raise UncoreError(
                f"cannot read {file}: out of memory. Read part of the trace, with --series, --start and --end."
            ) from error
        except OSError as error:
            raise UncoreError(
                f"cannot read {file}: {reason(error)}. A trace needs its .otf2 file, its .def file and their folder."
            ) from error

    def own_property(self, name: str) -> Any:
        """One of our archive properties, decoded if it is JSON. None if it is absent."""
        text = self.properties.get(PROPERTY_PREFIX + name)
        try:
            return None if text is None else json.loads(text)
        except (ValueError, RecursionError):
            return text

    def own_properties(self) -> dict[str, Any]:
        names = (name.removeprefix(PROPERTY_PREFIX) for name in self.properties if name.startswith(PROPERTY_PREFIX))
        return {name: self.own_property(name) for name in names}

    @property
    def simulated(self) -> bool:
        return self.own_property("SIMULATED") is True or any(each.details.get("simulated") for each in self.members)

    def file_of(self, location: Location, suffix: str) -> Path:
        return self.anchor.parent / self.anchor.name.removesuffix(".otf2") / f"{location.id}{suffix}"

    def count_events(self, location: Location) -> int:
        """Also checks that the location's file is whole."""
        if not location.events and not self.file_of(location, ".evt").exists():
            return 0
        with self.blaming(self.file_of(location, ".evt")) as file:
            events = count_records(file, self.event_chunk, events=True)
            if events < location.events and self._states_its_events:
                raise ReadError(f"it holds {events} of {location.events} events")
            return events

    @property
    def _states_its_events(self) -> bool:
        """Whether its writer is known to give each location's true number of events. APEX gives another number."""
        return self.own_property("FORMAT_VERSION") is not None or self._has_local_definitions()

    def read_local_definitions(self, location: Location) -> list[tuple[int, int]]:
        """Must come before the location's events. Gives its clock offsets, as pairs of its own time and offset."""
        with self.blaming(self.file_of(location, ".def")) as file:
            if (file.exists() or self._has_local_definitions()) and count_records(
                file, self.definition_chunk, events=False
            ):
                return self.reader.read_local_definitions(location.id)
            return []

    def _has_local_definitions(self) -> bool:
        """Some writers make none. Score-P always does, and its events mean something else without them."""
        return "OTF2::MPI_COMMUNICATION_COMPLETE" in self.properties

    def batches(
        self,
        wanted: Callable[[SeriesInfo], bool] = lambda info: True,
        *,
        start: float = -math.inf,
        end: float = math.inf,
        regions: bool = True,
        whole: bool = False,
        locations: Collection[Location] | None = None,
        progress: Progress = no_progress,
    ) -> Iterator[Batch]:
        """Every location's samples and region events: in pieces of bounded size, or `whole`."""
        locations = self.definitions.locations.values() if locations is None else locations
        total, done = sum(location.events for location in locations), 0
        self.lacks_metrics = not self.members or (start, end) == (-math.inf, math.inf)
        for location in locations:
            if not (events := self.count_events(location)):
                continue
            self.read_local_definitions(location)
            with self.blaming(self.file_of(location, ".evt")) as file:
                step = max(1, _STEP_BYTES * events // file.stat().st_size)
                columns = _Columns(self.definitions, location, wanted)
                cursor = Cursor(
                    self.reader,
                    location.id,
                    columns.plan,
                    self._regions if regions else None,
                    offset=self.definitions.offset,
                    resolution=self.definitions.resolution,
                    start=start,
                    end=end,
                    attributes=self._data_attributes,
                )
                try:
                    while not cursor.finished:
                        done += cursor.advance(step)
                        progress("Reading", done / max(total, done, 1))
                        if cursor.finished or not whole:
                            yield columns.batch(cursor)
                    self.lacks_metrics &= not columns.kept
                    self.oddities.update(open=cursor.left_open, unentered=cursor.left_unentered)
                    self.oddities.update(late=cursor.left_late, unknown=cursor.unknown)
                finally:
                    cursor.close()


class _Columns:
    """Which series each column of a location's tables holds."""

    def __init__(self, definitions: Definitions, location: Location, wanted: Callable[[SeriesInfo], bool]) -> None:
        self.definitions = definitions
        self.location = location
        self.wanted = wanted
        self.kept: dict[int, list[SeriesInfo]] = {}

    def plan(self, metric: int) -> tuple[bytes, bytes, bool]:
        infos = self.definitions.series_of(self.location, metric)
        columns = [column for column, info in enumerate(infos) if self.wanted(info)]
        self.kept[metric] = [infos[column] for column in columns]
        types = bytes(_TYPE_CODES[info.dtype] for info in infos)
        return types, bytes(columns), any(info.synchronous for info in infos)

    def batch(self, cursor: Cursor) -> Batch:
        tables, events, links, stack_samples, data_samples, object_records = cursor.take()
        parts: dict[SeriesInfo, list[Samples]] = {}
        for metric, times, values, places in tables:
            time, positions = np.frombuffer(times, np.float64), np.frombuffer(places, np.int64)
            rows = np.frombuffer(values, np.uint64).reshape(len(time), -1)
            columns: dict[SeriesInfo, int] = {}
            for column, info in enumerate(self.kept[metric]):
                columns.setdefault(info, column)  # Score-P lists a member twice if it was asked for twice
            for info, column in columns.items():
                parts.setdefault(info, []).append(Samples(time, rows[:, column].view(info.dtype), positions))
        samples = {info: join_samples(pieces) for info, pieces in parts.items()}
        return Batch(
            location=self.location,
            samples=samples,
            events=np.frombuffer(events, REGION_EVENT),
            links=np.frombuffer(links, LINK),
            stack_samples=np.frombuffer(stack_samples, STACK_SAMPLE),
            data_samples=np.frombuffer(data_samples, DATA_SAMPLE),
            object_records=np.frombuffer(object_records, OBJECT_RECORD),
        )
