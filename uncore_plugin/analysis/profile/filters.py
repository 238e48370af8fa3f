"""Selects a profile's rows by rank, by thread, and by what they are within."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from uncore_plugin._native.call_paths import mark_descendants
from uncore_plugin.analysis.evidence.arrays import Flags, Indices
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.summary.query import Query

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
    if query.within is None:
        return Selection(chosen, threads, False, unmatched)
    is_region = _named(rows.of_calls(rows.region_of_call), rows.region_names, query.within)
    inside = is_region
    if not is_region.any():
        inside = _named(rows.of_frames(rows.frames.function.codes), rows.frames.function.names, query.within)
    if not inside.any():
        names = [*rows.region_names, *rows.frames.function.names]
        alike = get_close_matches(query.within, names, _EXAMPLES) or names[:_EXAMPLES]
        unmatched["region or function", query.within] = alike
    mark_descendants(rows.parent, inside.view(np.uint8))
    by_frames = bool(inside.any() and not is_region.any())
    return Selection(inside if chosen is None else inside & chosen, threads, by_frames, unmatched)


def _named(codes: Indices, names: Sequence[str], wanted: str) -> Flags:
    """A C++ function may be given without its parameters."""
    found = [code for code, name in enumerate(names) if name == wanted]
    return np.isin(codes, found or [code for code, name in enumerate(names) if name.startswith(wanted + "(")])
