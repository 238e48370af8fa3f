"""`Session`: a program measures itself."""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
import threading
import weakref
from array import array
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from uncore_plugin._errors import UncoreError, UsageError, reason
from uncore_plugin._native.regions import Region, is_own_thread
from uncore_plugin.api.decorators import decorate
from uncore_plugin.api.markers import reach_sessions
from uncore_plugin.api.reading import Reading, count_of
from uncore_plugin.api.setup import (
    Duration,
    Names,
    empty_setup,
    make_setup,
    names_of,
    nanoseconds_of,
    request_of,
    sampler_settings,
    tell,
)
from uncore_plugin.record.job.confinement import Confinement
from uncore_plugin.record.launchers import batch_job_id
from uncore_plugin.record.producers.counters import CounterProducer
from uncore_plugin.record.producers.markers.detection import about_missed_in_process
from uncore_plugin.record.producers.regions import RegionProducer
from uncore_plugin.record.producers.stacks import SampleProducer
from uncore_plugin.record.producers.unregistered import UnregisteredThreads
from uncore_plugin.record.recording import Recording
from uncore_plugin.record.storage import Output
from uncore_plugin.trace.format.chunks import ABSENT
from uncore_plugin.trace.format.folder import expand_output
from uncore_plugin.trace.format.run import Run

if TYPE_CHECKING:
    from uncore_plugin.api.trace import Trace

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OTHER_LIBRARY = "Markers are left out of this session, as the process has loaded another release's marker library."
_running: dict[Path, Session] = {}
"""By output folder."""


