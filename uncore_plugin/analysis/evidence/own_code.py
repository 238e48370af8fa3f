"""Decides which frames are the user's own code: by patterns that the user gives, or else by a guess."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from fnmatch import translate
from functools import cache
from pathlib import PurePath

from uncore_plugin.symbols.runtimes import (
    is_generated,
    is_known_library,
    is_library_source,
    is_python,
    is_system,
    pattern,
)
from uncore_plugin.trace.read.contexts import Context

IsOwn = Callable[[str, str, str], bool]
"""Takes a function's name, its module and its source file."""


def home_of(context: Context) -> tuple[str, str, str]:
    return context.function, context.module, context.defined_in or context.file


def _is_library_code(function: str, file: str) -> bool:
    """Wherever it was linked or inlined into."""
    return is_library_source(file) or pattern("library", "functions").fullmatch(function) is not None


def matcher(text: str) -> Callable[[str, str, str], tuple[bool, bool]]:
    """Gives whether a frame's function or source file matches, and whether its module does.

    A pattern is a whole function, or a part of a file's name. With a slash it is a part of the path.
    """
    whole, part = (re.compile(translate(each)).match for each in (text, f"*{text}*"))

    def is_in(path: str) -> bool:
        return bool(path and part(path if "/" in text else PurePath(path).name))

    return lambda function, module, file: (bool(whole(function)) or is_in(file), is_in(module))


def by_patterns(patterns: Sequence[str]) -> IsOwn:
    matchers = list(map(matcher, patterns))

    def is_own(function: str, module: str, file: str) -> bool:
        by_name, by_module = map(any, zip(*(each(function, module, file) for each in matchers), strict=True))
        return by_name or (by_module and not _is_library_code(function, file))

    return is_own


def by_guess(parents: Sequence[int], contexts: Sequence[Context]) -> IsOwn:
    """All that is no known library and is not installed. Of what is installed: the program, and its own libraries."""
    modules = {each.module for each in contexts}
    beside_python = tuple(f"{PurePath(each).parent.parent}/lib" for each in modules if is_python(each))

    @cache
    def is_installed(module: str) -> bool:
        return pattern("installed", "paths").match(module) is not None or module.startswith(beside_python)

    packaged = _packaged(parents, contexts, is_installed) if any(map(is_installed, modules)) else set()

    def is_own(function: str, module: str, file: str) -> bool:
        is_foreign = is_known_library(module) or (is_installed(module) and module not in packaged)
        return not is_foreign and not _is_library_code(function, file)

    return is_own


@cache
def _passes_calls_on(module: str) -> bool:
    is_listed = pattern("installed", "intermediaries").match(PurePath(module).name) is not None
    return is_listed or is_system(module) or is_python(module) or is_generated(module)


@cache
def _is_shared(module: str) -> bool:
    return ".so" in PurePath(module).name


def _packaged(parents: Sequence[int], contexts: Sequence[Context], is_installed: Callable[[str], bool]) -> set[str]:
    """The installed programs, and the libraries that they call directly or that begin a thread.

    Only whole stacks count, and not those in which the loader runs a library's constructors. Where the user has built
    the program, or has a script, its libraries are not the user's, even on threads of their own.
    """
    found: set[str] = set()
    is_open, starts, has_own_program = list[bool](), pattern("system", "starts").fullmatch, False
    for parent, each in zip(parents, contexts, strict=True):
        module = each.module
        is_library = _is_shared(module)
        if parent < 0:
            is_reached = bool(starts(each.function)) or is_system(module) or not is_library
        else:
            is_reached = is_open[parent]
        is_candidate = not is_known_library(module) and not (
            is_generated(module) and is_library_source(each.defined_in)
        )
        if is_reached and is_candidate:
            found.add(module)
            has_own_program |= not is_installed(module) and not is_library
        is_loader = each.function.startswith("_dl_") or each.function == "call_init"
        is_passed = is_installed(module) and not is_library if is_candidate else _passes_calls_on(module)
        is_open.append(is_reached and is_passed and not is_loader)
    return {module for module in found if not _is_shared(module)} if has_own_program else found
