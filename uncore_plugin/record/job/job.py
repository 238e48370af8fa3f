"""A job's life: the election among a node's ranks, the command, and the recording around it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from uncore_plugin._errors import TraceNotBuilt, UncoreError, UsageError
from uncore_plugin._words import listing
from uncore_plugin.plan.request import Request
from uncore_plugin.record.caller import Caller
from uncore_plugin.record.job.command import NOT_FOUND, Command, Inheritance, become, exists
from uncore_plugin.record.launchers import Launch, batch_job_id, find_launch, rank_in_job
from uncore_plugin.record.stacks.settings import SamplerSettings
from uncore_plugin.record.target import Target, birth_of, children_by_parent, program_of, threads_of, with_descendants
from uncore_plugin.record.witness import Witness

if TYPE_CHECKING:  # a rank that loses the election needs none of these
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.record.job.election import Collector
    from uncore_plugin.record.job.supervision import Supervisor
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.trace.format.chunks import Status
    from uncore_plugin.trace.format.run import Run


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
    sampling: SamplerSettings | None = None
    tells_notes: bool = True
    """False where a report will have them."""


class Measurement(Protocol):
    """What is made of a job's counts: a trace, or a table."""

    @property
    def purpose(self) -> str:
        """Ranks of one node with the same purpose share one recording."""

    def prepare(self, plan: Plan, target: Target) -> Recording: ...

    def conclude(self, recording: Recording, status: Status) -> None: ...

    def salvage(self, recording: Recording, failure: TraceNotBuilt) -> None:
        """Called in place of `conclude` when the samples are in the journal, but no trace could be built from them."""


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
    run = _Run(job, measurement, Inheritance.current(), launch, collector)
    return run.finish(run.start())


def repeat_job(job: Job, measurements: Sequence[Measurement], on_finished: Callable[[], None]) -> int:
    """Runs the command once for each, up to the first run that fails or is interrupted. Returns that one's status.

    `on_finished` is called after each of the others.
    """
    from uncore_plugin.record.job.standard_input import RepeatedInput
    from uncore_plugin.record.job.supervision import block_signals, pending_interruption

    if not job.words or job.processes:
        raise UsageError("-r needs a command after --, and no -p.")
    if (launch := find_launch(os.environ)) and launch.local_ranks != 1:
        raise UsageError("-r cannot start a rank of a parallel job again. Put the launcher after --.")
    if not exists(job.words[0]):
        return run_job(job, measurements[0])
    inherited, standard_input = Inheritance.current(), RepeatedInput()
    signals = block_signals()  # also between the runs, so that Ctrl-C never takes the finished ones along
    for number, measurement in enumerate(measurements, 1):
        which = f"run {number} of {len(measurements)}"
        if received := pending_interruption(signals):
            job.tell(f"interrupted before {which}.")
            return 128 + received
        with standard_input.for_run() as descriptor:
            run = _Run(job, measurement, inherited._replace(standard_input=descriptor))
            supervisor = run.start()
            status = run.finish(supervisor)
        if status or supervisor.interrupted:
            job.tell(f"{which} {'was interrupted' if supervisor.interrupted else 'failed'}.")
            return status
        on_finished()
    return 0


