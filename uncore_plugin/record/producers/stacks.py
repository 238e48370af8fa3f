"""The producer of all samples: call stacks by time and by count, addresses and branches."""

from __future__ import annotations

import json
import os
import resource
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from uncore_plugin._errors import UncoreError
from uncore_plugin._native.code_map import Nowhere
from uncore_plugin._native.finished_samples import FinishedSamples
from uncore_plugin._words import listing
from uncore_plugin.machine.topology import numa_nodes
from uncore_plugin.plan.model import Plan
from uncore_plugin.record.counters.perf import TooFewDescriptors
from uncore_plugin.record.producers.producer import Producer
from uncore_plugin.record.stacks import troubles
from uncore_plugin.record.stacks.generators import Generators
from uncore_plugin.record.stacks.objects import HOLD_BACK_NS, Objects
from uncore_plugin.record.stacks.python import remove_python_maps
from uncore_plugin.record.stacks.sampler import Sampler
from uncore_plugin.record.stacks.settings import SamplerSettings
from uncore_plugin.record.stacks.subjects import allowed_cpus
from uncore_plugin.record.target import Target
from uncore_plugin.trace.format import objects as object_format
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Status
from uncore_plugin.trace.format.samples import SESSION_PROCESS, VERSION, session_thread

_NOWHERE = {Nowhere.GENERATED: "[anonymous]", Nowhere.UNMAPPED: "[unknown]", Nowhere.KERNEL: "[kernel]"}
_OTHER_DESCRIPTORS_A_RANK, _DESCRIPTORS_FOR_MODULES = 4, 256
"""For the advice on the limit: a rank's process, its markers and its counters, and the files that all have mapped."""


def _json_chunk(kind: ChunkKind, content: object) -> Chunk:
    return Chunk(kind, 0, json.dumps(content, separators=(",", ":")).encode())


