"""The command under measurement. It is forked before anything is opened, and held until the first sample is taken."""

from __future__ import annotations

import errno
import os
import resource
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from uncore_plugin._errors import reason
from uncore_plugin.record.caller import Caller

NOT_EXECUTABLE, NOT_FOUND = 126, 127


def exists(program: str) -> bool:
    return os.path.exists(program) if "/" in program else shutil.which(program) is not None


def _original_environment() -> dict[bytes, bytes]:
    """Python adds LC_CTYPE to its own environment in the C locale. The command should not see that."""
    environment = dict(os.environb)
    with suppress(OSError):
        entries = (entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
        original = {name: value for name, _, value in entries if name == b"LC_CTYPE"}
        environment.pop(b"LC_CTYPE", None)
        environment.update(original)
    return environment


def become(
    words: Sequence[str], caller: Caller | None, variables: Mapping[str, str], hold: int | None = None
) -> NoReturn:
    """Turns this process into the command, once a byte has arrived on `hold`."""
    status = NOT_EXECUTABLE
    try:
        environment = _original_environment()
        environment.update((os.fsencode(name), os.fsencode(value)) for name, value in variables.items())
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
            signal.signal(number, signal.SIG_DFL)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        paths = [words[0]] if "/" in words[0] else [os.path.join(path, words[0]) for path in os.get_exec_path()]
        if caller:
            os.setgroups(caller.groups)
            os.setgid(caller.group)
            os.setuid(caller.user)
            environment.update((os.fsencode(name), os.fsencode(value)) for name, value in caller.environment.items())
        path = next((path for path in paths if os.access(path, os.X_OK) and not os.path.isdir(path)), paths[0])
        if hold is None or os.read(hold, 1):
            try:
                os.execve(path, list(words), environment)
            except OSError as error:
                if error.errno != errno.ENOEXEC:  # a script without a first line, which shells run too
                    raise
                os.execve("/bin/sh", ["/bin/sh", path, *words[1:]], environment)
    except OSError as error:
        print(f"uncore-trace: cannot run {words[0]}: {reason(error)}.", file=sys.stderr, flush=True)
        status = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE
    finally:
        os._exit(status)


class Inheritance(NamedTuple):
    """What a command inherits, where that is no longer what this process has. An earlier run changes these."""

    blocked_signals: Set[int | signal.Signals]
    open_files: tuple[int, int]
    standard_input: int = 0

    @classmethod
    def current(cls) -> Inheritance:
        return cls(signal.pthread_sigmask(signal.SIG_BLOCK, ()), resource.getrlimit(resource.RLIMIT_NOFILE))

    def restore(self) -> None:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.blocked_signals)
        resource.setrlimit(resource.RLIMIT_NOFILE, self.open_files)
        if self.standard_input:
            os.dup2(self.standard_input, 0)


class Command:
    """So it gets the caller's limits, signal mask and affinity, and none of our descriptors."""

    def __init__(
        self, words: Sequence[str], caller: Caller | None, variables: Mapping[str, str], inherited: Inheritance
    ) -> None:
        hold, self._release = os.pipe()
        self.code: int | None = None
        """Once it has ended: its exit status, or the signal that killed it with a minus sign."""
        self.cpu_seconds = (0.0, 0.0)
        """Once it has ended: in user mode and in the kernel, with the children that it waited for."""
        self.pid = os.fork()
        if self.pid == 0:
            os.close(self._release)
            inherited.restore()
            become(words, caller, variables, hold)
        os.close(hold)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, the exit status is lost

    @property
    def status(self) -> int | None:
        """As a shell gives it."""
        return self.code if self.code is None or self.code >= 0 else 128 - self.code

    def release(self) -> None:
        with suppress(BrokenPipeError):
            os.write(self._release, b"!")
        os.close(self._release)

    def cancel(self) -> None:
        os.close(self._release)
        os.waitpid(self.pid, 0)

    def send(self, number: int) -> None:
        if self.status is None:
            with suppress(PermissionError):
                os.kill(self.pid, number)

    def has_ended(self) -> bool:
        if self.code is None:
            pid, status, usage = os.wait4(self.pid, os.WNOHANG)
            if pid:
                self.code, self.cpu_seconds = os.waitstatus_to_exitcode(status), (usage.ru_utime, usage.ru_stime)
        return self.code is not None
