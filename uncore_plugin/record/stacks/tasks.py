"""The sampled processes and threads, kept up from the kernel's records."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from uncore_plugin.record.address_space import AddressSpace, Mapping, code_of
from uncore_plugin.record.launchers import rank_in_job
from uncore_plugin.record.stacks.places import PlaceTable
from uncore_plugin.symbols.modules import JitMap, Module
from uncore_plugin.symbols.unwinding import Unwinder

_COMM, _EXIT, _FORK, _MMAP2 = 3, 4, 7, 10
_COMM_EXEC, _MMAP_BUILD_ID = 1 << 13, 1 << 14
_MAPPING = struct.Struct("=IIQQQ24sII")
_TASK = struct.Struct("=IIII")
_NAMED = struct.Struct("=II")
_NO_FILE = ("//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:", "[heap]", "[stack", "[anon")
_NO_CODE = Module("[none]")


def _text(raw: bytes) -> str:
    return os.fsdecode(raw.partition(b"\0")[0])


def _rank_of(pid: int) -> str:
    """For `profile -- mpirun ...`, where the launcher starts the ranks below us. Empty if it is none, or has ended."""
    try:
        entries = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    except OSError:
        return ""
    rank = rank_in_job(dict(os.fsdecode(entry).partition("=")[::2] for entry in entries))
    return rank if rank.isdecimal() else ""


class Process:
    def __init__(self, pid: int, places: PlaceTable, unwinder: Unwinder | None, rank: str) -> None:
        self.pid = pid
        self.name = ""
        self.rank = rank
        self.threads: set[int] = set()
        self.unwinder = unwinder
        self.space: AddressSpace[int | None] = AddressSpace()
        """None is code that is in no file."""
        self.frames: dict[int, int] = {}
        """By address, what `frame_at` has found."""
        self.jit_map: JitMap | None = None
        self._generated: list[int] = []
        """The addresses of generated code among `frames`."""
        self._places = places

    def poll_generated_code(self) -> None:
        if self.jit_map and self.jit_map.poll():
            while self._generated:
                self.frames.pop(self._generated.pop(), None)

    def frame_at(self, address: int) -> int:
        """-1 outside all code."""
        if not (found := self.space.at(address)):
            return -1
        if found.module is None:
            self.frames[address] = self._places.generated_frame(self.pid, address)
            self.jit_map = self._places.generated_code(self.pid)
            self._generated.append(address)
        else:
            self.frames[address] = self._places.frame(found.module, address - found.start + found.offset)
        return self.frames[address]

    def map(self, code: Mapping[bytes], build_id: bytes = b"", inode: bytes = b"") -> None:
        path = _text(code.module)
        is_file, span = path and not path.startswith(_NO_FILE), f"{code.start:x}-{code.end:x}"
        number = self._places.file(self.pid, path, build_id, inode, span) if is_file else None
        if self.space.add(Mapping(code.start, code.end, code.offset, number)):
            self.frames = {}
        if self.unwinder:
            module = None if number is None else self._places.module(number)
            self.unwinder.map(code.start, code.end, code.offset, module if isinstance(module, Module) else _NO_CODE)


@dataclass(eq=False)
class Thread:
    number: int
    tid: int
    process: Process
    name: str = ""
    records: list[bytes] = field(default_factory=list)
    told: tuple[str, str] | None = None

    @property
    def labels(self) -> tuple[str, str]:
        """Its process's, and its own."""
        process = self.process
        group = f"rank {process.rank}" if process.rank else f"{process.name or 'process'} {process.pid}"
        return group, f"{self.name or 'thread'} {self.tid}"


