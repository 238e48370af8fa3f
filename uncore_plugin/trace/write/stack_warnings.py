"""Why names or callers are lacking in the code that matters, and what would help."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from uncore_plugin._words import listing
from uncore_plugin.symbols.runtimes import is_generated, is_known_library, is_python, is_system, pattern
from uncore_plugin.trace.format.samples import DEEPEST_STACK, MOST_STACK_BYTES
from uncore_plugin.trace.otf2.constants import INLINED_ROLE
from uncore_plugin.trace.write.contexts import Contexts

_WORTH_A_HINT, _WORTH_UNWINDING, _MUCH_PYTHON = 0.05, 0.1, 0.5
"""Of the samples."""
_FEWEST_TIME_SAMPLES = 50
"""With fewer, a share of them is mostly chance."""
_BEFORE_TRAMPOLINES = re.compile(r"python(2\.\d+|3\.(?:\d|1[01]))(?!\d)")


def stack_warnings(
    contexts: Contexts,
    every: Sequence[int],
    by_time: Sequence[int],
    hints: Mapping[str, str],
    settings: Mapping[str, Any],
) -> list[str]:
    """`every` and `by_time` count samples by context, and `hints` go by module.

    The samples by time are also judged alone. Page faults can outnumber them, and hide where the time went.
    """
    kinds = [every, by_time] if _FEWEST_TIME_SAMPLES <= sum(by_time) < sum(every) else [every]
    python = (text for samples in kinds for text in _about_python(contexts, samples))
    callers = (text for samples in kinds for text in _about_callers(contexts, samples, settings))
    return [*_about_names(contexts, kinds, hints), *islice(python, 1), *islice(callers, 1)]


def _about_names(contexts: Contexts, kinds: Sequence[Sequence[int]], hints: Mapping[str, str]) -> Iterator[str]:
    """Hints that differ only in their module are given as one."""
    notable, alike = Counter[str](), defaultdict(list)
    for samples in kinds:
        of_module = Counter[str]()
        for context, count in enumerate(samples):
            of_module[contexts.region_of(context).module] += count
        worth = _WORTH_A_HINT * of_module.total()
        notable |= Counter({module: count for module, count in of_module.items() if count >= worth})
    for module, _ in notable.most_common():
        if module in hints and not is_known_library(module):
            alike[hints[module].partition(module)[::2]].append(module)
    for (before, after), modules in alike.items():
        yield before + listing(list(map(os.path.basename, modules)), 5) + after if modules[1:] else hints[modules[0]]


def _about_python(contexts: Contexts, samples: Sequence[int]) -> Iterator[str]:
    interpreters: list[str] = []
    """By context, the one that it runs below, unless a Python function has a frame above it."""
    for context, parent in enumerate(contexts.parents):
        region = contexts.region_of(context)
        if is_generated(region.module) and region.defined_in:
            return
        is_evaluating = region.function == "_PyEval_EvalFrameDefault" and is_python(region.module)
        interpreters.append(region.module if is_evaluating else interpreters[parent] if parent >= 0 else "")
    counts = Counter[str]()
    for module, count in zip(interpreters, samples, strict=True):
        counts[module] += count * bool(module)
    if counts.total() > _MUCH_PYTHON * sum(samples):
        old = _BEFORE_TRAMPOLINES.search(os.path.basename(counts.most_common(1)[0][0]))
        yield "Python's own functions have no rows. " + (
            f"That needs Python 3.12 or later, and this is {old[1]}. Marked regions work with any."
            if old
            else "That needs PYTHONPERFSUPPORT=1 in its environment, and a build that supports perf."
        )


def _starts(contexts: Contexts, context: int) -> bool:
    return pattern("system", "starts").fullmatch(contexts.region_of(context).function) is not None


def _about_callers(contexts: Contexts, samples: Sequence[int], settings: Mapping[str, Any]) -> Iterator[str]:
    """For the stacks that do not reach back to where their thread began."""
    whole, depth, roots = list[bool](), list[int](), list[int]()
    for context, parent in enumerate(contexts.parents):
        depth.append((depth[parent] if parent >= 0 else 0) + (contexts.region_of(context).role != INLINED_ROLE))
        roots.append(context if parent < 0 else roots[parent])
        if parent < 0:
            whole.append(_starts(contexts, context))
        elif contexts.parents[parent] < 0:  # a stripped program's `_start` has no name, but what it calls has
            pair = context, parent
            whole.append(any(_starts(contexts, each) or is_system(contexts.region_of(each).module) for each in pair))
        else:
            whole.append(whole[parent])
    advice = Counter[str]()
    for context, count in enumerate(samples):
        if count and not whole[context]:
            advice[_advice(depth[context], contexts.region_of(roots[context]).module, settings)] += count
    if (share := advice.total() / sum(samples)) >= _WORTH_UNWINDING:
        yield (
            f"{share:.0%} of the call stacks lack callers, so inclusive figures and call paths miss a part. "
            f"A function's own figures are not affected. {advice.most_common(1)[0][0]}"
        )
    elif not settings["stack_bytes"] and (share := _share_in_libraries(contexts, samples)) >= _WORTH_UNWINDING:
        yield (
            f"{share:.0%} of the samples are in libraries. Frame pointers skip the function that called one which "
            "keeps none, so those may count for that function's caller. --call-graph dwarf finds the right one."
        )


def _share_in_libraries(contexts: Contexts, samples: Sequence[int]) -> float:
    """On AArch64 all code keeps frame pointers, and a leaf's caller comes from the link register."""
    modules = ((contexts.region_of(context).module, count) for context, count in enumerate(samples) if count)
    in_libraries = sum(count for module, count in modules if is_known_library(module) and not module.startswith("["))
    return in_libraries / sum(samples) * (os.uname().machine == "x86_64")


def _advice(depth: int, outermost_module: str, settings: Mapping[str, Any]) -> str:
    size, most_frames = settings["stack_bytes"], settings.get("most_frames", DEEPEST_STACK)
    if depth >= DEEPEST_STACK:
        return f"They are deeper than the limit of {DEEPEST_STACK:,} frames."
    if not size and depth >= most_frames - 1:
        return (
            f"They are deeper than {most_frames} frames: raise kernel.perf_event_max_stack, or use --call-graph dwarf."
        )
    if not size:
        return "Code without frame pointers needs --call-graph dwarf."
    if settings.get("lacks_room"):
        return "The buffers had no room for whole stacks: raise `ulimit -l`, or give -c a longer period."
    if is_generated(outermost_module):
        return "They end in generated code, which has no unwind tables."
    if size < MOST_STACK_BYTES:
        return f"Only {size} bytes of a stack were copied: try --call-graph dwarf,{min(4 * size, MOST_STACK_BYTES)}."
    return "They are larger than the kernel can copy: build with -fno-omit-frame-pointer, and use --call-graph fp."
