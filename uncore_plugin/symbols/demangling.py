"""Linkers' names to those that the programmer wrote."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache

from uncore_plugin._words import digest, shortened
from uncore_plugin.symbols.files import as_text
from uncore_plugin.symbols.itanium import LONGEST_SIGNATURE, signature_of

_LONGEST_PARAMETERS = 40
_CLONE = (
    r"\.(?:constprop|isra|part|cold|lto_priv|localalias|clone|simdclone|llvm|specialized|__uniq|__part"
    r"|resume|destroy|cleanup|default|avx\w*|sse\w*|arch_\w+|\d+)"
)
_SUFFIXES = re.compile(rf"(.+?)((?:{_CLONE}|\._omp_fn\.\d+|\.omp_outlined(?:_debug__)?)*)(@plt)?")
_OUTLINED = re.compile(r"\._omp_fn\.\d+|\.omp_outlined")
_MODULE_PROCEDURE = re.compile(r"__([a-z][\w.]*?)_MOD_(\w+)|_QM([a-z0-9_]+)P([a-z0-9_]+)")  # GNU, Flang
_INTEL_MODULE_PROCEDURE = re.compile(r"([a-z]\w*?)_mp_(\w+)_")
_EXTERNAL_PROCEDURE = re.compile(r"[a-z][a-z0-9_]*_")
_COROUTINE = re.compile(r"_Z.*?\d(_Z\w+)\.Frame\.(?:actor|destroy).*")  # GCC's body, with its function's name inside
_RUST = re.compile(r"_R[A-Z0-9]\w+.*|_ZN.*17h[0-9a-f]{16}E.*")
_TYPE = re.compile(r"N\w+E|Z\w+|(?:[3-9]|[1-9]\d+)[A-Za-z_]\w+")
_NOT_STRUCTURE = re.compile(r"\boperator(?:<=>|<<=?|>>=?|[<>]=?|->\*?| [\w ]+)? ?| (?:const|volatile|&&?)(?=::| )")


def variable_name(symbol: bytes) -> str:
    """Without the number that a compiler gives to a function's static variable, or the version."""
    name = re.sub(rf"(?:{_CLONE})*(?:@.*)?$", "", as_text(symbol), count=1)
    signature = signature_of(name.encode()) if name.startswith("_Z") else None
    return shortened(as_text(signature) if signature else _fortran(name, False), LONGEST_SIGNATURE)


class Demangler:
    """For one module, whose symbols say which C++ functions are overloaded."""

    def __init__(self, symbols: Iterable[bytes]) -> None:
        mangled = {name.partition(b".")[0] for name in symbols if name.startswith(b"_Z") and b"@" not in name}
        self._mangled = sorted(map(as_text, mangled), key=_without_const)
        self._known: dict[tuple[bytes, bool], str] = {}

    def function(self, symbol: bytes, *, is_fortran: bool) -> str:
        """A clone gets its function's name. An OpenMP body gets that and its suffix."""
        if (symbol, is_fortran) not in self._known:
            self._known[symbol, is_fortran] = shortened(self._demangle(as_text(symbol), is_fortran), LONGEST_SIGNATURE)
        return self._known[symbol, is_fortran]

    def _demangle(self, symbol: str, is_fortran: bool) -> str:
        if _RUST.fullmatch(symbol):
            from multi_demangle import demangle_symbol

            return str(demangle_symbol(symbol))
        if coroutine := _COROUTINE.fullmatch(symbol):
            symbol = coroutine[1]
        if symbol.startswith(".omp_"):  # only its number tells it from Clang's other constructs
            return symbol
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


def kernel_name(label: str) -> str:
    """Kokkos names a kernel that has no label by the mangled types of its functor and its tag, as `FUNCTOR/TAG`."""
    parts = label.split("/")
    if not all(map(_TYPE.fullmatch, parts)):
        return label
    return "/".join(as_text(signature_of(part.encode()) or part.encode()) for part in parts)


def _without_const(mangled: str) -> str:
    return mangled.replace("_ZNK", "_ZN", 1)


def _fortran(symbol: str, is_fortran: bool) -> str:
    """A C function may end in an underscore too, so that goes only where there is Fortran."""
    if symbol in ("MAIN__", "_QQmain"):
        return "MAIN"
    if found := _MODULE_PROCEDURE.fullmatch(symbol) or (is_fortran and _INTEL_MODULE_PROCEDURE.fullmatch(symbol)):
        return "::".join(filter(None, found.groups()))
    return symbol[:-1] if is_fortran and _EXTERNAL_PROCEDURE.fullmatch(symbol) else symbol


@lru_cache(maxsize=256)  # neighbours are asked for again and again
def _name_and_parameters(mangled: str) -> tuple[str, str]:
    """The qualified name has no return type."""
    if (demangled := signature_of(mangled.encode())) is None:
        return _outline(mangled), ""
    signature = re.sub(r"\[abi:\w+\]", "", as_text(demangled))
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


def _outline(mangled: str) -> str:
    """For a name that is too long to spell out: its first parts, and a digest that tells it from its like."""
    parts, rest = [], re.sub(r"^_ZZ?(?:N[KVRO]*)?L?", "", mangled)
    if rest.startswith("St"):
        parts, rest = ["std"], rest[2:]
    while length := re.match(r"[1-9][0-9]{0,3}", rest):
        end = length.end() + int(length[0])
        parts, rest = [*parts, rest[length.end() : end]], rest[end:]
    return f"{'::'.join(parts)}<...>#{digest(mangled)}"