class SampleProducer(Producer):
    """Follows the `target`, or else the threads of this process that are added. It must come after the producer of the
    plan's counters, as the sampled series are the last lanes."""

    def __init__(self, plan: Plan, settings: SamplerSettings, target: Target | None = None) -> None:
        """Checks the settings, and keeps nothing open."""
        self._plan, self._settings, self._target = plan, settings, target or Target()
        everywhere = set(plan.machine.topology.places)
        # A lone command may be a launcher, or bind its threads anywhere. Ranks are many, and have their places.
        self._cpus = everywhere if self._target.local_ranks == 1 else allowed_cpus([self._target.command])
        copies = max(
            [len(threads) * len(allowed_cpus(threads)) for threads in self._target.running.values()], default=0
        )
        copies = copies or (len(self._cpus) if target else 1)
        busy_cpus = len(allowed_cpus([0]) if self._target.local_ranks == 1 and not self._target.running else everywhere)
        generators = Generators(plan, settings, copies, busy_cpus)
        self.objects = Objects(settings.objects_from) if settings.objects_from else None
        self.sampler = Sampler(plan, generators, busy_cpus, follows_children=target is not None, objects=self.objects)
        self._has_ended = self._is_over = self._has_told_of_objects = False
        self._left_out: dict[str, UncoreError] = {}
        self._ranks = 0
        self._numa_nodes = numa_nodes(plan.machine.root)
        self._told: dict[str, Any] = {}
        self._told_addresses: dict[str, Any] = {}

    def open(self, cleanup: ExitStack) -> None:
        sampler, target = self.sampler, self._target
        sampler.open(cleanup)
        cleanup.callback(self._finish)
        self._open_files = len(os.listdir("/proc/self/fd")) + sampler.subjects.descriptors_for(0, 0)
        with sampler.lock:
            try:
                if target.command:
                    sampler.subjects.add_command(target.command, target.rank, self._cpus)
            except TooFewDescriptors as error:
                raise UncoreError(f"cannot sample the command: {self._about_descriptors()}") from error
            for pid, threads in target.running.items():
                sampler.subjects.add_running(pid, threads)

    def _about_descriptors(self) -> str:
        """The limit that it names is enough for all ranks."""
        ranks = max(self._target.local_ranks, 1 + self._ranks)
        subjects = self.sampler.subjects
        each = subjects.descriptors_for(1, len(self._cpus)) - subjects.descriptors_for(0, 0)
        needed = self._open_files + ranks * (each + _OTHER_DESCRIPTORS_A_RANK) + _DESCRIPTORS_FOR_MODULES
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        return f"that needs up to {needed} open files, and the hard limit is {limit}. Ask for: ulimit -Hn {needed}"

    def add_rank(self, pid: int, rank: str) -> None:
        self._ranks += 1
        try:
            with self.sampler.lock:
                self.sampler.subjects.add_command(pid, rank, allowed_cpus([pid]))
        except UncoreError as error:
            self._left_out[rank or f"of process {pid}"] = error

    def add_thread(self, thread: int, name: str) -> None:
        with self.sampler.lock:
            self.sampler.subjects.add_thread(thread, (SESSION_PROCESS, session_thread(name)))

    def remove_thread(self, thread: int) -> None:
        self.sampler.remove_thread(thread)

    def start(self, paused: bool) -> None:
        self.sampler.set_paused(paused)

    def pause(self) -> None:
        self.sampler.set_paused(True)

    def resume(self) -> None:
        self.sampler.set_paused(False)

    def leave_to_parent(self) -> None:
        self.sampler.lock = threading.RLock()

    def _finish(self) -> None:
        witness = self._target.witness
        self.sampler.finish(bool(self._left_out or (witness and witness.unseen_s and not witness.saw_nothing)))
        self._has_ended = self._is_over = True

    def drain(self) -> Iterator[Chunk]:
        """Definitions go ahead of the samples that use them."""
        is_last, self._has_ended = self._has_ended, False
        sampler, tables = self.sampler, self.sampler.tables
        with sampler.lock:
            news = {**self._changed_settings(), **sampler.places.take_news(), "nodes": tables.nodes}
            news["lives"] = [(number, sampler.sampled_ns(*span)) for number, *span in sampler.tasks.spans(is_last)]
            news["threads"] = sampler.tasks.take_news()
            samples, rows, addresses = (
                sampler.reader.take_samples(),
                [lane.take_rows() for lane in sampler.lanes],
                self._addresses(),
            )
            branches = [(*key, *tally) for key, tally in tables.branches.items()]
            tables.nodes, tables.branches = [], {}
            settled = 2**64 - 1 if is_last else max(0, sampler.until - HOLD_BACK_NS)
            if self.objects:
                self.objects.settle_forks(settled)
        if self._settings.stacks and any(news.values()):
            yield _json_chunk(ChunkKind.STACK_DEFINITIONS, {key: value for key, value in news.items() if value})
        if self.objects:
            yield from self._with_objects(self.objects, samples, settled)
        else:
            yield from (Chunk(ChunkKind.STACK_SAMPLES, thread, records) for thread, records in samples.by_thread())
        yield from (Chunk(ChunkKind.ROWS, lane, own) for lane, own in enumerate(rows, len(self._plan.lanes)) if own)
        if addresses:
            yield _json_chunk(ChunkKind.ADDRESSES, addresses)
        if branches or (is_last and self._settings.branches):
            yield _json_chunk(ChunkKind.BRANCHES, branches)
        if sampler.failure:
            raise sampler.failure
        if is_last and self._settings.stacks:
            yield _json_chunk(ChunkKind.STACK_DEFINITIONS, sampler.places.names())
        if is_last:
            sampler.places.close()
        if is_last and self._settings.has_asked_python:
            remove_python_maps(sampler.tasks.pids)

    def _with_objects(self, objects: Objects, samples: FinishedSamples, until: int) -> Iterator[Chunk]:
        """Later samples wait in the tracker."""
        allocations, samples = objects.tracker.advance(samples, until)
        if (labels := objects.take_labels()) or not self._has_told_of_objects:
            settings = {
                "format_version": object_format.VERSION,
                "least_bytes": objects.least_bytes,
                "no_accesses": self._plan.no_accesses,
            }
            yield _json_chunk(ChunkKind.OBJECT_DEFINITIONS, {"settings": settings, "labels": labels})
            self._has_told_of_objects = True
        if allocations:
            yield Chunk(ChunkKind.ALLOCATIONS, 0, allocations)
        if pages := objects.take_pages():
            yield _json_chunk(ChunkKind.OBJECT_DEFINITIONS, {"pages": pages})
        yield from (Chunk(ChunkKind.DATA_SAMPLES, *each) for each in samples.by_thread(with_data=True))

    def _changed_settings(self) -> dict[str, Any]:
        sampler, generators = self.sampler, self.sampler.generators
        numbers = [(each, number) for each in generators.counts for number in each.all_numbers]
        clock = generators.all[0]
        state = {
            "settings": {
                "version": VERSION,
                "event": clock.event.name,
                "period_ns": clock.period,
                "stack_bytes": clock.stack_bytes,
                "numa_nodes": self._numa_nodes,
                "most_frames": generators.most_frames,
                "user_only": clock.event.exclude_kernel,
                "lacks_room": troubles.lacks_room_for_stacks(sampler),
                "counts": [(each.sampled.series.name, generators.weight(number)) for each, number in numbers],
            },
            "shares": [round(sampler.totals.scaled_from(each, number), 3) for each, number in numbers],
            "lost": troubles.lost_shares(sampler),
            "guessed": troubles.guessed_shares(sampler),
        }
        changed, self._told = {key: value for key, value in state.items() if value != self._told.get(key)}, state
        return changed

    def _addresses(self) -> dict[str, Any] | None:
        sampler, tables, number = self.sampler, self.sampler.tables, self.sampler.generators.addresses
        if number is None:
            return None
        state = {
            "event": sampler.generators.all[number].event.name,
            "lost": troubles.lost_records(sampler, number),
            "warnings": self.address_warnings(),
        }
        if not tables.instructions and state == self._told_addresses:
            return None
        instructions = [
            (self._module_name(module), offset, address, count)
            for (module, offset, address), count in tables.instructions.items()
        ]
        pages = [(*page, count) for page, count in tables.pages.items()]
        tables.instructions, tables.pages, self._told_addresses = {}, {}, state
        return {**state, "instructions": instructions, "pages": pages}

    def _module_name(self, module: int) -> str:
        if module < 0:
            return _NOWHERE[Nowhere(module)]
        return os.fsencode(self.sampler.places.paths[module]).decode(errors="backslashreplace")

    def address_warnings(self) -> list[str]:
        number = self.sampler.generators.addresses
        return [] if number is None else list(troubles.about_addresses(self.sampler, number))

    @property
    def mapped_files(self) -> list[str]:
        return list(self.sampler.places.paths)

    @property
    def drain_period_s(self) -> float:
        return 0.4

    def amend(self, status: Status) -> Status:
        sampler, witness = self.sampler, self._target.witness
        is_blind = bool(witness and witness.saw_nothing)
        warnings = list(self._about_ranks())
        if self._settings.stacks and not is_blind:
            warnings += troubles.about_stacks(sampler, self._is_over and not (witness and witness.unseen_s))
            warnings += troubles.about_counts(sampler, self._is_over)
        if self.objects and sampler.pages:
            warnings += [*self.objects.warnings(), *sampler.pages.warnings()]
        coverage = (*status.coverage, *(lane.coverage(is_blind) for lane in sampler.lanes))
        return replace(status, coverage=coverage, warnings=(*status.warnings, *warnings))

    def _about_ranks(self) -> Iterator[str]:
        left_out = dict(self._left_out)
        if short := [rank for rank, error in left_out.items() if isinstance(error, TooFewDescriptors)]:
            yield f"The samples of rank {listing(short, 8)} are left out: {self._about_descriptors()}"
        if others := [rank for rank in left_out if rank not in short]:
            yield f"The samples of rank {listing(others, 8)} are left out: {left_out[others[0]]}"
