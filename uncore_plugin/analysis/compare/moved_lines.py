"""Gives the earlier run's source lines the numbers that they have in the later one."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

from uncore_plugin.analysis.compare.repeats import Runs
from uncore_plugin.analysis.summary.query import OBJECT, OWN_LINE
from uncore_plugin.analysis.summary.summary import KEY_SEPARATOR, key_text
from uncore_plugin.trace.format.sources import SourceFile

_LINE = re.compile(r"(.* at |)(.+):(\d+)")


def _by_name(sources: Mapping[str, SourceFile]) -> dict[str, SourceFile]:
    """Rows name a file without its folder, so one of several with that name cannot be followed."""
    found = defaultdict(list)
    for path, each in sources.items():
        found[PurePath(path).name].append(each)
    return {name: files[0] for name, files in found.items() if len(files) == 1}


def with_moved_lines(before: Runs, after: Runs) -> tuple[Runs, list[str]]:
    """Also give the names of the files that differ. A line that is gone keeps its number, with `(removed)`."""
    old, new = _by_name(before.sources), _by_name(after.sources)
    changed = [name for name in old if name in new and old[name].digests != new[name].digests]
    moves = {name: old[name].moves_to(new[name], with_edited=True) for name in changed}
    if not moves:
        return before, []

    def moved(dimension: str, label: str | None) -> str | None:
        found = _LINE.fullmatch(label) if label and dimension in ("line", OWN_LINE, OBJECT) else None
        if not found or found[2] not in moves:
            return label
        number = moves[found[2]].get(int(found[3]))
        return f"{found[1]}{found[2]}:{number}" if number else f"{label} (removed)"

    keys = {name: {key: moved(key, label) for key, label in own.items()} for name, own in before.keys.items()}
    names = {name: KEY_SEPARATOR.join(key_text(*pair) for pair in own.items()) for name, own in keys.items()}
    return replace(
        before,
        keys={names[name]: own for name, own in keys.items()},
        regions={(name and names.get(name, name), series): each for (name, series), each in before.regions.items()},
        times={names[name]: each for name, each in before.times.items()},
    ), changed
