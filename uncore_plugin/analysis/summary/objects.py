"""Data objects over all hosts. Nothing here needs NumPy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from uncore_plugin.analysis.summary.records import ObjectRow


def joined_objects(rows: Iterable[ObjectRow]) -> dict[str, ObjectRow]:
    """By name, the largest first. The first touch and the pages are those of the host on which it is largest."""
    by_name: dict[str, list[ObjectRow]] = defaultdict(list)
    for row in rows:
        by_name[row.object].append(row)
    joined = sorted(map(_joined, by_name.values()), key=lambda each: -(each.size_bytes or 0))
    return {each.object: each for each in joined}


def _joined(rows: Sequence[ObjectRow]) -> ObjectRow:
    loads = sum(each.loads_from_memory for each in rows if each.remote_share is not None)
    return replace(
        max(rows, key=lambda each: each.size_bytes or 0),
        size_bytes=sum(each.size_bytes or 0 for each in rows) or None,
        allocations=sum(each.allocations for each in rows),
        remote_share=sum((each.remote_share or 0) * each.loads_from_memory for each in rows) / loads if loads else None,
        loads_from_memory=sum(each.loads_from_memory for each in rows),
    )
