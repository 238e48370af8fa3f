"""Functions, source lines or modules as regions, from sampled call stacks."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import filterfalse
from pathlib import PurePath

import numpy as np

from uncore_plugin._native.stack_events import StackTree
from uncore_plugin.analysis.attribution.regions import RegionSet
from uncore_plugin.analysis.series.trace_data import CallStacks
from uncore_plugin.trace.read.contexts import Context
from uncore_plugin.trace.read.reader import REGION_EVENT

LINE_SEPARATOR = " at "
_OUTLINED = re.compile(r"(.+?)(?: \[clone )?\.(?:_omp_fn\.\d+|omp_outlined).*")
_FORKS = ("GOMP_parallel", "__kmpc_fork_call")


@cache
def _origin(function: str) -> str:
    """The function that a compiler has cut an OpenMP construct out of, or else the function itself."""
    found = _OUTLINED.fullmatch(function)
    return found[1] if found else function


@cache
def _base_name(path: str) -> str:
    return PurePath(path).name


def _line(context: Context) -> str:
    place = f"{_base_name(context.file)}:{context.line}" if context.line else "an unknown line"
    return context.function + LINE_SEPARATOR + place


LABELS: Mapping[str, Callable[[Context], str]] = {
    "function": lambda context: context.function,
    "line": _line,
    "module": lambda context: _base_name(context.module) or "(unknown module)",
}


def sampled_regions(stacks: CallStacks, by: str) -> RegionSet:
    """`by` is one of `LABELS`, or `path` for functions with every frame in its place."""
    contexts, label = _with_outlined_at_home(stacks), LABELS.get(by, LABELS["function"])
    names: dict[str, int] = {}
    functions: dict[str, int] = {}
    families: dict[int, int] = {}
    nodes: dict[tuple[int, int], int] = {}
    node_of: dict[int | None, int] = {None: -1}
    for number in _callers_first(contexts):
        context = contexts[number]
        region = names.setdefault(label(context), len(names))
        families.setdefault(region, functions.setdefault(context.function, len(functions)))
        node_of[number] = nodes.setdefault((node_of[context.parent], region), len(nodes))
    if by == "function":
        for number, user in _users_of_helpers(contexts):
            node_of[number] = nodes.setdefault((node_of[number], names[user]), len(nodes))
    parents, regions = np.array(list(nodes), np.int32).T.copy()
    tree = StackTree(parents, regions, len(names))
    known = np.array(sorted(stacks.contexts), np.uint32)
    their_nodes = np.array([node_of[number] for number in known.tolist()], np.int32)
    threads = {
        thread: tree.events_of(
            samples["time"], their_nodes[np.searchsorted(known, samples["context"])], stacks.period_s, REGION_EVENT
        )
        for thread, samples in stacks.threads.items()
    }
    return RegionSet(
        threads=threads,
        names=list(names),
        families=np.array(list(families.values()), np.int32) if by == "line" else None,
        period_s=stacks.period_s,
    )


def _users_of_helpers(contexts: Mapping[int, Context]) -> Iterator[tuple[int, str]]:
    """What is inlined into several functions, such as `operator[]`, counts for them. It keeps its inclusive figures."""
    users: dict[str, set[str]] = defaultdict(set)
    for each in contexts.values():
        if each.inlined and each.parent is not None:
            users[each.function].add(contexts[each.parent].function)

    def is_helper(number: int) -> bool:
        return contexts[number].inlined and len(users[contexts[number].function]) > 1

    for number in filter(is_helper, contexts):
        if (user := next(filterfalse(is_helper, _chain(contexts, number)), None)) is not None:
            yield number, contexts[user].function


def _chain(contexts: Mapping[int, Context], number: int | None) -> Iterator[int]:
    while number is not None:
        yield number
        number = contexts[number].parent


def _callers_first(contexts: Mapping[int, Context]) -> list[int]:
    ordered: dict[int, None] = {}
    for first in contexts:
        waiting = []
        for number in _chain(contexts, first):
            if number in ordered:
                break
            waiting.append(number)
        ordered.update(dict.fromkeys(reversed(waiting)))
    return list(ordered)


def _with_outlined_at_home(stacks: CallStacks) -> Mapping[int, Context]:
    """An outlined function takes the name and the callers of its origin.

    The master's stack shows those callers. A worker's does not, so it gets the ones that most masters' stacks have.
    """
    contexts = stacks.contexts
    outlined = {
        number: _origin(each.function) for number, each in contexts.items() if _origin(each.function) != each.function
    }
    homes: dict[int, int | None] = {}
    usual: dict[str, Counter[int | None]] = {}
    for number, origin in outlined.items():
        callers = list(_chain(contexts, contexts[number].parent))
        found = [caller for caller in callers if _origin(contexts[caller].function) == origin]
        # A function that ends with its construct jumps to the runtime, and leaves no frame.
        found = found or [caller for caller in callers if contexts[caller].function.startswith(_FORKS)]
        if found:
            homes[number] = contexts[found[0]].parent
            if not outlined.keys() & set(callers):  # so that no chain of callers can become a loop
                usual.setdefault(origin, Counter())[homes[number]] += 1
    moved = dict(contexts)
    for number, origin in outlined.items():
        fallback = usual[origin].most_common(1)[0][0] if origin in usual else contexts[number].parent
        moved[number] = contexts[number]._replace(function=origin, parent=homes.get(number, fallback))
    return moved
