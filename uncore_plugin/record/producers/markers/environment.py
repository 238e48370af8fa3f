"""The variables that lead a command's markers to the recorder. Every rank sets them, so this imports little."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from uncore_plugin._installed import installed_file

_SOCKET = "UNCORE_TRACE_MARKERS"
_PRELOADED = "libuncore_trace_preload.so"
_KOKKOS = ("KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY")  # Kokkos 3 reads the second, and 4 wants both to agree


class MarkerEnvironment(NamedTuple):
    variables: dict[str, str]
    notes: list[str]


def marker_environment(address: str, present: Mapping[str, str]) -> MarkerEnvironment:
    """`address` names the recorder's socket, and `present` is what the command would get otherwise."""
    library = installed_file(f"lib/{_PRELOADED}")
    variables, notes = {_SOCKET: address}, []

    def put_first(name: str, entry: object) -> None:
        variables[name] = ":".join(filter(None, [str(entry), present.get(name)]))

    if re.search("[:;]", str(library)):
        note = f"LIKWID's and Kokkos's regions are left out, as {library.parent} has a colon or semicolon in its path."
        return MarkerEnvironment(variables, [f"{note} Install uncore-trace elsewhere."])
    if " " in str(library):  # which separates the entries of LD_PRELOAD, but not those of LD_LIBRARY_PATH
        put_first("LD_LIBRARY_PATH", library.parent)
    put_first("LD_PRELOAD", _PRELOADED if " " in str(library) else library)
    # AddressSanitizer ends a program in which another library comes first. Ours replaces nothing of libc's.
    put_first("ASAN_OPTIONS", "verify_asan_link_order=0")
    if taken := [name for name in _KOKKOS if present.get(name) and not present[name].endswith(_PRELOADED)]:
        notes.append(f"Kokkos's kernels are left out, as {taken[0]} names another tool. Unset it to record them.")
    else:
        variables |= dict.fromkeys(_KOKKOS, str(library))
    return MarkerEnvironment(variables, notes)
