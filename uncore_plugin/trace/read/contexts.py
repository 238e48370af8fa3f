"""The calling contexts that an archive's call-stack samples refer to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.otf2_read import ReadError
from uncore_plugin.trace.format import objects, sources
from uncore_plugin.trace.format.samples import PROPERTY, VERSION
from uncore_plugin.trace.otf2.constants import INLINED_ROLE, OBJECT_ROLE, UNDEFINED
from uncore_plugin.trace.read.definitions import Definitions, Location

_TIME_MODE = 0


class Context(NamedTuple):
    """A frame, under the frame that called it."""

    parent: int | None
    function: str
    module: str
    """Empty where the trace does not say, as `file` is."""
    file: str
    line: int
    inlined: bool = False
    defined_in: str = ""
    """The function's own source file."""


def read_contexts(definitions: Definitions, ours: bool) -> dict[int, Context]:
    """By id, with parents before their children. Only our own regions name their module, as their description."""
    rows, text = definitions.rows, definitions.text
    modules = {region: text(description) if ours else "" for region, _, _, description, *_ in rows["Region"]}
    inlined = {region for region, _, _, _, role, *_ in rows["Region"] if ours and role == INLINED_ROLE}
    homes = {region: text(file) if ours else "" for region, *_, file, _, _ in rows["Region"]}
    lines = {source: (text(file), line) for source, file, line in rows["SourceCodeLocation"]}
    waiting = {row[0]: row[1:] for row in rows["CallingContext"]}
    contexts: dict[int, Context] = {}
    for first in list(waiting):
        chain = []
        while first in waiting:
            chain.append((first, *waiting.pop(first)))
            first = chain[-1][-1]
        for context, region, source, parent in reversed(chain):
            if region not in modules or (parent != UNDEFINED and parent not in contexts):
                raise ReadError(f"calling context {context} has no region, or no chain of callers")
            caller = None if parent == UNDEFINED else parent
            contexts[context] = Context(
                caller,
                definitions.regions[region],
                modules[region],
                *lines.get(source, ("", 0)),
                region in inlined,
                homes[region],
            )
    return contexts


class DataObject(NamedTuple):
    site: int | None
    """The context that allocated it."""
    kind: str
    name: str


def read_objects(definitions: Definitions) -> dict[int, DataObject]:
    """The contexts that stand for data objects, and not for frames."""
    rows = definitions.rows
    kinds = {
        region: kind
        for region, _, _, description, role, *_ in rows["Region"]
        if role == OBJECT_ROLE and (kind := definitions.text(description)) in objects.KINDS
    }
    return {
        context: DataObject(None if parent == UNDEFINED else parent, kinds[region], definitions.regions[region])
        for context, region, _, parent in rows["CallingContext"]
        if region in kinds
    }


class ObjectSettings(NamedTuple):
    """What a recording with objects says of them."""

    least_bytes: int
    no_accesses: str
    """Why loads and stores were not sampled. Empty if they were."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> ObjectSettings:
        _check_version(stored, "data objects", objects.VERSION)
        return cls(int(stored["least_bytes"]), str(stored["no_accesses"]))


class Generator(NamedTuple):
    """What makes samples be taken."""

    name: str
    by_count: bool
    period: float
    """In events or seconds. 0 where the trace does not say."""


def read_generators(definitions: Definitions) -> dict[int, Generator]:
    return {
        generator: Generator(
            definitions.text(name),
            mode != _TIME_MODE,
            period * (10.0 if base else 2.0) ** exponent if abs(exponent) < 64 else 0.0,
        )
        for generator, name, mode, base, exponent, period in definitions.rows["InterruptGenerator"]
    }


class Placement(NamedTuple):
    """Where a thread ran, as far as its samples show."""

    cpus: tuple[int, ...]
    nodes: Mapping[int, float]
    """By NUMA node, the share of its time."""
    moves: int
    node_moves: int | None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Placement:
        nodes = {int(node): min(1.0, max(0.0, share)) for node, share in stored["nodes"].items()}
        node_moves = None if stored["node_moves"] is None else int(stored["node_moves"])
        return cls(tuple(map(int, stored["cpus"])), nodes, int(stored["moves"]), node_moves)


class Sampling(NamedTuple):
    """What a recording of ours says of one thread's samples."""

    lost: Mapping[str, float] = {}
    """By generator's name, the share of the host's events whose samples were lost."""
    life_s: float | None = None
    """For how long the thread was followed."""
    user_only: bool = False
    """Whether its time in the kernel has no samples."""
    placement: Placement | None = None
    objects: ObjectSettings | None = None
    guessed: Mapping[str, float] = {}
    """By generator's name, the share whose samples may have the wrong callers."""


def _shares(stored: Mapping[str, float]) -> dict[str, float]:
    return {str(name): min(1.0, max(0.0, share)) for name, share in stored.items()}


def _check_version(stored: Any, what: str, known: int) -> None:
    if stored["format_version"] > known:
        raise UncoreError(
            f"the trace's {what} have format version {stored['format_version']}, and this release reads up "
            f"to {known}. Upgrade uncore-trace."
        )


def read_sampling(definitions: Definitions) -> dict[Location, Sampling]:
    found = {}
    for location, stored in definitions.location_properties(PROPERTY):
        try:
            _check_version(stored, "samples", VERSION)
            lost, guessed = _shares(stored["lost"]), _shares(stored.get("guessed", {}))
            life_s = max(0.0, stored["life_s"]) if "life_s" in stored else None
            placement = Placement.from_json(stored["placement"]) if "placement" in stored else None
            settings = ObjectSettings.from_json(stored["objects"]) if "objects" in stored else None
            found[definitions.locations[location]] = Sampling(
                lost, life_s, bool(stored.get("user_only")), placement, settings, guessed
            )
        except (KeyError, TypeError, AttributeError, ValueError):
            raise ReadError(f"what it says of the samples of location {location} is unreadable") from None
    return found


def read_sources(definitions: Definitions) -> dict[str, sources.SourceFile]:
    """By path."""
    found: dict[str, sources.SourceFile] = {}
    for location, stored in definitions.location_properties(sources.PROPERTY):
        try:
            _check_version(stored, "digests of source files", sources.VERSION)
            found |= {path: sources.SourceFile.from_json(each) for path, each in stored["files"].items()}
        except (KeyError, TypeError, AttributeError, ValueError):
            raise ReadError(f"the digests of source files at location {location} are unreadable") from None
    return found
