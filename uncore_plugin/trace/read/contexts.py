"""The calling contexts that an archive's call-stack samples refer to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.otf2_read import ReadError
from uncore_plugin.trace.format.samples import PROPERTY, VERSION
from uncore_plugin.trace.otf2.constants import INLINED_ROLE, UNDEFINED
from uncore_plugin.trace.read.definitions import Definitions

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


def read_contexts(definitions: Definitions, ours: bool) -> dict[int, Context]:
    """By id, with parents before their children. Only our own regions name their module, as their description."""
    rows, text = definitions.rows, definitions.text
    modules = {region: text(description) if ours else "" for region, _, _, description, *_ in rows["Region"]}
    inlined = {region for region, _, _, _, role, *_ in rows["Region"] if ours and role == INLINED_ROLE}
    sources = {source: (text(file), line) for source, file, line in rows["SourceCodeLocation"]}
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
                caller, definitions.regions[region], modules[region], *sources.get(source, ("", 0)), region in inlined
            )
    return contexts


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


def read_losses(definitions: Definitions) -> dict[str, Mapping[str, float]]:
    """By host and generator's name, the share of the events whose samples a recording of ours has lost."""
    losses: dict[str, Mapping[str, float]] = {}
    for location, stored in definitions.location_properties(PROPERTY):
        try:
            if stored["format_version"] > VERSION:
                raise UncoreError(
                    f"the trace's samples have format version {stored['format_version']}, and this release reads up "
                    f"to {VERSION}. Upgrade uncore-trace."
                )
            shares = {str(name): min(1.0, max(0.0, share)) for name, share in stored["lost"].items()}
            losses[definitions.locations[location].host] = shares
        except (KeyError, TypeError, AttributeError):
            raise ReadError(f"what it says of the samples of location {location} is unreadable") from None
    return losses
