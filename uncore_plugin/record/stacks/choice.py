"""The plan of a recording with call stacks: what is sampled by count, and what is left without an uncore."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from uncore_plugin._errors import UncoreError, UsageError
from uncore_plugin._words import listing
from uncore_plugin.events.model import Event, Scope, Selection, SeriesRequest
from uncore_plugin.events.select import select, split_events
from uncore_plugin.events.spellings.core import SOFTWARE
from uncore_plugin.events.target import MissingError, Target
from uncore_plugin.events.thread_events import ThreadEvents, thread_events
from uncore_plugin.machine.access import perf_obstacle
from uncore_plugin.machine.limits import MEMORY_SERIES, THREAD_SERIES
from uncore_plugin.machine.machine import Machine, discover
from uncore_plugin.machine.powercap import POWERCAP
from uncore_plugin.plan.model import PerfCounter, PerfGroup, Plan, SampledCount
from uncore_plugin.plan.planner import plan_selection, resolve_request
from uncore_plugin.plan.request import Request
from uncore_plugin.record.counters import perf
from uncore_plugin.record.counters.tasks import about_user_mode, as_permitted, is_clock, is_every_fault
from uncore_plugin.record.stacks.accesses import access_counts
from uncore_plugin.record.stacks.events import Generator, perf_type_of
from uncore_plugin.record.stacks.generators import try_out
from uncore_plugin.record.stacks.settings import ANY_EVENT, BY_TIME_ONLY, SamplerSettings

_MOST_COUNTS = 8
"""Each count takes about as many samples as time does."""


def plan_with_samples(request: Request, settings: SamplerSettings, *, in_session: bool = False) -> Plan:
    """`in_session`, the selected series keep their counters, which regions and `read` need."""
    machine, selection, no_uncore = _selection(request)
    names = list(dict.fromkeys(split_events(settings.sample_on)))
    if BY_TIME_ONLY in (lowered := [name.lower() for name in names]) and len(names) > 1:
        raise UsageError(f"{BY_TIME_ONLY} turns sampling by count off, so it goes with no other event to sample on.")
    if settings.sample_on and not names:
        raise UsageError("the list of events to sample on is empty.")
    chooser = _Chooser(machine, request, selection, no_uncore, in_session, settings.addresses)
    counts = [] if lowered == [BY_TIME_ONLY] else chooser.named(names) if names else chooser.by_default()
    no_accesses = ""
    if settings.objects_from:
        if lowered == [BY_TIME_ONLY]:
            raise UsageError(f"--objects needs samples with addresses, which --sample-on {BY_TIME_ONLY} turns off.")
        counts += chooser.faults_for_objects(counts)
        try:
            counts += chooser.accesses()
        except MissingError as error:
            no_accesses = str(error)
    if settings.period and all(count.is_for_objects for count in counts):
        cause = chooser.no_thread_events and f" The cores cannot count their memory reads: {chooser.no_thread_events}."
        raise UsageError(f"a sample period has no effect, as nothing is sampled by count.{cause}")
    own = {count.series.name for count in counts if count.is_series}
    polled = replace(selection, series=tuple(each for each in selection.series if each.name not in own))
    plan = plan_selection(request, machine, polled)
    notes = [
        *plan.notes,
        *about_user_mode([count.series.name for count in counts if count.is_narrowed and not count.is_for_objects]),
    ]
    if no_uncore and not any(count.is_thread_memory for count in counts):
        cause = chooser.no_thread_events or "they are not sampled"
        notes.append(
            f"No memory traffic is measured: {no_uncore}. Nor do the cores count theirs: {cause}. "
            "`uncore-trace doctor` tells more, and -e page-faults works anywhere."
        )
    return replace(plan, sampled=tuple(counts), notes=tuple(notes), no_accesses=no_accesses)


def why_no_memory(machine: Machine, event_dir: Path | None = None) -> str:
    """Why this user cannot count the memory controllers, or nothing."""
    try:
        select(machine, (), ("memory",), event_dir=event_dir)
    except MissingError as error:
        return str(error).splitlines()[0].removeprefix("cannot measure memory: ").rstrip(".")
    is_barred = perf_obstacle(machine.root, system_wide=True) is not None
    return "the uncore needs kernel.perf_event_paranoid=0 or CAP_PERFMON" * is_barred


def _selection(request: Request) -> tuple[Machine, Selection, str]:
    """The default is what this user can count. Also say why that lacks the memory, if it does."""
    if request.events or request.metrics or request.direct:
        return *resolve_request(request), ""
    machine = discover()
    no_uncore = why_no_memory(machine, request.event_dir)
    is_barred = perf_obstacle(machine.root, system_wide=True) is not None
    try:
        machine, selection = resolve_request(request, machine)
    except MissingError:
        return machine, Selection(()), no_uncore
    series = tuple(each for each in selection.series if not is_barred or each.events[0].pmu == POWERCAP)
    derived = tuple(each for each in selection.derived if {one.name for one in series} >= set(each.inputs.values()))
    return machine, Selection(series, derived, () if no_uncore else selection.notes), no_uncore


def permitted(series: SeriesRequest, machine: Machine) -> SeriesRequest:
    """The series in the modes that this user may count. Raises UncoreError if it cannot be sampled."""
    events = tuple(as_permitted(event, machine) for event in series.events)
    for event in events:
        try_out(Generator(event, perf_type_of(event, machine), 1_000_003), machine, "for samples by count")
    return replace(series, events=events)


def usable_thread_events(machine: Machine) -> ThreadEvents:
    """The best that open, in the modes that this user may count. Raises MissingError with the cause."""
    cause = "the kernel knows none of their events"
    for candidate in thread_events(Target(machine)):
        series: list[SeriesRequest] = []
        for each in candidate.series:
            try:
                series.append(permitted(each, machine))
            except UncoreError as error:
                cause = str(error).splitlines()[0].rstrip(".")
                if not series:
                    break
        if series:
            return candidate._replace(series=tuple(series))
    raise MissingError(cause)


def fit_together(series: Sequence[SeriesRequest], machine: Machine) -> bool:
    """Whether a core has counters and offcore registers for all at once. The kernel refuses a larger group."""
    counters = tuple(PerfCounter(each, perf_type_of(each, machine), ()) for one in series for each in one.events)
    with ExitStack() as cleanup:
        return len(perf.open_members(PerfGroup("cpu", None, counters), cleanup, machine.root)) == 1


def what_they_leave_out(events: ThreadEvents) -> str:
    kernel = "the kernel's own traffic, " * events.series[0].events[0].exclude_kernel
    return f"other programs, DMA, {kernel}{events.leaves_out}"


class _Chooser:
    def __init__(
        self,
        machine: Machine,
        request: Request,
        selection: Selection,
        no_uncore: str,
        in_session: bool,
        addresses: str | None,
    ) -> None:
        self._machine, self._request, self._selection = machine, request, selection
        self._no_uncore, self._in_session = no_uncore, in_session
        self.no_thread_events = ""
        is_named = addresses is not None and addresses.strip().lower() != ANY_EVENT
        found = select(machine, (addresses,), (), event_dir=request.event_dir).series if addresses and is_named else ()
        self._sampled = [event for series in found for event in series.events]

    def by_default(self) -> list[SampledCount]:
        selected: list[SampledCount] = []
        for series in self._selection.series:
            if not _obstacle(series) and len(selected) < _MOST_COUNTS:
                try:
                    selected.append(self._count(series))
                except UncoreError:  # it is counted, and if that fails too, its counter says why
                    continue
        has_memory = any(series.name in MEMORY_SERIES for series in self._selection.series)
        wanted = (has_memory or self._no_uncore) and not self._machine.simulated
        return [*self._default_memory(selected), *selected] if wanted else selected

    def _default_memory(self, selected: Sequence[SampledCount]) -> list[SampledCount]:
        """The reads, and one more series if that takes no counter from any other."""
        try:
            events = usable_thread_events(self._machine)
        except MissingError as error:
            self.no_thread_events = str(error)
            return []
        others = [count.series for count in selected if count.series.events[0].scope is Scope.CORE]
        chosen = events.series[:2]
        return self._memory(events, chosen if fit_together([*chosen, *others], self._machine) else chosen[:1])

    def _memory(self, events: ThreadEvents, chosen: Sequence[SeriesRequest]) -> list[SampledCount]:
        caveat = self._no_uncore and (
            f"{listing([each.name for each in chosen])}: the cores' own counts, since {self._no_uncore}; "
            f"they leave out {what_they_leave_out(events)}."
        )
        return [SampledCount(each, True, is_thread_memory=True, caveat=caveat) for each in chosen]

    def faults_for_objects(self, counts: Sequence[SampledCount]) -> list[SampledCount]:
        """Page faults show who touches an object first."""
        if any(is_every_fault(count.series.events[0]) for count in counts):
            return []
        return [self._count(series)._replace(is_for_objects=True) for series in self._series(["page-faults"])]

    def accesses(self) -> list[SampledCount]:
        """Raises MissingError with the cause."""
        if self._machine.simulated:
            raise MissingError("the machine is simulated")
        return access_counts(self._machine)

    def named(self, names: Sequence[str]) -> list[SampledCount]:
        if len(names) > _MOST_COUNTS:
            raise UsageError(f"cannot sample on {len(names)} events. The limit is {_MOST_COUNTS}.")
        memory = [name.lower() for name in names if name.lower() in THREAD_SERIES]
        others = [self._count(series) for series in self._series([n for n in names if n.lower() not in memory])]
        return [*self._named_memory(memory), *others] if memory else others

    def _named_memory(self, names: Sequence[str]) -> list[SampledCount]:
        """The reads are always among them, as only they show whether the events work."""
        try:
            events = usable_thread_events(self._machine)
        except MissingError as error:
            raise UncoreError(f"cannot sample on {listing(names)}: {error}.") from None
        offered = [each.name for each in events.series]
        if missing := [name for name in names if name not in offered]:
            raise UncoreError(f"cannot sample on {listing(missing)}: this CPU has only {listing(offered)}.")
        return self._memory(events, [each for each in events.series if each.name in (offered[0], *names)])

    def _series(self, names: Sequence[str]) -> Iterator[SeriesRequest]:
        """A name is a selected series, or else an event."""
        selected = {series.name.lower(): series for series in self._selection.series}
        for name in names:
            series = selected.get(name.lower())
            series = series or select(self._machine, (name,), (), event_dir=self._request.event_dir).series[0]
            if obstacle := _obstacle(series):
                raise UsageError(f"cannot sample on {name}: {obstacle}.")
            yield series

    def _count(self, series: SeriesRequest) -> SampledCount:
        """What is sampled is not also polled, which would interrupt each CPU at each tick. A core event then follows
        the command, as a second counter on all CPUs would halve the time that each has."""
        scope, narrowed = series.events[0].scope, permitted(series, self._machine)
        if twin := next((one for one in self._sampled for other in narrowed.events if _coincide(one, other)), None):
            raise UsageError(f"cannot sample on both {twin.name} and {series.name}: Linux mixes their samples up.")
        self._sampled += narrowed.events
        is_selected, follows = series in self._selection.series, scope.value in self._request.follow
        is_series = not (is_selected and (self._in_session or (self._request.per_box and not follows)))
        on_all_cpus = is_series and is_selected and scope is Scope.CPU and not follows
        return SampledCount(narrowed, is_series, on_all_cpus, is_narrowed=is_series and narrowed != series)


def _coincide(one: Event, other: Event) -> bool:
    """Whether they are the same software event, in modes that overlap. periods.py says why that matters."""
    is_same = one.perf_type == other.perf_type == SOFTWARE and one.config == other.config
    return is_same and not ((one.exclude_user and other.exclude_kernel) or (one.exclude_kernel and other.exclude_user))


def _obstacle(series: SeriesRequest) -> str:
    """Why a series cannot be sampled, or nothing."""
    if any(event.scope is Scope.PACKAGE for event in series.events):
        return "only a core or software event knows which thread caused it"
    if any(map(is_clock, series.events)):
        return "it is time, which is always sampled. -F sets that rate"
    if series.mean or any(event.cpu is not None for event in series.events):
        return "it does not follow a thread"
    return ""