class _Run:
    def __init__(
        self,
        job: Job,
        measurement: Measurement,
        inherited: Inheritance,
        launch: Launch | None = None,
        collector: Collector | None = None,
    ) -> None:
        self._job = job
        self._measurement = measurement
        self._launch = launch
        self._collector = collector
        self._command = Command(job.words, job.caller, job.variables, inherited) if job.words else None
        self._witness: Witness | None = None

    def _followed_scopes(self) -> tuple[str, ...]:
        if self._job.command_only or self._job.processes or self._must_follow():
            return ("core", "cpu")
        # A collector stands for all ranks of its node, so it counts on all CPUs.
        return ("core",) if self._command and not self._collector else ()

    def _must_follow(self) -> bool:
        """A user without the right to count on all CPUs can still count a command's own events."""
        from uncore_plugin.machine.access import perf_obstacle

        return bool(self._command) and perf_obstacle(Path("/"), system_wide=True) is not None

    def _target(self, plan: Plan) -> Target:
        from uncore_plugin.record.counters.perf import open_witness

        if self._job.processes:
            running, barred = with_descendants(threads_of(self._job.processes), children_by_parent())
            return Target(running=running, barred=barred)
        if not self._command:
            return Target()
        follows = any(series.package is None for series in plan.series)
        others = self._collector.gather() if self._collector and follows else {}
        if follows or self._job.sampling:
            with suppress(OSError):  # the real counters will meet it too, and have better words for it
                self._witness = Witness(open_witness(self._command.pid), self._program)
        return Target(
            self._command.pid,
            rank=rank_in_job(os.environ),
            local_ranks=(self._launch.local_ranks or 0) if self._launch else 1,
            other_ranks=others,
            witness=self._witness,
        )

    @property
    def _program(self) -> str:
        job = self._job
        return program_of(job.processes[0]) if job.processes else os.path.basename(job.words[0]) if job.words else ""

    def _description(self, plan: Plan, is_narrowed: bool) -> Run:
        from uncore_plugin.trace.format.run import Run

        job = self._job
        followed = "process" if job.processes else "command"
        scopes = dict.fromkeys(followed if lane.package is None else "node" for lane in plan.stored_lanes)
        return Run(
            program=self._program,
            counted=" and ".join(scopes) or followed,
            user_mode_only=is_narrowed or any(count.is_narrowed for count in plan.sampled),
            delayed=job.delay_s != 0 and bool(self._program),
            job=batch_job_id(os.environ),
        )

    def _with_ending(self, run: Run, supervisor: Supervisor, is_out_of_time: bool) -> Run:
        command = self._command
        if not command or self._job.processes or not command.has_ended():
            return replace(run, ending="stopped", cut=is_out_of_time)
        assert command.code is not None
        if self._witness:
            self._witness.compare(*command.cpu_seconds)
        # When one rank fails, the launcher ends the others.
        if (
            self._collector
            and (failed := self._collector.failed_rank())
            and (supervisor.interrupted or not command.code)
        ):
            return replace(run.exited(failed[1]), culprit=f"rank {failed[0]}")
        if supervisor.interrupted:
            return replace(run, ending="interrupted", status=command.status)
        return replace(run.exited(command.code), cut=is_out_of_time)

    def _about_others(self, plan: Plan, target: Target) -> Iterator[str]:
        """The processes of the job that are not followed."""
        if target.barred:
            pids = listing(list(map(str, target.barred)), 8)
            yield f"These child processes are left out, as they are another user's or set-user-id: {pids}."
        if not self._launch:
            return
        rank = f"rank {self._launch.rank}" if self._launch.rank else "one rank"
        rest = f"The node's other ranks are left out (it has {self._launch.local_ranks or 'several'} in all)."
        followed = [series.name for series in plan.series if series.package is None]
        counted = 1 + len(target.other_ranks)
        if followed and not (self._collector and self._collector.has_gathered_all):
            cause = "With --command-only" if self._job.command_only else "Without the right to count on all CPUs"
            yield f"{cause}, {listing(followed)} counted in {rank if counted == 1 else f'{counted} ranks'} only. {rest}"

    def _plan(self) -> Plan:
        from uncore_plugin.plan.planner import make_plan

        request, sampling = replace(self._job.request, follow=self._followed_scopes()), self._job.sampling
        if not (sampling and sampling.stacks):
            return make_plan(request)
        from uncore_plugin.record.stacks.choice import plan_with_samples

        return plan_with_samples(request, sampling)

    def start(self) -> Supervisor:
        from uncore_plugin.record.counters.tasks import with_permitted_events
        from uncore_plugin.record.job.confinement import Confinement
        from uncore_plugin.record.job.supervision import Supervisor, block_signals

        job = self._job
        try:
            plan = self._plan()
            target = self._target(plan)
            plan = replace(plan, notes=(*plan.notes, *self._about_others(plan, target)))
            asked, plan = plan, with_permitted_events(plan)
            births = {pid: birth_of(pid) for pid in job.processes}
            signals = block_signals()
            recording = self._measurement.prepare(plan, target)
            recording.warn_of(Confinement(plan, os.environ, self._collector.cpus if self._collector else None).warnings)
            if self._witness:
                recording.warn_of(self._witness.warnings)
            recording.run = self._description(plan, is_narrowed=plan.notes != asked.notes)
            recording.start(paused=job.delay_s != 0)
        except BaseException as error:
            self._call_off(2 if isinstance(error, UsageError) else 1)
            raise
        if self._collector:
            self._collector.announce(on_rank=recording.add_rank)
        if plan.machine.simulated and plan.machine.chip:
            job.tell(f"simulating {plan.machine.chip.name}: the uncore counts are invented.")
        for note in plan.notes if job.tells_notes else ():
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

    def _stop(self, recording: Recording) -> Status:
        try:
            return recording.stop()
        except TraceNotBuilt as failure:
            self._measurement.salvage(recording, failure)
            raise
        finally:
            if self._witness:
                self._witness.close()

    def finish(self, supervisor: Supervisor) -> int:
        job = self._job
        recording = supervisor.recording
        others = self._collector.all_have_ended if self._collector else lambda: True
        try:
            try:
                if job.delay_s and supervisor.wait(job.delay_s, others):
                    recording.resume()
                is_out_of_time = supervisor.wait(job.duration_s, others)
                recording.run = recording.run and self._with_ending(recording.run, supervisor, is_out_of_time)
            finally:
                status = self._stop(recording)
            self._measurement.conclude(recording, status)
        except UncoreError as error:
            if not self._command:
                raise
            job.tell(str(error))  # the exit status stays the command's
        if not self._command:
            return 0
        supervisor.wait(None, others)
        return self._command.status or 0
