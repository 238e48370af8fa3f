"""Putting registers back, also when the recording cannot: a state file, a guard process, and `reset`."""

from __future__ import annotations

import json
import os
import stat
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin.machine.machine import Machine, discover
from uncore_plugin.machine.sysfs import read_optional
from uncore_plugin.machine.topology import Package
from uncore_plugin.record.direct.bus import Bus, open_bus
from uncore_plugin.record.direct.programming import Write
from uncore_plugin.trace.format.journal import try_lock

STATE_VERSION = 1

_STATE, _LOCK = "registers.json", "lock"
# A shell waits, as it takes next to no memory. The end of its input without a line means that we died.
_GUARD = 'trap "" HUP INT TERM; read -r _ || exec "$@"'
_GUARD_MAIN = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.guard(sys.argv[1])"

_held_in_process = threading.Lock()  # a file lock does not keep a process from itself
_guard_pipes: set[int] = set()


class Busy(UncoreError):
    pass


def restore(packages: Iterable[tuple[Bus, Sequence[Write]]]) -> None:
    """Tries every write, whatever became of the others."""
    failures = []
    for bus, writes in packages:
        for write in writes:
            try:
                bus.write(*write)
            except UncoreError as error:
                failures.append(error)
    if failures:
        raise UncoreError(
            f"could not put {len(failures)} registers back: {failures[0]}\nThen run `uncore-trace reset`."
        )


class RegisterLock:
    """The right to program this machine's registers, which one recording has at a time."""

    def __init__(self, machine: Machine, cleanup: ExitStack) -> None:
        self._machine, self._cleanup = machine, cleanup
        busy = Busy(
            "another recording is using the registers directly, and only one can at a time.\n"
            "Wait for it to end, or use the perf back end for both."
        )
        if not _held_in_process.acquire(blocking=False):
            raise busy
        cleanup.callback(_held_in_process.release)
        self._path = machine.root / ("run/uncore-trace" if os.geteuid() == 0 else f"tmp/uncore-trace-{os.geteuid()}")
        try:
            self._folder = self._open_folder()
            lock = os.open(_LOCK, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=self._folder)
        except OSError as error:
            raise UncoreError(f"cannot keep the registers' state in {self._path}: {reason(error)}.") from error
        cleanup.callback(os.close, lock)
        if not try_lock(lock):
            raise busy
        self.restored = self._restore_leftovers()

    def _open_folder(self) -> int:
        """All later access goes through this descriptor, so renaming or replacing the folder redirects nothing."""
        with suppress(FileExistsError):
            self._path.mkdir(0o700)
        found = self._path.lstat()
        folder = os.open(self._path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW) if _is_private(found) else -1
        if folder >= 0:
            self._cleanup.callback(os.close, folder)
        if folder < 0 or not _is_private(os.fstat(folder)):
            raise UncoreError(
                f"will not keep the registers' state in {self._path}: it must be a folder, not a link, "
                "that is yours and that nobody else can write to. Have it removed."
            )
        return folder

    def _opener(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=self._folder)

    def _boot(self) -> str:
        return read_optional(self._machine.root / "proc/sys/kernel/random/boot_id") or ""

    def _restore_leftovers(self) -> int:
        """Returns how many registers an earlier recording had left to put back."""
        try:
            with open(_STATE, opener=self._opener) as file:
                state = json.load(file)
            if state["version"] > STATE_VERSION:
                raise UncoreError(f"a later release wrote {self._path / _STATE}. Run its `uncore-trace reset`.")
            undo = {Package(int(key)): [Write(*write) for write in writes] for key, writes in state["undo"].items()}
            if state["boot"] != self._boot():
                undo = {}
        except FileNotFoundError:
            return 0
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UncoreError(f"cannot read {self._path / _STATE}: {error}. Remove it to go on.") from error
        machine, cpus = self._machine, self._machine.topology.cpus
        with ExitStack() as devices:
            restore(
                (open_bus(machine, package, cpus(package), (write.space for write in writes), devices), writes)
                for package, writes in undo.items()
            )
        self.release()
        return sum(map(len, undo.values()))

    def save(self, undo: Mapping[Package, Sequence[Write]]) -> None:
        """To be called before the first write. From here on a guard restores the registers if this process dies."""
        try:
            self._start_guard()
            with open(f"{_STATE}.new", "w", opener=self._opener) as file:
                json.dump({"version": STATE_VERSION, "boot": self._boot(), "undo": undo}, file)
            os.rename(f"{_STATE}.new", _STATE, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        except OSError as error:
            raise UncoreError(f"cannot save the registers' state in {self._path}: {reason(error)}.") from error

    def release(self) -> None:
        """The registers are as they were."""
        os.unlink(_STATE, dir_fd=self._folder)

    def _start_guard(self) -> None:
        theirs, ours = os.pipe()
        paths = [os.path.abspath(path) for path in sys.path if path]
        command = [sys.executable, "-I", "-c", _GUARD_MAIN, str(self._machine.root.absolute()), *paths]
        try:
            process = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, "uncore-trace-guard", *command],
                stdin=theirs,
                stdout=subprocess.DEVNULL,
                cwd="/",
                env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                start_new_session=True,
            )
        finally:
            os.close(theirs)
        _guard_pipes.add(ours)

        def dismiss() -> None:
            _guard_pipes.discard(ours)
            with suppress(BrokenPipeError):
                os.write(ours, b"\n")
            os.close(ours)
            process.wait()

        self._cleanup.callback(dismiss)


def _is_private(folder: os.stat_result) -> bool:
    return stat.S_ISDIR(folder.st_mode) and folder.st_uid == os.geteuid() and not folder.st_mode & 0o022


def reset(machine: Machine) -> int:
    """Returns how many registers were put back."""
    with ExitStack() as cleanup:
        return RegisterLock(machine, cleanup).restored


def guard(root: str) -> None:
    try:
        if reset(discover(Path(root))):
            print("uncore-trace: the recording was killed, and its registers have been put back.", file=sys.stderr)
    except Busy:  # whoever came next has done it
        pass
    except UncoreError as error:
        sys.exit(f"uncore-trace: {error}")


def _leave_to_parent() -> None:
    """A forked child that kept the pipe open would hide its parent's death from the guard."""
    global _held_in_process
    _held_in_process = threading.Lock()
    while _guard_pipes:
        os.close(_guard_pipes.pop())


os.register_at_fork(after_in_child=_leave_to_parent)
