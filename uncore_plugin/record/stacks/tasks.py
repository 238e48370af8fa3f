"""The sampled processes and threads, kept up from the kernel's records."""

from __future__ import annotations

import os
import struct
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from uncore_plugin._native.code_map import CodeMap, Nowhere
from uncore_plugin.record.address_space import Code
from uncore_plugin.record.launchers import rank_in_job
from uncore_plugin.record.stacks.objects import Objects
from uncore_plugin.record.stacks.places import PlaceTable
from uncore_plugin.record.stacks.process import Process
from uncore_plugin.symbols.modules import Module

_COMM, _EXIT, _FORK, _MMAP2 = 3, 4, 7, 10
_COMM_EXEC, _MMAP_BUILD_ID = 1 << 13, 1 << 14
_MAPPING = struct.Struct("=IIQQQ24sII")
_TASK = struct.Struct("=IIII")
_NAMED = struct.Struct("=II")
_REST_AFTER_RELOADING = 10
"""Reading /proc again waits for so many times as long as it last took, so that it cannot cause further losses."""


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


@dataclass(eq=False)
class Thread:
    number: int
    tid: int
    process: Process
    since: int = 0
    until: int | None = None
    name: str = ""
    given_labels: tuple[str, str] | None = None
    is_sampled: bool = False
    told: tuple[str, str] | None = None

    @property
    def labels(self) -> tuple[str, str]:
        """Its process's, and its own."""
        process = self.process
        group = f"rank {process.rank}" if process.rank else f"{process.name or 'process'} {process.pid}"
        return self.given_labels or (group, f"{self.name or 'thread'} {self.tid}")


class Life(NamedTuple):
    """What a sample with a thread id means, from some time on."""

    tid: int
    since: int
    thread: int
    process: Process
    code: CodeMap
    salt: int


