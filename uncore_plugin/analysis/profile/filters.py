"""Selects a profile's rows by rank, by thread, and by what they are within."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import starmap
from typing import NamedTuple

import numpy as np

from uncore_plugin._native.call_paths import mark_descendants
from uncore_plugin.analysis.evidence.arrays import Flags, Indices
from uncore_plugin.analysis.evidence.own_code import home_of, matcher
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.summary.query import Query
from uncore_plugin.symbols.runtimes import plain_name

_RANK = re.compile(r"\brank (\d+)\b", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"\b(\d+)$")
_NUMBERS = re.compile(r"(?:rank |thread )?(\d{1,18})(?:-(\d{1,18}))?", re.IGNORECASE)
_EXAMPLES = 6
Unmatched = Mapping[tuple[str, str], Sequence[str]]
"""For each filter and word that selects nothing, some names that it could have been."""


class Selection(NamedTuple):
    rows: Flags | None
    """None selects all."""
    threads: Flags
    by_frames: bool
    """It goes by sampled stacks, and so divides marked calls."""
    unmatched: Unmatched
    own: tuple[str, ...] = ()
    """The patterns for the user's code."""
    subject: Flags | None = None
    """By frame, whether it is of the function that the query is about."""
    is_within: bool = False
    """Whether it has only a part of its threads' time."""


def rank_number(process: str) -> int | None:
    found = _RANK.search(process)
    return int(found[1]) if found else None


def _thread_number(name: str) -> int | None:
    """Our threads' names end with their id. Score-P numbers them from 1, after its `Master thread`."""
    found = _LAST_NUMBER.search(name)
    return int(found[1]) if found else 0 if name.endswith("Master thread") else None


def _matches(word: str, name: str, number: int | None) -> bool:
    """A word is a whole name, a thread's name without its process, a number, or a range such as 0-3."""
    if word.casefold() in (name.casefold(), name.partition(": ")[2].casefold()):
        return True
    found = _NUMBERS.fullmatch(word)
    return bool(found and number is not None and int(found[1]) <= number <= int(found[2] or found[1]))


def select(rows: Rows, query: Query) -> Selection:
    threads, unmatched = np.ones(len(rows.threads), bool), dict[tuple[str, str], Sequence[str]]()
    filters = (
        ("rank", query.ranks, [thread.process for thread in rows.threads], rank_number),
        ("thread", query.threads, [thread.label for thread in rows.threads], _thread_number),
    )
    for kind, words, names, number_of in filters:
        matched = [np.array([_matches(word, name, number_of(name)) for name in names], bool) for word in words]
        examples = list(dict.fromkeys(names))[:_EXAMPLES]
        unmatched |= {(kind, word): examples for word, found in zip(words, matched, strict=True) if not found.any()}
        threads &= np.any(matched, axis=0) if words else True
    chosen = threads[rows.thread] if query.ranks or query.threads else None
    by_frames, subject = False, None
    if query.within is not None:
        inside = _named(rows.of_calls(rows.region_of_call), rows.region_names, query.within)
        if not inside.any():
            inside = rows.of_frames(_frames_named(rows, query.within, query).view(np.int8)) > 0
            by_frames = bool(inside.any())
        if not inside.any():
            unmatched["region or function", query.within] = _alike(
                query.within, [*rows.region_names, *rows.frames.function.names]
            )
        chosen = _with_callees(rows, inside, chosen)
    if query.subject is not None:
        subject, by_frames = _frames_named(rows, query.subject, query), True
        if not subject.any():
            unmatched["sampled function", query.subject] = _alike(query.subject, rows.frames.function.names)
        chosen = _with_callees(rows, rows.of_frames(subject.view(np.int8)) > 0, chosen)
    return Selection(
        chosen,
        threads,
        by_frames,
        unmatched | _unmatched_patterns(rows, query),
        query.own,
        subject,
        query.within is not None or subject is not None,
    )


def _with_callees(rows: Rows, inside: Flags, chosen: Flags | None) -> Flags:
    mark_descendants(rows.parent, inside.view(np.uint8))
    return inside if chosen is None else inside & chosen


def _alike(wanted: str, names: Sequence[str]) -> Sequence[str]:
    holding = [name for name in names if wanted.casefold() in name.casefold()]
    return holding[:_EXAMPLES] or get_close_matches(wanted, names, _EXAMPLES) or names[:_EXAMPLES]


def _unmatched_patterns(rows: Rows, query: Query) -> dict[tuple[str, str], Sequence[str]]:
    homes = set(map(home_of, rows.frames.sites)) if query.own else set()
    unused = [text for text in query.own if not any(map(any, starmap(matcher(text), homes)))]
    return {("code that matches", text): rows.frames.module.names[:_EXAMPLES] for text in unused}


def _frames_named(rows: Rows, wanted: str, query: Query) -> Flags:
    """By a function's name, or by one that the views of own code give: `memset`, or `MPI_Send` for `mpi_send_`."""
    function = rows.frames.function
    found = _named(*function, wanted) | _named(function.codes, list(map(plain_name, function.names)), wanted)
    return found if found.any() else _named(*rows.frames.own(query.own).function, wanted)


def _named(codes: Indices, names: Sequence[str], wanted: str) -> Flags:
    """A function may be given without its parameters or its file. If no other has that name, without its scopes too."""
    found = [code for code, name in enumerate(names) if name == wanted]
    found = found or [code for code, name in enumerate(names) if name.startswith((wanted + "(", wanted + " ("))]
    scoped = [] if found else [code for code, name in enumerate(names) if name.endswith("::" + wanted)]
    return np.isin(codes, found or scoped * (len(scoped) == 1))