class Session:
    """Samples counters in the background, and records regions beside them. docs/python.md is the reference."""

    def __init__(
        self,
        *,
        events: Names | None = None,
        metrics: Names | None = None,
        interval: Duration = "10ms",
        output: str | os.PathLike[str] | None = None,
        force: bool = False,
        backend: str = "auto",
        freeze: bool = False,
        simulate: str | None = None,
        event_dir: str | os.PathLike[str] | None = None,
        per_box: bool = False,
        system_wide: bool = False,
        force_counters: bool = False,
        spin: bool = False,
        paused: bool = False,
        delay: Duration | None = None,
        duration: Duration | None = None,
        sample_addresses: bool | str = False,
        sample_period: int | None = None,
        sample_stacks: bool | str = False,
        sample_on: Names | None = None,
    ) -> None:
        """Checks the selection. Nothing counts until `start`, which `with` calls."""
        request = replace(
            request_of(
                backend=backend,
                freeze=freeze,
                simulate=simulate,
                event_dir=event_dir,
                per_box=per_box,
                system_wide=system_wide,
                force_counters=force_counters,
            ),
            events=names_of(events, "events"),
            metrics=names_of(metrics, "metrics"),
            interval_ns=nanoseconds_of(interval, "interval"),
            spin=spin,
        )
        self._delay = 0.0 if delay is None else nanoseconds_of(delay, "delay") / 1e9
        self._duration = None if duration is None else nanoseconds_of(duration, "duration") / 1e9
        sampling = sampler_settings(sample_stacks, sample_on, sample_addresses, sample_period)
        by_default = (
            events is None and metrics is None and bool(request.direct or sample_stacks or not sample_addresses)
        )
        has_counters = request.events or request.metrics or by_default
        self._setup = make_setup(request, sampling) if has_counters else empty_setup(request)
        self._sampled = ["the call stacks"] * bool(sample_stacks) + ["the address profile"] * bool(sample_addresses)
        self._counters = CounterProducer(self._setup.plan)
        self._samples = SampleProducer(self._setup.plan, sampling) if sampling else None
        self._threads = RegionProducer(
            self._setup.plan.machine,
            lane=self._setup.thread_lane,
            members=self._setup.thread_members,
            samples=self._samples,
            decorate=decorate,
        )
        self._region = self._threads.recorder.region
        self._output = None if output is None else expand_output(output).absolute()
        self._force = force
        self._starts_paused = paused or self._delay > 0
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._recording: Recording | None = None
        self._cleanup: ExitStack | None = None
        tell(self._setup.plan.notes)

    def __enter__(self) -> Self:
        return self if self._cleanup else self.start()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        has_failed = error is not None and not (isinstance(error, SystemExit) and not error.code)
        ending = "interrupted" if isinstance(error, KeyboardInterrupt) else "exception" if has_failed else "stopped"
        tell(self._close(ending))

    def __repr__(self) -> str:
        state = "not started" if not self._recording else "closed" if not self._cleanup else "running"
        return f"<Session, {'paused' if self._cleanup and self._recording and self._recording.paused else state}>"

    @property
    def output(self) -> Path | None:
        """The trace's folder, if one was asked for."""
        return self._output

    def start(self) -> Self:
        """Start counting, and register the calling thread. Returns after the first sample."""
        self._pid = self._pid if self._recording else os.getpid()
        with self._lock, ExitStack() as cleanup:
            if self._recording:
                raise UsageError("a session runs only once. Make a new one, or use pause and resume.")
            self._folder = self._output or self._temporary_folder()
            if _running.setdefault(place := self._folder.resolve(), self) is not self:
                raise UncoreError(f"another session is writing to {self._folder}. Choose another folder.")
            cleanup.callback(_running.pop, place, None)
            producers = [self._counters, *filter(None, [self._samples]), self._threads]
            if missing := [*(member.name for member in self._setup.thread_members), *self._sampled]:
                producers.append(UnregisteredThreads(self._threads.ever_registered, missing))
            recording = Recording(self._setup.plan, producers, Output(self._folder, self._force))
            recording.warn_of(Confinement(self._setup.plan, os.environ).warnings)
            recording.warn_of(lambda: [] if reach_sessions() else [_OTHER_LIBRARY])
            recording.run = self._description()
            recording.start(self._starts_paused)
            self._recording = recording
            cleanup.callback(recording.stop)
            for seconds, action in self._schedule():
                timer = threading.Timer(seconds, action)
                timer.daemon = True
                timer.start()
                cleanup.callback(timer.cancel)
            atexit.register(self.close)
            cleanup.callback(atexit.unregister, self.close)
            self._cleanup = cleanup.pop_all()
        return self

    def close(self) -> None:
        """Leave open regions, restore the registers and finish the trace. A second call does nothing."""
        tell(self._close())

    @overload
    def region(self, name: str, /) -> Region: ...
    @overload
    def region(self, function: _Function, /) -> _Function: ...
    def region(self, name: Any, /) -> Any:
        """A context manager and a decorator, for any thread. As a bare decorator it takes the function's name."""
        if type(name) is not str and hasattr(name, "__qualname__"):
            return self._region(name.__qualname__)(name)
        return self._region(name)

    def pause(self) -> None:
        """Stop all counters and sampling. The trace marks the gap."""
        if not self._is_copy:
            with self._lock:
                self._started("pause").pause()

    def resume(self) -> None:
        if not self._is_copy:
            with self._lock:
                self._started("resume").resume()

    def register_thread(self, thread: threading.Thread | int | None = None) -> None:
        """Give a thread its own counters and samples: the calling one, a Thread, or a native thread id."""
        if not self._is_copy:
            thread_id, name = _identify(thread)
            if not is_own_thread(thread_id):
                raise UsageError(
                    f"cannot register {name}: it is not a running thread of this process. "
                    "An id is the kernel's, as from threading.get_native_id()."
                )
            with self._lock:
                self._started("register a thread with")
                if self._cleanup:
                    self._threads.register(thread_id, name)

    def unregister_thread(self, thread: threading.Thread | int | None = None) -> None:
        """Stop counting in a thread. Its counts so far stay, and its regions are still recorded."""
        if not self._is_copy:
            self._threads.unregister(_identify(thread)[0])

    def read(self) -> Reading:
        """The totals since the start, as of now or of the end."""
        if self._is_copy:
            raise UsageError("cannot read a session in a forked child: it belongs to the parent. Start another here.")
        with self._lock:
            recording = self._started("read")
            threads = self._threads.totals()
            members = self._setup.members
            raw = array("Q", bytes(8 * len(members)))
            # First, since getting the GIL back after the read can take milliseconds.
            elapsed = self._counters.stopwatch.read()
            self._counters.read_into(raw)
        counts = []
        for member, total in zip(members, raw, strict=True):
            if not member.role:
                frozen = 0 if (index := self._setup.frozen_index(member)) is None else raw[index]
                counts.append(count_of(member, None if total == ABSENT else total, max(elapsed - frozen, 0)))
        counts += [
            count_of(member, own, thread.nanoseconds, thread.name)
            for thread in threads
            for member, own in zip(self._setup.thread_members, thread.totals, strict=True)
        ]
        tell(warning for warning in recording.status().warnings if warning not in self._setup.plan.notes)
        return self._setup.reading(counts)

    @cached_property
    def trace(self) -> Trace:
        """What `read_trace` gives for this session, once it is closed."""
        from uncore_plugin.api.trace import read_trace

        recording = self._started("get the trace of")
        if not self._is_copy:
            with self._lock:  # another thread may be closing it
                pass
        if self._cleanup:
            raise UsageError("the session is still running, so it has no trace yet. Close it, or use read().")
        return read_trace(recording.folder or self._folder)

    def summary(self) -> str:
        """What `uncore-trace report` prints for this session, once it is closed."""
        return self.trace.summary()

    @property
    def _is_copy(self) -> bool:
        return self._pid != os.getpid()

    def _started(self, action: str) -> Recording:
        if self._recording is None:
            raise UsageError(f"cannot {action} a session that has not started. Use `with`, or call start().")
        return self._recording

    def _schedule(self) -> list[tuple[float, Callable[[], None]]]:
        steps: list[tuple[float, Callable[[], None]]] = [(self._delay, self.resume)] if self._delay else []
        if self._duration is not None:
            steps.append((self._delay + self._duration, lambda: tell(self._close(cut=True))))
        return steps

    def _description(self) -> Run:
        scopes = ["node"] * bool(self._setup.plan.lanes) + ["process"] * bool(
            self._setup.thread_members or self._setup.plan.sampled
        )
        script = sys.argv[0] if sys.argv and not sys.argv[0].startswith("-") else ""
        return Run(
            program=os.path.basename(script or sys.executable),
            counted=" and ".join(scopes),
            delayed=self._delay > 0,
            job=batch_job_id(os.environ),
        )

    def _temporary_folder(self) -> Path:
        try:
            folder = Path(tempfile.mkdtemp(prefix="uncore-trace-")).absolute()
        except OSError as error:
            raise UncoreError(
                f"cannot make a temporary folder: {reason(error)}. Set TMPDIR, or give `output`."
            ) from error
        weakref.finalize(self, _remove, folder, self._pid)
        return folder

    def _close(self, ending: str = "stopped", *, cut: bool = False) -> list[str]:
        """Returns the warnings that the user has not had yet."""
        if self._is_copy:
            return []
        with self._lock:
            cleanup, self._cleanup = self._cleanup, None
            if not (cleanup and self._recording):
                return []
            self._recording.run = replace(self._description(), ending=ending, cut=cut)
            cleanup.close()
            found = [*self._recording.stop().warnings, *self._threads.warnings()]
        found += dict.fromkeys(about_missed_in_process())
        found += self._samples.address_warnings() if self._samples else []
        return [warning for warning in found if warning not in self._setup.plan.notes]


def _identify(thread: threading.Thread | int | None) -> tuple[int, str]:
    if thread is None:
        return threading.get_native_id(), threading.current_thread().name
    if isinstance(thread, threading.Thread):
        return (thread.native_id or 0) if thread.is_alive() else 0, thread.name
    if not isinstance(thread, int):
        raise UsageError(f"a thread is a threading.Thread or a native thread id, and {thread!r:.60} is neither.")
    names = (known.name for known in threading.enumerate() if known.native_id == thread)
    return thread if 0 < thread < 2**31 else 0, next(names, f"thread {thread}")


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
