"""The variables that lead a command's markers to the recorder. Every rank sets them, so this imports little."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._installed import OBJECTS_LIBRARY, PRELOAD_LIBRARY, installed_file
from uncore_plugin.record.caller import Caller

_SOCKET, _OBJECTS = "UNCORE_TRACE_MARKERS", "UNCORE_TRACE_OBJECTS"
_PRELOADED = Path(PRELOAD_LIBRARY).name
_KOKKOS = ("KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY")  # the second is for releases before 3.7


class MarkerEnvironment(NamedTuple):
    variables: dict[str, str]
    notes: list[str]


def marker_environment(
    address: str,
    program: str,
    caller: Caller | None,
    present: Mapping[str, str],
    *,
    preload: bool,
    objects_from: int | None = None,
) -> MarkerEnvironment:
    """`address` names the recorder's socket, and `present` is what the program would get otherwise."""
    variables, notes = {_SOCKET: address}, list[str]()
    if not preload:
        return MarkerEnvironment(variables, notes)
    try:
        library = _library_for(OBJECTS_LIBRARY if objects_from else PRELOAD_LIBRARY, program, caller)
    except UncoreError as error:
        left_out = "Allocations" if objects_from else "LIKWID's and Kokkos's regions"
        return MarkerEnvironment(variables, [f"{left_out} are left out: {error}"])
    if objects_from:
        variables[_OBJECTS] = str(objects_from)

    def put_first(name: str, entry: object) -> None:
        variables[name] = ":".join(filter(None, [str(entry), present.get(name)]))

    if " " in str(library):  # which separates the entries of LD_PRELOAD, but not those of LD_LIBRARY_PATH
        put_first("LD_LIBRARY_PATH", library.parent)
    put_first("LD_PRELOAD", _PRELOADED if " " in str(library) else library)
    # AddressSanitizer ends a program in which another library comes first. Ours replaces nothing that it must see.
    put_first("ASAN_OPTIONS", "verify_asan_link_order=0")
    if taken := [name for name in _KOKKOS if present.get(name) and not present[name].endswith(_PRELOADED)]:
        notes.append(f"Kokkos's kernels are left out, as {taken[0]} names another tool. Unset it to record them.")
    else:
        variables |= dict.fromkeys(_KOKKOS, str(library))
    return MarkerEnvironment(variables, notes)


def _library_for(name: str, program: str, caller: Caller | None) -> Path:
    """The library to preload. The dynamic loader would complain of one that does not suit, on the program's stderr."""
    library = installed_file(name)
    if re.search("[:;]", str(library)):
        raise UncoreError(f"{library.parent} has a colon or semicolon in its path. Install uncore-trace elsewhere.")
    try:
        own_kind = _as_user(caller, library) if caller else _architecture(library)
    except OSError as error:
        raise UncoreError(f"the command's user cannot read {library}: {reason(error)}.") from error
    with suppress(OSError):
        if _architecture(Path(shutil.which(program) or program)) not in (None, own_kind):
            raise UncoreError(f"{program} is built for another architecture than uncore-trace.")
    return library


def _architecture(path: Path) -> bytes | None:
    """An ELF file's class, byte order and machine."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        header = file.read(20)
    return header[4:6] + header[18:20] if header.startswith(b"\x7fELF") else None


def _as_user(caller: Caller, library: Path) -> bytes | None:
    """`_architecture`, with that user's rights."""
    from concurrent.futures import ThreadPoolExecutor

    from uncore_plugin._native.system import use_files_as

    with ThreadPoolExecutor(1) as thread:
        thread.submit(use_files_as, caller.user, caller.group, caller.groups).result()
        return thread.submit(_architecture, library).result()
