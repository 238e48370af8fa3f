"""Gives each frame the place in the user's own code that it counts for, and what its thread is doing there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from uncore_plugin.analysis.evidence.arrays import Flags, Indices
from uncore_plugin.analysis.evidence.labels import LINE_SEPARATOR, Labels, base_name, labels_of
from uncore_plugin.analysis.evidence.own_code import IsOwn, home_of
from uncore_plugin.analysis.summary.records import ACTIVITIES, COMPUTE, INPUT_OUTPUT
from uncore_plugin.symbols.runtimes import Runtime, has_name, is_system, pattern, plain_name, runtimes
from uncore_plugin.trace.read.contexts import Context


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnFrames:
    """The arrays go by frame."""

    function: Labels
    """The innermost own function, a runtime's entry point, or `[module]` in a stack that has neither."""
    line: Labels
    call_site: Labels
    """The innermost own line, also in a runtime. It is -1 where there is none."""
    library: Labels
    """The innermost named function below that. It is -1 in own code and in a runtime."""
    activity: Indices
    """A place in ACTIVITIES."""
    is_team: Flags
    """Whether it is in or below a runtime whose threads share the work."""


class _Kind(NamedTuple):
    """What a function is, wherever it is called."""

    is_own: bool
    runtime: Runtime | None
    entry: str | None
    is_working: bool
    """It belongs to a runtime, but does not wait."""
    is_passive: bool
    """It is the system's, and works for whatever has called it."""
    is_io: bool


class _State(NamedTuple):
    own: tuple[str, str] | None = None
    """The innermost own function, and its place in the source."""
    runtime: Runtime | None = None
    entry: str | None = None
    is_working: bool = False
    library: str | None = None
    module: str = ""
    """Of the innermost frame, while nothing is own."""
    is_io: bool = False
    is_team: bool = False


def _kind_of(function: str, module: str, file: str, is_own: IsOwn) -> _Kind:
    name, is_io = PurePath(module).name, pattern("io", "functions").fullmatch(function) is not None
    function = function.removesuffix("@plt")
    for runtime in runtimes():
        is_in_module = runtime.modules.match(name) is not None
        is_linked_in = not file and runtime.internals.fullmatch(function) is not None
        entry = runtime.entry_point(function, is_in_module)
        if entry or is_linked_in or (is_in_module and not is_own(function, module, file)):
            return _Kind(False, runtime, entry, runtime.working.fullmatch(function) is not None, False, is_io)
    is_passive = is_system(module) and not pattern("system", "work").fullmatch(function)
    return _Kind(is_own(function, module, file), None, None, False, is_passive, is_io)


def _place(context: Context) -> str:
    """Python's functions have a file but no lines."""
    return f"{base_name(context.file)}:{context.line}" if context.line else base_name(context.defined_in)


def _below(above: _State, context: Context, kind: _Kind) -> _State:
    if kind.is_own:
        return _State((context.function, _place(context)), is_team=above.is_team)
    state = above._replace(
        is_io=above.is_io or kind.is_io, is_team=above.is_team or bool(kind.runtime and kind.runtime.is_team)
    )
    is_enclosed = above.runtime is not None and above.runtime.encloses
    if kind.runtime and not above.is_working and (not is_enclosed or kind.runtime is above.runtime):
        if kind.is_working and not above.entry:
            state = state._replace(runtime=None, is_working=True)
        elif kind.runtime is above.runtime or not above.runtime:
            state = state._replace(runtime=kind.runtime, entry=above.entry or kind.entry)
    elif not is_enclosed and not kind.is_passive:
        state = state._replace(runtime=None, entry=None)
    if state.runtime:
        return state._replace(library=None, module="")
    is_telling = has_name(context.function) or (state.own and not above.library)
    library = plain_name(context.function) if is_telling else above.library
    return state._replace(library=library, module="" if state.own else context.module)


def _labels(state: _State) -> tuple[str, str]:
    """The function and the line."""
    function, place = state.own or (f"[{base_name(state.module).strip('[]') or 'unknown'}]", "")
    if state.runtime:
        caller, function = function, state.entry or state.runtime.name
        if state.own and not place:
            return function, f"{function} from {caller}"
    return function, function + LINE_SEPARATOR + place if place else function


def _activity(state: _State) -> int:
    is_file_access = state.is_io and (not state.runtime or pattern("io", "functions").fullmatch(state.entry or ""))
    return ACTIVITIES.index(INPUT_OUTPUT if is_file_access else state.runtime.activity if state.runtime else COMPUTE)


def own_frames(parents: Sequence[int], contexts: Sequence[Context], is_own: IsOwn) -> OwnFrames:
    """Both go by frame, with callers first. Many frames have one state, so each step between two is worked out once."""
    kind_of = cache(partial(_kind_of, is_own=is_own))
    states, numbers, steps = [_State()], {_State(): 0}, dict[tuple[int, tuple[object, ...]], int]()
    state_of_frame: list[int] = []
    for parent, context in zip(parents, contexts, strict=True):
        key = state_of_frame[parent] if parent >= 0 else 0, context[1:]
        if key not in steps:
            state = _below(states[key[0]], context, kind_of(*home_of(context)))
            steps[key] = numbers.setdefault(state, len(states))
            states += [state] * (steps[key] == len(states))
        state_of_frame.append(steps[key])
    of_frame = np.array(state_of_frame, np.int32)

    def by_frame(names: Sequence[str | None]) -> Labels:
        labels = labels_of([None, *names[1:]])
        return Labels(labels.codes[of_frame], labels.names)

    functions, lines = zip(*map(_labels, states), strict=True)
    return OwnFrames(
        function=by_frame(functions),
        line=by_frame(lines),
        call_site=by_frame([each.own and LINE_SEPARATOR.join(filter(None, each.own)) for each in states]),
        library=by_frame([each.library for each in states]),
        activity=np.array(list(map(_activity, states)), np.int32)[of_frame],
        is_team=np.array([each.is_team for each in states])[of_frame],
    )


def activity_of_region(name: str) -> int:
    """For a marked region, such as Score-P's `MPI_Barrier`. A place in ACTIVITIES."""
    runtime = next(
        (each for each in runtimes() if each.entries.fullmatch(name) and not each.working.fullmatch(name)), None
    )
    is_io = runtime is not None and pattern("io", "functions").fullmatch(name) is not None
    return _activity(_State(runtime=runtime, entry=name, is_io=is_io))
