"""What `record`, `profile` and `stat` share to collect a command's markers."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from uncore_plugin._errors import UsageError

if TYPE_CHECKING:
    from uncore_plugin.plan.model import Plan
    from uncore_plugin.record.job.job import Job
    from uncore_plugin.record.producers.producer import Producer
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.record.stacks.objects import Objects
    from uncore_plugin.record.storage import Output
    from uncore_plugin.trace.format.chunks import Sink


def add_marker_argument(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument("-m", "--markers", action="store_true", help=help_text)


def can_take_markers(job: Job) -> bool:
    return bool(job.words) and not job.processes


class Marking:
    """`job` is the one to run: its command knows the way to the recorder."""

    def __init__(self, job: Job, purpose: str, *, asked: bool) -> None:
        """Unless markers were `asked` for, it is no fault if there are none, or if they cannot be had.

        Nor is a library then preloaded into a command that shows no need for it.
        """
        from uncore_plugin.record.job.election import meeting_name
        from uncore_plugin.record.launchers import find_launch
        from uncore_plugin.record.producers.markers.detection import needs_preload
        from uncore_plugin.record.producers.markers.environment import marker_environment

        objects_from = job.sampling.objects_from if job.sampling else None
        if job.processes:
            raise UsageError("-m cannot follow a running process, as markers look for the recorder at its start.")
        if not job.words:
            raise UsageError("-m needs a command, after --.")
        launch = find_launch(os.environ)
        self._address = (
            meeting_name(launch, repr(("markers", purpose, job.request)))
            if launch
            else f"uncore-trace-{os.urandom(16).hex()}"
        )
        self._asked = asked
        self._preloads = asked or bool(objects_from) or needs_preload(job.words, job.caller)
        variables, self._notes = marker_environment(
            self._address, job.words[0], job.caller, os.environ, preload=self._preloads, objects_from=objects_from
        )
        self.job = replace(job, variables={**job.variables, **variables})

    def recording(
        self,
        plan: Plan,
        producers: Sequence[Producer],
        output: Output,
        sinks: Sequence[Sink] = (),
        objects: Objects | None = None,
    ) -> Recording:
        """Of `producers` and the markers."""
        from uncore_plugin.record.producers.markers.producer import MarkerProducer
        from uncore_plugin.record.recording import Recording

        users = {os.geteuid(), *([self.job.caller.user] if self.job.caller else [])}
        markers = MarkerProducer(self._address, users, asked=self._asked)
        if objects:
            markers.hand_objects_to(objects)
        recording = Recording(plan, [*producers, markers], output, sinks=sinks)
        markers.set_paused = lambda paused: recording.pause() if paused else recording.resume()
        recording.warn_of(lambda: self._notes)
        return recording

    def about_libraries(self, paths: Iterable[str]) -> Iterator[str]:
        """A warning if the command, which has mapped these files, should have had the library after all."""
        from uncore_plugin.record.producers.markers.detection import about_missed

        return about_missed(() if self._preloads else paths)
