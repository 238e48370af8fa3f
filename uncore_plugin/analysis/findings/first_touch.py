"""Objects that one thread has touched first, so that their pages are far from the threads that use them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uncore_plugin._units import percent, quantity
from uncore_plugin._words import listing
from uncore_plugin.analysis.evidence.arrays import Indices, looked_up
from uncore_plugin.analysis.evidence.rows import Rows
from uncore_plugin.analysis.profile.activities import FIRST_WAIT
from uncore_plugin.analysis.profile.object_facts import ObjectFacts
from uncore_plugin.analysis.summary.records import Finding
from uncore_plugin.trace.format.objects import Access

_LEAST_BYTES, _PAGE_BYTES = 2 << 20, 4096
"""A smaller object stays in the cores' caches."""
_ONE_THREAD, _FEWEST_TOUCHES = 0.9, 4
_AWAY, _NOTABLE, _FEWEST_USES = 0.1, 0.02, 10
"""The uses from other nodes: their least share of the object's uses, of all objects' uses, and their least number."""
_ON_ONE_NODE = 0.75
"""Of the pages. Unless the kernel moves them, less shows a policy such as interleaving, which overrides first touch."""
_MOST_FINDINGS = 3
_USES = Access.LOAD | Access.STORE | Access.POINTER | Access.REFAULT


class _Misplaced(NamedTuple):
    uses: float
    name: str
    text: str


def first_touch(rows: Rows, own: tuple[str, ...], activity: Indices) -> Iterator[Finding]:
    """`activity` goes by row. Each process is judged by itself, and the worst one speaks for an object."""
    assert rows.objects
    accesses, process = rows.objects.accesses, rows.objects.process_of_thread
    placed = accesses[accesses["node"] >= 0]
    pairs = np.unique(process[placed["thread"]].astype(np.int64) << 16 | placed["node"])
    on_several_nodes = np.flatnonzero(np.bincount(pairs >> 16) > 1).tolist()
    found = [
        each for number in on_several_nodes for each in _misplaced(ObjectFacts(rows, own, process == number), activity)
    ]
    worst = sorted({each.name: each for each in sorted(found)}.values(), reverse=True)
    for place, each in enumerate(worst[:_MOST_FINDINGS]):
        remedy = " Initialise it in a parallel loop that divides the work as the loops that use it do." * (place == 0)
        others = [other.name for other in worst[_MOST_FINDINGS:]] * (place == _MOST_FINDINGS - 1)
        yield Finding(
            "first_touch", each.name, each.text + remedy + f" So it is with {listing(others, 4)}." * bool(others)
        )


def _misplaced(facts: ObjectFacts, activity: Indices) -> Iterator[_Misplaced]:
    accesses, thread = facts.accesses, facts.touching_thread
    home = facts.first_touch_by(accesses["node"])
    is_use = facts.that_are(_USES) & (activity[accesses["row"]] < FIRST_WAIT) & (accesses["node"] >= 0)
    is_away = is_use & (accesses["node"] != looked_up(home.value, facts.accessed))
    is_away &= accesses["thread"] != looked_up(thread.value, facts.accessed)
    uses, away, touches = facts.total(is_use), facts.total(is_away), facts.that_are(Access.FIRST_TOUCH)
    size = np.maximum(facts.size, _PAGE_BYTES * facts.total(touches, weighed=True) * (facts.size == 0))
    is_serial = (thread.share >= _ONE_THREAD) & (facts.total(touches) >= _FEWEST_TOUCHES) & (size >= _LEAST_BYTES)
    is_far = (away >= _AWAY * uses) & (away >= max(_NOTABLE * uses.sum(), _FEWEST_USES))
    is_balanced = facts.total(facts.that_are(Access.REFAULT)) >= _FEWEST_TOUCHES
    for number in np.flatnonzero(is_serial & is_far).tolist():
        node, name = int(home.value[number]), facts.names[number]
        at_home = facts.pages[number][0].get(node, 0.0) if number in facts.pages else None
        if name.startswith("/") or (at_home is not None and at_home < _ON_ONE_NODE and not is_balanced[number]):
            continue  # a file's pages lie where it was first read
        pages = "" if at_home is None else f" {percent(at_home)} of its pages lay there."
        yield _Misplaced(
            away[number],
            name,
            f"One thread on NUMA node {node} was the first to touch {name} ({quantity(size[number], 'B')}), in "
            f"{facts.touching_line(number)}, but threads on other nodes made {percent(away[number] / uses[number])} of "
            f"its sampled uses.{pages}",
        )
