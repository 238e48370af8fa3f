"""C++ names from the runtime's demangler, within bounds of time and size.

A mangled name refers back to its own parts, so one of 300 bytes can stand for terabytes, and the demangler cannot be
interrupted. A name with many such references therefore goes to a helper process, which a timer ends. That process
runs this file, so it imports nothing of ours.
"""

import atexit
import ctypes
import re
import signal
import sys
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subprocess import Popen

LONGEST_SIGNATURE = 1 << 16
_REFERENCE = re.compile(rb"[ST][0-9A-Z]*_|Dp|sp")  # substitutions, template parameters and pack expansions
_SAFE_BYTES = 1 << 18
_HELPER_CPU_S = 0.05
"""For one name. That is enough for a hundred times the longest signature."""


def signature_of(mangled: bytes) -> bytes | None:
    """The name itself if it cannot be demangled. None if its signature is too long."""
    # Each reference can at most double what came before it.
    is_safe = len(mangled) << len(_REFERENCE.findall(mangled)) <= _SAFE_BYTES
    return _demangle(mangled) if is_safe else _HELPER.demangle(mangled)


class _Helper:
    def __init__(self) -> None:
        self._process: Popen[bytes] | None = None

    def demangle(self, mangled: bytes) -> bytes | None:
        import subprocess

        if b"\n" in mangled:
            return mangled
        try:
            process = self._process = self._process or subprocess.Popen(
                [sys.executable, "-I", "-S", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            assert process.stdin and process.stdout
            process.stdin.write(mangled + b"\n")
            process.stdin.flush()
            answer = process.stdout.readline()
        except OSError:
            answer = b""
        if not answer.endswith(b"\n"):
            self.close()
            return None
        return answer[:-1] or None

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.communicate()


_HELPER = _Helper()
atexit.register(_HELPER.close)


def _serve() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    _demangler()
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, _HELPER_CPU_S)  # its signal ends this process
        signature = _demangle(line[:-1])
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.buffer.write((signature or b"") + b"\n")
        sys.stdout.buffer.flush()


def _demangle(mangled: bytes) -> bytes | None:
    demangler = _demangler()
    if not demangler or not (text := demangler(mangled, None, None, None)):
        return mangled
    signature = ctypes.string_at(text)
    _c_runtime().free(ctypes.c_void_p(text))
    return signature if len(signature) <= LONGEST_SIGNATURE else None


@cache
def _c_runtime() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@cache
def _demangler() -> Callable[..., int | None] | None:
    for name in ("libstdc++.so.6", "libc++abi.so.1"):
        try:
            function = ctypes.CDLL(name)["__cxa_demangle"]
        except OSError:
            continue
        function.restype = ctypes.c_void_p
        return function
    return None


if __name__ == "__main__":
    _serve()
