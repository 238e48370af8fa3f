"""Has Python 3.12 and later give each of its functions a frame on the native stack, and a name in /tmp/perf-PID.map."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from uncore_plugin.symbols.files import open_regular
from uncore_plugin.symbols.runtimes import jit_path

VARIABLE = "PYTHONPERFSUPPORT"
_INTERPRETER = re.compile(r"python[\d.]*t?")
_SCRIPT = re.compile(rb"#![^\n]*python")
_ENTRY = re.compile(rb"[0-9a-f]+ [0-9a-f]+ py::")
_FIRST_ENTRY = re.compile(_ENTRY.pattern + rb"[^\n]*:<frozen ")
_MOST_WORDS = 32


def should_ask(words: Sequence[str], environment: Mapping[str, str]) -> bool:
    """Whether the command names Python or a script for it, and the user has not decided already.

    Any other command keeps its environment as it is.
    """
    if {VARIABLE, "PYTHON_PERF_JIT_SUPPORT"} & environment.keys() or _has_own_option(words):
        return False
    programs = filter(None, map(shutil.which, words[:_MOST_WORDS]))
    return any(_INTERPRETER.fullmatch(os.path.basename(path)) or _begins_with(path, _SCRIPT) for path in programs)


def _has_own_option(words: Sequence[str]) -> bool:
    return re.search(r"(?:^| )-X ?perf", " ".join(words)) is not None


def _begins_with(path: str, start: re.Pattern[bytes]) -> bool:
    with suppress(OSError), open_regular(path) as file:
        return start.match(file.read(256)) is not None
    return False


def remove_python_maps(pids: Iterable[int]) -> None:
    """Python leaves them behind. They stay if none began with Python's start, as then they are not our doing."""
    paths = [path for path in map(jit_path, pids) if _begins_with(path, _ENTRY)]
    for path in paths if any(_begins_with(path, _FIRST_ENTRY) for path in paths) else ():
        with suppress(OSError):
            os.unlink(path)
