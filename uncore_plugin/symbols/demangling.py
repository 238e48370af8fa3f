"""Linkers' names to those that the programmer wrote."""

import ctypes
import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import cache

from uncore_plugin.symbols.files import as_text

_LONGEST_PARAMETERS = 40
_CLONE = (
    r"\.(?:constprop|isra|part|cold|lto_priv|localalias|clone|simdclone|llvm|specialized|__uniq|__part"
    r"|default|avx\w*|sse\w*|arch_\w+|\d+)"
)
_SUFFIXES = re.compile(rf"(.+?)((?:{_CLONE}|\._omp_fn\.\d+|\.omp_outlined(?:_debug__)?)*)(@plt)?")
_OUTLINED = re.compile(r"\._omp_fn\.\d+|\.omp_outlined")
_MODULE_PROCEDURE = re.compile(r"__([a-z][\w.]*?)_MOD_(\w+)|_QM([a-z0-9_]+)P([a-z0-9_]+)")  # GNU, Flang
_INTEL_MODULE_PROCEDURE = re.compile(r"([a-z]\w*?)_mp_(\w+)_")
_EXTERNAL_PROCEDURE = re.compile(r"[a-z][a-z0-9_]*_")
_NOT_STRUCTURE = re.compile(r"\boperator(?:<=>|<<=?|>>=?|[<>]=?|->\*?| [\w ]+)? ?| (?:const|volatile|&&?)(?=::| )")


class Demangler:
    """For one module, whose symbols say which C++ functions are overloaded."""

    def __init__(self, symbols: Iterable[bytes]) -> None:
        mangled = {name.partition(b".")[0] for name in symbols if name.startswith(b"_Z") and b"@" not in name}
        self._mangled = sorted(map(as_text, mangled), key=_without_const)
        self._known: dict[tuple[bytes, bool], str] = {}

    def function(self, symbol: bytes, *, is_fortran: bool) -> str:
        """A clone gets its function's name. An OpenMP body gets that and its suffix."""
        if (symbol, is_fortran) not in self._known:
            self._known[symbol, is_fortran] = self._demangle(as_text(symbol), is_fortran)
        return self._known[symbol, is_fortran]

    def _demangle(self, symbol: str, is_fortran: bool) -> str:
        if not (parts := _SUFFIXES.fullmatch(symbol)):
            return symbol
        origin, suffixes, stub = parts.groups("")
        outlined = _OUTLINED.search(suffixes)
        name = self._cxx(origin) if origin.startswith("_Z") else _fortran(origin, is_fortran)
        return name + (outlined[0] if outlined else "") + stub

    def _cxx(self, mangled: str) -> str:
        name, parameters = _name_and_parameters(mangled)
        if len(parameters) <= _LONGEST_PARAMETERS:
            at = bisect_left(self._mangled, _without_const(mangled), key=_without_const)
            for neighbour in self._mangled[max(at - 3, 0) : at + 4]:  # overloads differ only at the end
                other_name, other_parameters = _name_and_parameters(neighbour)
                if other_name == name and other_parameters != parameters:
                    return name + parameters
        return name


def _without_const(mangled: str) -> str:
    return mangled.replace("_ZNK", "_ZN", 1)


def _fortran(symbol: str, is_fortran: bool) -> str:
    """A C function may end in an underscore too, so that goes only where there is Fortran."""
    if symbol in ("MAIN__", "_QQmain"):
        return "MAIN"
    if found := _MODULE_PROCEDURE.fullmatch(symbol) or (is_fortran and _INTEL_MODULE_PROCEDURE.fullmatch(symbol)):
        return "::".join(filter(None, found.groups()))
    return symbol[:-1] if is_fortran and _EXTERNAL_PROCEDURE.fullmatch(symbol) else symbol


def _name_and_parameters(mangled: str) -> tuple[str, str]:
    """The qualified name has no return type."""
    signature = re.sub(r"\[abi:\w+\]", "", _signature(mangled))
    masked = _NOT_STRUCTURE.sub(lambda found: "_" * len(found[0]), signature)
    end = masked.rfind(")") + 1
    if not end or "::" in masked[end:]:
        return signature, ""
    parameters_at = start = 0
    brackets = angles = 0
    for at in reversed(range(end)):
        character = masked[at]
        if character in ")]}":
            brackets += 1
        elif character in "([{":
            brackets -= 1
            if not brackets and not parameters_at:
                parameters_at = at
                if masked[at - 1] != ">":  # only a template's symbol has a return type
                    break
        elif not brackets:
            angles += (character == ">") - (character == "<")
            if character == " " and not angles:
                start = at + 1
                break
    if not parameters_at:
        return signature, ""
    return signature[start:parameters_at], signature[parameters_at:end]


def _signature(mangled: str) -> str:
    runtime = _cxx_runtime()
    found = runtime["__cxa_demangle"] if runtime else None
    if not found:
        return mangled
    found.restype = ctypes.c_void_p
    if not (text := found(mangled.encode(), None, None, None)):
        return mangled
    signature = as_text(ctypes.string_at(text))
    _c_runtime().free(ctypes.c_void_p(text))
    return signature


@cache
def _c_runtime() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@cache
def _cxx_runtime() -> ctypes.CDLL | None:
    for name in ("libstdc++.so.6", "libc++abi.so.1"):
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    return None
