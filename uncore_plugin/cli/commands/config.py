"""`uncore-trace config`: what a build needs to use the marker library."""

from __future__ import annotations

import argparse
import shlex

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._installed import MARKER_LIBRARY, PRELOAD_LIBRARY, installed_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cflags", action="store_true", help="the compiler's flags, for C and C++")
    add("--fortran-module", action="store_true", help="the module's source file, to compile ahead of the program")
    add("--libs", action="store_true", help="the linker's flags, with the run path")
    add("--preload", action="store_true", help="the library for LD_PRELOAD and KOKKOS_TOOLS_LIBS, in a Session")
    add("--prefix", action="store_true", help="the folder for CMAKE_PREFIX_PATH")
    add("--pkg-config-path", action="store_true", help="the folder for PKG_CONFIG_PATH")
    parser.epilog = "Example: cc app.c $(uncore-trace config --cflags --libs). Words are quoted if a shell needs it."


def run(arguments: argparse.Namespace) -> int:
    libraries = installed_file(MARKER_LIBRARY).parent
    words: list[str] = []
    if arguments.cflags:
        words.append(f"-I{installed_file('include/uncore_trace.h').parent}")
    if arguments.fortran_module:
        words.append(str(installed_file("include/uncore_trace.f90")))
    if arguments.libs:
        words += [f"-L{libraries}", *_run_path(str(libraries)), "-luncore_trace"]
    if arguments.preload:
        words.append(str(installed_file(PRELOAD_LIBRARY)))
    if arguments.prefix:
        words.append(str(libraries.parent))
    if arguments.pkg_config_path:
        words.append(str(libraries / "pkgconfig"))
    if not words:
        raise UsageError(
            "say what to print: --cflags, --libs, --fortran-module, --preload, --prefix or --pkg-config-path."
        )
    print(shlex.join(words))
    return 0


def _run_path(folder: str) -> list[str]:
    if ":" in folder:
        raise UncoreError(f"cannot make {folder} a run path, as it has a colon. Install uncore-trace elsewhere.")
    return ["-Xlinker", "-rpath", "-Xlinker", folder] if "," in folder else [f"-Wl,-rpath,{folder}"]
