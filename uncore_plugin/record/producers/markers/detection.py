"""Finds out whether a command needs the preloaded library, so that `profile` leaves all other programs untouched.

LIKWID's markers and Kokkos's kernels need it. So do our own markers, if they come from another installation, whose
memory layout may differ. It looks at each file that the command names, and that the scripts among those name.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from uncore_plugin._installed import MARKER_LIBRARY, PRELOAD_LIBRARY, installed_file
from uncore_plugin.record.caller import Caller
from uncore_plugin.symbols.elf import BadElfError, ElfFile
from uncore_plugin.symbols.files import open_regular

FOREIGN_LIBRARY = re.compile(r"liblikwid\.so|lib\w*kokkos", re.IGNORECASE)
_IN_SCRIPT = re.compile(rb"pylikwid|liblikwid|(?:using|import) +LIKWID|pykokkos")
_IN_SYMBOLS = (b"likwid_marker", b"_ZN6Kokkos")
_IN_CONSTANTS = (b"liblikwid.so", b"KOKKOS_PROFILE_LIBRARY", b"KOKKOS_TOOLS_LIBS")
"""A program that opens LIKWID at run time has its name, and a statically linked Kokkos has those of its variables."""
_WORD = re.compile(r"[\w./+@$~{}-]+")
_LARGEST_SCRIPT = 1 << 16
_MOST_WORDS, _MOST_FILES = 2000, 64
_LDD_PATIENCE_S = 10


def needs_preload(words: Sequence[str], caller: Caller | None) -> bool:
    if any(_IN_SCRIPT.search(os.fsencode(word)) for word in words):
        return True
    waiting = list(_files_named([*words, *_WORD.findall(" ".join(words))], Path()))
    programs, seen = [], set[Path]()
    while waiting and len(seen) < _MOST_FILES:
        if (path := waiting.pop(0)) in seen:
            continue
        seen.add(path)
        with suppress(OSError), open_regular(str(path)) as file:
            start = file.read(_LARGEST_SCRIPT + 1)
            if start.startswith(b"\x7fELF"):
                programs.append(path)
            elif len(start) <= _LARGEST_SCRIPT and b"\0" not in start:
                if _IN_SCRIPT.search(start):
                    return True
                code = re.sub(rb"(?m)^\s*#(?!!).*", b"", start)
                waiting += _files_named(_WORD.findall(os.fsdecode(code)), path.parent)
    if any(_holds(path, b".dynstr", _IN_SYMBOLS) or _holds(path, b".rodata", _IN_CONSTANTS) for path in programs):
        return True
    return any(map(_is_library_that_needs_it, _libraries_of(programs, caller)))


def _files_named(words: Iterable[str], folder: Path) -> Iterator[Path]:
    """A word may name a file here, on the PATH, or beside the script that has it, as `$(dirname $0)/app` does."""
    for word in list(dict.fromkeys(words))[:_MOST_WORDS]:
        word = os.path.expanduser(os.path.expandvars(word))
        for path in (word, folder / os.path.basename(word), "/" not in word and shutil.which(word)):
            if path and os.path.isfile(path):
                yield Path(path).resolve()


def _holds(path: Path, section_name: bytes, texts: Sequence[bytes]) -> bool:
    with suppress(OSError, BadElfError), open_regular(str(path)) as file:
        elf = ElfFile(file)
        contents = elf.contents(section) if (section := elf.section(section_name)) else b""
        return any(text in contents for text in texts)
    return False


def _libraries_of(programs: Sequence[Path], caller: Caller | None) -> set[Path]:
    """As the dynamic loader finds them. It runs as the user who would run the programs."""
    with suppress(OSError, subprocess.TimeoutExpired):
        listed = programs and subprocess.run(
            ["ldd", *programs],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_LDD_PATIENCE_S,
            user=caller.user if caller else None,
            group=caller.group if caller else None,
            extra_groups=caller.groups if caller else None,
        )
        return {Path(os.fsdecode(path)) for path in re.findall(rb"=> (.+) \(0x", listed.stdout if listed else b"")}
    return set()


def _is_library_that_needs_it(path: Path) -> bool:
    if path.name == Path(MARKER_LIBRARY).name:
        return path.resolve() != installed_file(MARKER_LIBRARY).resolve()
    return bool(FOREIGN_LIBRARY.match(path.name)) or _holds(path, b".dynstr", _IN_SYMBOLS)


def about_missed(libraries: Iterable[str]) -> Iterator[str]:
    """For a run without the preloaded library, in which these files were mapped."""
    if found := next((name for name in map(os.path.basename, libraries) if FOREIGN_LIBRARY.match(name)), None):
        yield f"The command loaded {found}, which its own files did not show. Add -m to record those regions too."


def about_missed_in_process() -> Iterator[str]:
    """For a session, which cannot preload anything into its own process."""
    with open("/proc/self/maps", errors="replace") as maps:
        loaded = {Path(line.split(maxsplit=5)[-1].strip()).name for line in maps}
    for name in sorted(filter(FOREIGN_LIBRARY.match, loaded)):
        whose, variable = ("LIKWID", "LD_PRELOAD") if "likwid" in name else ("Kokkos", "KOKKOS_TOOLS_LIBS")
        if Path(PRELOAD_LIBRARY).name not in os.environ.get(variable, ""):
            yield f"{whose}'s markers are left out. Start Python with {variable}=$(uncore-trace config --preload)."
