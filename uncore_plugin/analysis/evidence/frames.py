"""The tree of sampled stack frames, with each frame's function, source line and module."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.analysis.evidence.arrays import Indices
from uncore_plugin.analysis.evidence.labels import LINE_SEPARATOR, Labels, base_name, labels_of
from uncore_plugin.analysis.evidence.own_code import by_guess, by_patterns
from uncore_plugin.analysis.evidence.own_frames import OwnFrames, own_frames
from uncore_plugin.analysis.series.call_stacks import CallStacks
from uncore_plugin.analysis.series.homonyms import origin_of
from uncore_plugin.trace.read.contexts import Context

_FORKS = ("GOMP_parallel", "__kmpc_fork_call")


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameTree:
    """The arrays go by frame. Parents come before their children."""

    parent: Indices
    function: Labels
    line: Labels
    module: Labels
    step: Indices
    """The function that a frame adds to its call path, or -1 if it adds none."""
    contexts: NDArray[np.uint32]
    """The trace's calling contexts, in order."""
    frame_of_context: Indices
    sites: Sequence[Context]
    """One of each frame's contexts."""
    _own: dict[tuple[str, ...], OwnFrames] = field(default_factory=dict)

    def own(self, patterns: tuple[str, ...] = ()) -> OwnFrames:
        """Without `patterns`, the user's code is guessed."""
        if patterns not in self._own:
            parents = self.parent.tolist()
            is_own = by_patterns(patterns) if patterns else by_guess(parents, self.sites)
            self._own[patterns] = own_frames(parents, self.sites, is_own)
        return self._own[patterns]

    def __len__(self) -> int:
        return len(self.parent)

    def frames_of(self, contexts: NDArray[np.uint32]) -> Indices:
        return self.frame_of_context[np.searchsorted(self.contexts, contexts)]


def _line(context: Context) -> str:
    place = f"{base_name(context.file)}:{context.line}" if context.line else "an unknown line"
    return context.function + LINE_SEPARATOR + place


def frame_tree(stacks: CallStacks) -> FrameTree:
    """Contexts that differ only in their address become one frame.

    A sample in an inlined helper gets a further frame below it, which repeats the helper's user. So the sample is the
    user's own by function, line and module, while the helper keeps its inclusive figures and its place in the path.
    """
    contexts = _with_outlined_at_home(stacks)
    frames: dict[tuple[int, str, str, str, bool], int] = {}
    sites: list[Context] = []

    def frame(parent: int, context: Context, is_step: bool) -> int:
        module = base_name(context.module) or "(unknown module)"
        number = frames.setdefault((parent, context.function, _line(context), module, is_step), len(frames))
        if number == len(sites):
            sites.append(context)
        return number

    frame_of: dict[int | None, int] = {None: -1}
    for number in _callers_first(contexts):
        frame_of[number] = frame(frame_of[contexts[number].parent], contexts[number], True)
    for number, user in _users_of_helpers(contexts):
        frame_of[number] = frame(frame_of[number], user, False)
    parents, functions, lines, modules, is_step = zip(*frames, strict=True) if frames else [()] * 5
    function, known = labels_of(functions), sorted(contexts)
    return FrameTree(
        parent=np.array(parents, np.int32),
        function=function,
        line=labels_of(lines),
        module=labels_of(modules),
        step=np.where(is_step, function.codes, np.int32(-1)),
        contexts=np.array(known, np.uint32),
        frame_of_context=np.array([frame_of[number] for number in known], np.int32),
        sites=sites,
    )


def _users_of_helpers(contexts: Mapping[int, Context]) -> Iterator[tuple[int, Context]]:
    """A helper is inlined into several functions, as `operator[]` is. Yield each with the context that uses it."""
    users: dict[str, set[str]] = defaultdict(set)
    for each in contexts.values():
        if each.inlined and each.parent is not None:
            users[each.function].add(contexts[each.parent].function)

    def is_helper(number: int) -> bool:
        return contexts[number].inlined and len(users[contexts[number].function]) > 1

    for number in filter(is_helper, contexts):
        if (user := next(filterfalse(is_helper, _chain(contexts, number)), None)) is not None:
            yield number, contexts[user]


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
        number: origin_of(each.function)
        for number, each in contexts.items()
        if origin_of(each.function) != each.function
    }
    homes: dict[int, int | None] = {}
    usual: dict[str, Counter[int | None]] = {}
    for number, origin in outlined.items():
        if contexts[number].inlined and outlined.get(contexts[number].parent or 0) == origin:  # Clang's come in pairs
            homes[number] = contexts[number].parent
            continue
        callers = list(_chain(contexts, contexts[number].parent))
        found = [caller for caller in callers if origin_of(contexts[caller].function) == origin]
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