class Tasks:
    """A batch's records are applied first, and its samples looked up afterwards, so it keeps what was true when."""

    def __init__(
        self, places: PlaceTable, *, unwinds: bool, follows_children: bool = True, objects: Objects | None = None
    ) -> None:
        self._places, self._objects = places, objects
        self._unwinds, self._follows_children = unwinds, follows_children
        self._processes: dict[int, Process] = {}
        self._threads: dict[int, Thread] = {}
        self._ended: list[Thread] = []
        self._ended_in_batch: defaultdict[int, list[Thread]] = defaultdict(list)
        self.pids: set[int] = set()
        """Of all processes so far."""
        self.running: set[int] = set()
        """Those that were sampled in the latest batch."""
        self._numbers = count()
        self._until = self._next_reload = 0

    def expect(self, pid: int, rank: str) -> None:
        """For a process that is about to execute its program."""
        self.thread(pid, pid).process.rank = rank

    def adopt(self, pid: int, threads: Iterable[int]) -> None:
        """For a process that runs already: the kernel tells only of what happens from now on."""
        for tid in threads:
            self._read_name(self.thread(pid, tid))
        self._process(pid).reload()

    def _read_name(self, thread: Thread) -> None:
        with suppress(OSError):
            comm = Path(f"/proc/{thread.process.pid}/task/{thread.tid}/comm")
            self._rename(thread, _text(comm.read_bytes().removesuffix(b"\n")))

    def doubt(self, since: int) -> None:
        """Records may have been lost from that time on. /proc is asked when a process is next sampled."""
        for process in self._processes.values():
            process.doubt(since)

    def begin_batch(self, until: int) -> bool:
        """Return whether any process names its generated code."""
        self._until = until
        self._ended_in_batch.clear()
        for process in self._processes.values():
            process.begin_batch()
        return any(process.jit_map and process.jit_map.has_entries for process in self._processes.values())

    def lives(self, sampled: Mapping[int, int]) -> list[Life]:
        """`sampled` gives each thread's process. The result is in the order of thread id and time."""
        for tid, pid in sampled.items():
            if tid not in self._ended_in_batch and (tid not in self._threads or self._threads[tid].process.pid != pid):
                self._meet(pid, tid)
        self.running = self._processes.keys() & sampled.values()
        self._reload(self._processes.get(pid) for pid in set(sampled.values()))
        lives: list[Life] = []
        for tid in sorted(sampled):
            first = len(lives)
            for thread in filter(None, [*self._ended_in_batch.get(tid, ()), self._threads.get(tid)]):
                thread.is_sampled, process = True, thread.process
                for since, code in process.versions:
                    since = max(since, thread.since, lives[-1].since) if len(lives) > first else 0
                    lives.append(Life(tid, since, thread.number, process, code, process.salt))
        return lives

    def _meet(self, pid: int, tid: int) -> None:
        """A thread whose beginning was lost."""
        self._end(tid)
        self._ended_in_batch.pop(tid, None)
        if pid not in self._processes:
            self._process(pid).doubt(0)
            self._process(pid).rank = _rank_of(pid)
        self._read_name(self.thread(pid, tid))

    def _reload(self, processes: Iterable[Process | None]) -> None:
        if (began := time.monotonic_ns()) < self._next_reload:
            return
        for process in processes:
            if process and process.doubted_since is not None and process.doubted_since <= self._until:
                if process.reload() and process.pid in self._threads:  # it may have run another program
                    self._read_name(self._threads[process.pid])
                self._next_reload = began + (1 + _REST_AFTER_RELOADING) * (time.monotonic_ns() - began)

    def look_again(self, process: Process, address: int) -> tuple[int, int]:
        """The module and offset of an address that was in no known code, as when an unsampled thread has mapped it."""
        if process.code.at(address)[0] == Nowhere.UNMAPPED and self._processes.get(process.pid) is process:
            process.doubt(self._until)
            self._reload([process])
        return process.code.at(address)

    def frame(self, process: Process, module: int, offset: int) -> int:
        if module == Nowhere.UNMAPPED:
            module, offset = self.look_again(process, offset)
        if module == Nowhere.GENERATED:
            return process.generated_frame(offset)
        if module < 0:
            return self._places.frame(self._places.file(0, "[kernel]" if module == Nowhere.KERNEL else "[unknown]"), 0)
        return self._places.frame(module, offset)

    def _process(self, pid: int) -> Process:
        if pid not in self._processes:
            self._processes[pid] = Process(pid, self._places, self._unwinds)
            self.pids.add(pid)
        return self._processes[pid]

    def thread(self, pid: int, tid: int) -> Thread:
        thread = self._threads.get(tid)
        if thread is None:
            thread = self._threads[tid] = Thread(next(self._numbers), tid, self._process(pid))
            thread.process.threads.add(tid)
        return thread

    def apply(self, moment: int, kind: int, misc: int, body: bytes) -> None:
        if kind == _MMAP2:
            pid, _, start, length, offset, identity, _, _ = _MAPPING.unpack_from(body)
            build_id, inode = (identity[4 : 4 + identity[0]], b"") if misc & _MMAP_BUILD_ID else (b"", identity)
            code = Code(start, start + length, offset, _text(body[_MAPPING.size :]), build_id, inode)
            self._tell_of_module(moment, pid, code, self._process(pid).map(code, moment))
        elif kind == _COMM:
            pid, tid = _NAMED.unpack_from(body)
            if misc & _COMM_EXEC:
                self._execute(self._process(pid), moment, _text(body[_NAMED.size :]))
            self._rename(self.thread(pid, tid), _text(body[_NAMED.size :]), is_program=bool(misc & _COMM_EXEC))
        elif kind == _FORK and self._follows_children:
            self._fork(moment, *_TASK.unpack_from(body))
        elif kind == _EXIT:
            self._end(_TASK.unpack_from(body)[2], moment)

    def _tell_of_module(self, moment: int, pid: int, code: Code, number: int) -> None:
        module = self._places.module(number) if self._objects and number >= 0 else None
        linked = module.linked_address(code.offset, code.end - code.start) if isinstance(module, Module) else None
        if self._objects and isinstance(module, Module) and linked is not None:
            owner = self.thread(pid, pid)
            owner.is_sampled = True  # so that the journal says which process that is
            self._objects.loaded(moment, pid, owner.number, module, code.start - linked)

    def _rename(self, thread: Thread, name: str, is_program: bool = True) -> None:
        thread.name = name
        if is_program and thread.tid == thread.process.pid:
            thread.process.name = name

    def _execute(self, process: Process, moment: int, program: str) -> None:
        if self._objects:
            self._objects.executed(moment, process.pid, program)
        process.rank = _rank_of(process.pid) or process.rank
        process.replace_code(CodeMap(), moment)
        self.thread(process.pid, process.pid)
        for tid in process.threads - {process.pid}:
            self._end(tid)

    def _fork(self, moment: int, pid: int, parent_pid: int, tid: int, parent_tid: int) -> None:
        parent = self.thread(parent_pid, parent_tid)
        self._end(tid)  # one with that id whose end was lost
        if pid != parent_pid:
            self._processes[pid] = parent.process.forked(pid)
            self.pids.add(pid)
            if self._objects:
                self._objects.forked(moment, pid, parent_pid)
        thread = self.thread(pid, tid)
        thread.name, thread.since = parent.name, moment

    def _end(self, tid: int, moment: int | None = None) -> None:
        if thread := self._threads.pop(tid, None):
            thread.until = moment or self._until
            self._ended.append(thread)
            self._ended_in_batch[tid].append(thread)
            thread.process.threads.discard(tid)
            if not thread.process.threads:
                self._processes.pop(thread.process.pid, None)
                if self._objects and moment:
                    self._objects.exited(moment, thread.process.pid)

    def spans(self, with_running: bool) -> Iterator[tuple[int, int, int]]:
        """The number, beginning and end of each sampled thread that has ended since `take_news`."""
        for thread in [*self._ended, *(self._threads.values() if with_running else ())]:
            if thread.is_sampled:
                yield thread.number, thread.since, thread.until or self._until

    def stop_following(self, tid: int) -> None:
        if thread := self._threads.get(tid):
            thread.until = self._until

    def take_news(self) -> list[tuple[int, str, str]]:
        """The sampled threads whose labels are new."""
        threads, self._ended = [*self._ended, *self._threads.values()], []
        return list(_relabelled(threads))


def _relabelled(threads: Iterable[Thread]) -> Iterator[tuple[int, str, str]]:
    for thread in threads:
        if thread.is_sampled and thread.told != thread.labels:
            thread.told = thread.labels
            yield thread.number, *thread.told
