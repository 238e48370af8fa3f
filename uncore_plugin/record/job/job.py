"""A job's life: the election among a node's ranks, the command, and the recording around it."""

from __future__ import annotations

import os
import resource
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._words import listing
from uncore_plugin.plan.request import Request
from uncore_plugin.record.caller import Caller
from uncore_plugin.record.job.command import NOT_FOUND, Command, become, exists
from uncore_plugin.record.job.launchers import Launch, find_launch, rank_in_job
from uncore_plugin.record.target import Target, birth_of, threads_of

if TYPE_CHECKING:  # a rank that loses the election needs none of these
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.record.job.election import Collector
    from uncore_plugin.record.job.supervision import Supervisor
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.trace.format.chunks import Status


@dataclass(frozen=True, kw_only=True)
class Job:
    request: Request
    words: Sequence[str]
    """The command, if there is one."""
    delay_s: float | None
    """None waits for a signal."""
    duration_s: float | None
    command_only: bool
    caller: Caller | None
    tell: Callable[[str], None]
    processes: Sequence[int] = ()
    """Those that run already and are followed. A command beside them only says for how long."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """What is added to the command's environment."""
    samples_addresses: bool = False
    samples_stacks: bool = False


class Measurement(Protocol):
    """What is made of a job's counts: a trace, or a table."""

    @property
    def purpose(self) -> str:
        """Ranks of one node with the same purpose share one recording."""

    def prepare(self, plan: Plan, target: Target) -> Recording: ...

    def conclude(self, recording: Recording, status: Status) -> None: ...


def run_job(job: Job, measurement: Measurement) -> int:
    """Returns the exit status, which is the command's if there is one."""
    if job.words and not exists(job.words[0]):
        job.tell(f"cannot run {job.words[0]}: command not found.")
        return NOT_FOUND
    collector = None
    if launch := None if job.processes else find_launch(os.environ):
        from uncore_plugin.record.job.election import elect

        elected = elect(launch, repr((measurement.purpose, job.request)))
        if isinstance(elected, int):
            return become(job.words, job.caller, job.variables) if job.words and elected == 0 else elected
        collector = elected
    run = _Run(job, measurement, launch, collector)
    return run.finish(run.start())


def repeat_job(job: Job, measurements: Sequence[Measurement]) -> int:
    """Runs the command once for each, up to the first run that fails or is interrupted. Returns that one's status."""
    if not job.words or job.processes:
        raise UsageError("-r needs a command after --, and no -p.")
    if (launch := find_launch(os.environ)) and launch.local_ranks != 1:
        raise UsageError("-r cannot start a rank of a parallel job again. Put the launcher after --.")
    if not exists(job.words[0]):
        return run_job(job, measurements[0])
    blocked, open_files = signal.pthread_sigmask(signal.SIG_BLOCK, ()), resource.getrlimit(resource.RLIMIT_NOFILE)
    for number, measurement in enumerate(measurements, 1):
        run = _Run(job, measurement, None, None)
        supervisor = run.start()
        status = run.finish(supervisor)
        # The next command inherits them.
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        resource.setrlimit(resource.RLIMIT_NOFILE, open_files)
        if status or supervisor.interrupted:
            job.tell(
                f"run {number} of {len(measurements)} {'was interrupted' if supervisor.interrupted else 'failed'}."
            )
            return status
    return 0


class _Run:
    def __init__(self, job: Job, measurement: Measurement, launch: Launch | None, collector: Collector | None) -> None:
        self._job = job
        self._measurement = measurement
        self._launch = launch
        self._collector = collector
        self._command = Command(job.words, job.caller, job.variables) if job.words else None

    def _followed_scopes(self) -> tuple[str, ...]:
        if self._job.command_only or self._job.processes or self._must_follow():
            return ("core", "cpu")
        # A collector stands for all ranks of its node, so it counts on all CPUs.
        return ("core",) if self._command and not self._collector else ()

    def _must_follow(self) -> bool:
        """Call stacks need no privilege, so the software events beside them should not."""
        from uncore_plugin.machine.access import perf_obstacle

        return self._job.samples_stacks and perf_obstacle(Path("/"), system_wide=True) is not None

    def _target(self, plan: Plan) -> Target:
        if self._job.processes:
            return Target(running=threads_of(self._job.processes))
        if not self._command:
            return Target()
        follows = any(series.package is None for series in plan.series)
        others = self._collector.gather() if self._collector and follows else {}
        return Target(self._command.pid, rank=rank_in_job(os.environ), other_ranks=others)

    def _about_other_ranks(self, plan: Plan, target: Target) -> Iterator[str]:
        if not self._launch:
            return
        rank = f"rank {self._launch.rank}" if self._launch.rank else "one rank"
        rest = f"The node's other ranks are left out (it has {self._launch.local_ranks or 'several'} in all)."
        followed = [series.name for series in plan.series if series.package is None]
        counted = 1 + len(target.other_ranks)
        if followed and counted != self._launch.local_ranks:
            cause = "With --command-only" if self._job.command_only else "Without the right to count on all CPUs"
            yield f"{cause}, {listing(followed)} counted in {rank if counted == 1 else f'{counted} ranks'} only. {rest}"
        if self._job.samples_addresses:
            yield f"Addresses were sampled in {rank} only. {rest}"

    def start(self) -> Supervisor:
        from uncore_plugin.plan.planner import make_plan
        from uncore_plugin.record.counters.tasks import with_permitted_events
        from uncore_plugin.record.job.confinement import Confinement
        from uncore_plugin.record.job.supervision import Supervisor, block_signals

        job = self._job
        try:
            plan = make_plan(replace(job.request, follow=self._followed_scopes()))
            target = self._target(plan)
            plan = replace(plan, notes=(*plan.notes, *self._about_other_ranks(plan, target)))
            plan = with_permitted_events(plan) if job.samples_stacks or job.processes else plan
            births = {pid: birth_of(pid) for pid in job.processes}
            signals = block_signals()
            recording = self._measurement.prepare(plan, target)
            recording.warn_of(Confinement(plan, os.environ, self._collector.cpus if self._collector else None).warnings)
            recording.start(paused=job.delay_s != 0)
        except BaseException as error:
            self._call_off(2 if isinstance(error, UsageError) else 1)
            raise
        if self._collector:
            self._collector.announce(on_rank=recording.add_rank)
        if plan.machine.simulated and plan.machine.chip:
            job.tell(f"simulating {plan.machine.chip.name}: the uncore counts are invented.")
        for note in plan.notes:
            job.tell(note)
        if self._command:
            self._command.release()
        elif job.duration_s is None:
            job.tell(f"counting until {'the process ends, or ' if job.processes else ''}Ctrl-C or SIGTERM.")
        return Supervisor(recording, self._command, signals, births)

    def _call_off(self, status: int) -> None:
        if self._command:
            self._command.cancel()
        if self._collector:
            self._collector.announce(status)
            while not self._collector.all_have_ended():
                time.sleep(0.01)

    def finish(self, supervisor: Supervisor) -> int:
        job = self._job
        recording = supervisor.recording
        others = self._collector.all_have_ended if self._collector else lambda: True
        try:
            try:
                if job.delay_s and supervisor.wait(job.delay_s, others):
                    recording.resume()
                supervisor.wait(job.duration_s, others)
            finally:
                status = recording.stop()
            self._measurement.conclude(recording, status)
        except UncoreError as error:
            if not self._command:
                raise
            job.tell(str(error))  # the exit status stays the command's
        if not self._command:
            return 0
        supervisor.wait(None, others)
        return self._command.status or 0
