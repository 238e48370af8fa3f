"""The dimensions that a profile's rows can be grouped by. Each is a function that gives every row a label."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncore_plugin._native.call_paths import add_to_parents, merge_paths
from uncore_plugin.analysis.evidence.arrays import Flags, Indices, looked_up, sums_by
from uncore_plugin.analysis.evidence.labels import Labels, labels_of
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.profile.activities import activity_of_rows
from uncore_plugin.analysis.profile.filters import Selection
from uncore_plugin.analysis.summary.query import ACTIVITY, CALLER, NO_LINE, OWN_FUNCTION, OWN_LINE, SOURCE
from uncore_plugin.analysis.summary.records import ACTIVITIES, CallPath

PATH_SEPARATOR = " > "
MOST_PATHS = 5000
_NO_CALLER = "(no caller)"
_DEEPEST = 128
"""A path's name holds all its callers', so deep recursion would take memory by the square."""


class Source(Enum):
    """What a dimension's labels are properties of."""

    CALL = auto()
    FRAME = auto()
    THREAD = auto()


class Dimension(NamedTuple):
    source: Source
    labels: Labels
    """By row."""
    paths: Sequence[CallPath] = ()
    """How the labels form a tree, if they do."""
    notes: Sequence[str] = ()
    is_flat: bool = False
    """No label includes another, whatever calls what."""
    is_root: Flags | None = None
    """By row, whether what it has is left out of its callers' inclusive figures."""
    needs_callers: bool = False
    """A sample's label can depend on its callers."""


def _region(rows: Rows) -> Dimension:
    return Dimension(Source.CALL, Labels(rows.of_calls(rows.region_of_call), rows.region_names))


def _of_frames(rows: Rows, labels: Labels) -> Dimension:
    return Dimension(Source.FRAME, Labels(rows.of_frames(labels.codes), labels.names))


def _of_threads(rows: Rows, names: Sequence[str]) -> Dimension:
    labels = labels_of(names)
    return Dimension(Source.THREAD, Labels(labels.codes[rows.thread], labels.names), is_flat=True)


def _path(rows: Rows) -> Dimension:
    """The sampled stacks' paths, or else the marked calls'. Those that matter least count for their callers."""
    if rows.sampled:
        of_frame, (parent, step) = merge_paths(rows.frames.parent, rows.frames.step)
        source, of_row, steps = Source.FRAME, rows.of_frames(of_frame), rows.frames.function.names
    else:
        of_row, (parent, step) = merge_paths(rows.parent, rows.region_of_call.astype(np.int32))
        source, steps = Source.CALL, rows.region_names
    importance = sums_by(of_row, rows.importance(), len(parent))
    add_to_parents(parent, importance)
    kept = parent < 0
    kept[np.argsort(-importance, kind="stable")[:MOST_PATHS]] = True
    kept &= ~_too_deep(parent)
    nearest = np.arange(len(parent), dtype=np.int32)
    while not kept[nearest].all():
        nearest = np.where(kept[nearest], nearest, parent[nearest])
    number = (np.cumsum(kept, dtype=np.int32) - 1)[nearest]
    paths: list[CallPath] = []
    for above, own in zip(looked_up(number, parent[kept]).tolist(), step[kept].tolist(), strict=True):
        caller, name = None if above < 0 else paths[above].region, steps[own]
        paths.append(CallPath(name if caller is None else caller + PATH_SEPARATOR + name, caller, name))
    note = (
        f"Only the {MOST_PATHS:,} call paths with the most time, to a depth of {_DEEPEST}, have rows. "
        "The others count for their callers."
    )
    labels = Labels(looked_up(number, of_row), [path.region for path in paths])
    return Dimension(source, labels, paths, [] if kept.all() else [note], needs_callers=True)


def _too_deep(parent: Indices) -> NDArray[np.bool_]:
    ancestor = parent
    for _ in range(_DEEPEST.bit_length() - 1):  # each round doubles the distance
        ancestor = looked_up(ancestor, ancestor)
    return ancestor >= 0


def _own(rows: Rows, selection: Selection, is_by_line: bool) -> Dimension:
    """The start-up code, which has a row for what it does itself, does not include the program."""
    own = rows.frames.own(selection.own)
    is_first = (own.call_site.codes >= 0) & (looked_up(own.call_site.codes, rows.frames.parent) < 0)
    return _of_frames(rows, own.line if is_by_line else own.function)._replace(
        is_root=rows.of_frames(is_first.view(np.int8)) > 0, needs_callers=True
    )


def _activity(rows: Rows, selection: Selection) -> Dimension:
    source = Source.FRAME if rows.sampled else Source.CALL
    return Dimension(
        source, Labels(activity_of_rows(rows, selection.own), ACTIVITIES), is_flat=True, needs_callers=True
    )


def _caller(rows: Rows, selection: Selection) -> Dimension:
    """The nearest own line above the subject's outermost call, or else the frame that made that call."""
    assert selection.subject is not None
    frames, sites = rows.frames, rows.frames.own(selection.own).call_site
    names: list[str | None] = []
    for parent, is_subject in zip(frames.parent.tolist(), selection.subject.tolist(), strict=True):
        if parent < 0:
            names.append(_NO_CALLER if is_subject else None)
        elif names[parent] or not is_subject:
            names.append(names[parent])
        else:
            labels = sites if sites.codes[parent] >= 0 else frames.function
            names.append(labels.names[labels.codes[parent]])
    return _of_frames(rows, labels_of(names))._replace(needs_callers=True)


def _source(rows: Rows, selection: Selection) -> Dimension:
    """The subject's innermost line, as `PATH:NUMBER`."""
    assert selection.subject is not None
    frames, names = rows.frames, list[str | None]()
    for parent, site, is_subject in zip(frames.parent.tolist(), frames.sites, selection.subject.tolist(), strict=True):
        own = is_subject and (f"{site.file}:{site.line}" if site.line else NO_LINE)
        names.append(own or (names[parent] if parent >= 0 else None))
    return _of_frames(rows, labels_of(names))._replace(needs_callers=True)


DIMENSIONS: Mapping[str, Callable[[Rows, Selection], Dimension]] = {
    "region": lambda rows, _: _region(rows),
    "path": lambda rows, _: _path(rows),
    "function": lambda rows, _: _of_frames(rows, rows.frames.function),
    "line": lambda rows, _: _of_frames(rows, rows.frames.line),
    "module": lambda rows, _: _of_frames(rows, rows.frames.module),
    OWN_FUNCTION: lambda rows, selection: _own(rows, selection, is_by_line=False),
    OWN_LINE: lambda rows, selection: _own(rows, selection, is_by_line=True),
    ACTIVITY: _activity,
    CALLER: _caller,
    SOURCE: _source,
    "rank": lambda rows, _: _of_threads(rows, [thread.process for thread in rows.threads]),
    "thread": lambda rows, _: _of_threads(rows, [thread.label for thread in rows.threads]),
}