class Tasks:
    def __init__(self, places: PlaceTable, unwinds: bool) -> None:
        self._places = places
        self._unwinds = unwinds
        self._processes: dict[int, Process] = {}
        self._threads: dict[int, Thread] = {}
        self._ended: list[Thread] = []
        self._numbers = count()

    def expect(self, pid: int, rank: str) -> None:
        """For a process that is about to execute its program."""
        self.thread(pid, pid).process.rank = rank

    def adopt(self, pid: int, threads: Iterable[int]) -> None:
        """For a process that runs already: the kernel tells only of what happens from now on."""
        for tid in threads:
            with suppress(OSError):
                name = _text(Path(f"/proc/{pid}/task/{tid}/comm").read_bytes().removesuffix(b"\n"))
                self._rename(self.thread(pid, tid), name)
        with suppress(OSError):
            for code, inode in code_of(pid):
                self._process(pid).map(code, inode=inode)

    def poll_generated_code(self) -> bool:
        """For before each batch of samples. Returns whether any process names its generated code."""
        for process in self._processes.values():
            process.poll_generated_code()
        return any(process.jit_map and process.jit_map.has_entries for process in self._processes.values())

    def _process(self, pid: int) -> Process:
        if pid not in self._processes:
            self._processes[pid] = Process(pid, self._places, Unwinder() if self._unwinds else None, "")
        return self._processes[pid]

    def thread(self, pid: int, tid: int) -> Thread:
        thread = self._threads.get(tid)
        if thread is None:
            thread = self._threads[tid] = Thread(next(self._numbers), tid, self._process(pid))
            thread.process.threads.add(tid)
        return thread

    def frame_outside_code(self, in_kernel: bool) -> int:
        """The kernel works for a process that has no code yet, or none any more."""
        return self._places.frame(self._places.file(0, "[kernel]" if in_kernel else "[unknown]"), 0)

    def apply(self, kind: int, misc: int, body: bytes) -> None:
        if kind == _MMAP2:
            pid, _, start, length, offset, identity, _, _ = _MAPPING.unpack_from(body)
            code = Mapping(start, start + length, offset, body[_MAPPING.size :])
            if misc & _MMAP_BUILD_ID:
                self._process(pid).map(code, build_id=identity[4 : 4 + identity[0]])
            else:
                self._process(pid).map(code, inode=identity)
        elif kind == _COMM:
            pid, tid = _NAMED.unpack_from(body)
            if misc & _COMM_EXEC:
                self._execute(self._process(pid))
            self._rename(self.thread(pid, tid), _text(body[_NAMED.size :]), is_program=bool(misc & _COMM_EXEC))
        elif kind == _FORK:
            self._fork(*_TASK.unpack_from(body))
        elif kind == _EXIT:
            self._end(_TASK.unpack_from(body)[2])

    def _rename(self, thread: Thread, name: str, is_program: bool = True) -> None:
        thread.name = name
        if is_program and thread.tid == thread.process.pid:
            thread.process.name = name

    def _execute(self, process: Process) -> None:
        process.rank = _rank_of(process.pid) or process.rank
        process.space, process.frames = AddressSpace(), {}
        process.unwinder = Unwinder() if self._unwinds else None
        self.thread(process.pid, process.pid)
        for tid in process.threads - {process.pid}:
            self._end(tid)

    def _fork(self, pid: int, parent_pid: int, tid: int, parent_tid: int) -> None:
        parent = self.thread(parent_pid, parent_tid)
        self._end(tid)  # one with that id whose end was lost
        if pid != parent_pid:
            old = parent.process
            new = self._processes[pid] = Process(pid, self._places, old.unwinder and old.unwinder.copy(), old.rank)
            new.name, new.space = old.name, old.space.copy()
        self.thread(pid, tid).name = parent.name

    def _end(self, tid: int) -> None:
        if thread := self._threads.pop(tid, None):
            self._ended.append(thread)
            thread.process.threads.discard(tid)
            if not thread.process.threads:
                self._processes.pop(thread.process.pid, None)

    def take_news(self) -> tuple[list[tuple[int, str, str]], list[tuple[int, bytes]]]:
        """The threads with samples whose labels are new, and their samples since the last call."""
        threads, self._ended = [*self._ended, *self._threads.values()], []
        return list(_relabelled(threads)), list(_samples(threads))


def _relabelled(threads: Iterable[Thread]) -> Iterator[tuple[int, str, str]]:
    for thread in threads:
        if (thread.records or thread.told) and thread.told != thread.labels:
            thread.told = thread.labels
            yield thread.number, *thread.told


def _samples(threads: Iterable[Thread]) -> Iterator[tuple[int, bytes]]:
    for thread in threads:
        if thread.records:
            records, thread.records = thread.records, []
            yield thread.number, b"".join(records)
