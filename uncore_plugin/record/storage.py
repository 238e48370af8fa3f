"""A recording's output folder: the journal and the OTF2 archive, and what happens when the disk fills up."""

from __future__ import annotations

import shlex
from array import array
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from uncore_plugin._errors import TraceNotBuilt, UncoreError, reason
from uncore_plugin.record.caller import Caller
from uncore_plugin.record.recovery import build_trace
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Header
from uncore_plugin.trace.format.clocks import read_clocks
from uncore_plugin.trace.format.draft import discard_draft, install, new_draft
from uncore_plugin.trace.format.folder import claim_folder, is_occupied, remove_journals, spare_folder
from uncore_plugin.trace.format.journal import Journal
from uncore_plugin.trace.otf2.archive import WriteFailure
from uncore_plugin.trace.write.writer import TraceWriter

_LOSSES: dict[int, str] = {
    ChunkKind.THREAD_EVENTS: "region entries and exits were lost while the disk was full.",
    ChunkKind.MARKER_EVENTS: "markers were lost while the disk was full.",
    ChunkKind.STACK_SAMPLES: "call-stack samples were lost while the disk was full.",
    ChunkKind.DATA_SAMPLES: "call-stack samples were lost while the disk was full.",
}
"""The chunks that are too many to wait in memory."""


@dataclass(frozen=True)
class Output:
    folder: Path
    """Absolute, as the program may change its working folder."""
    force: bool = False
    owner: Caller | None = None
    properties: Mapping[str, str] = field(default_factory=dict)
    """Of the archive, beside those that the plan gives."""


class Storage:
    """When space runs out the archive goes, to leave it all to the journal, and is built from that at the end."""

    def __init__(self, output: Output, header: Header) -> None:
        self.folder = folder = output.folder
        """After `close`, where the trace is. That is another if this one was renamed or removed."""
        self._header = header
        self._created = not folder.exists()
        self._waiting: dict[tuple[int, int], Chunk] = {}
        """What the journal had no room for and must not lose: definitions, the status, each lane's last row."""
        self._arrivals = count()
        self.dropped_samples = 0
        self.warnings: list[str] = []
        claim_folder(folder, output.force)
        self._replacing = is_occupied(folder)
        self._draft: Path | None = None
        self._writer: TraceWriter | None = None
        try:
            self._journal = Journal(folder, header, self._replacing)
        except OSError as error:
            raise UncoreError(f"cannot write to {folder}: {reason(error)}.{self._about_earlier}") from error
        try:
            self._draft = new_draft(folder)
            self._writer = TraceWriter(self._draft, header)
        except (WriteFailure, OSError):
            self._drop_archive()
        except UncoreError:
            self.discard()
            raise

    @property
    def _about_earlier(self) -> str:
        return " What the folder held is kept: replacing it takes room for both." if self._replacing else ""

    def write(self, chunk: Chunk) -> None:
        if not self._catch_up() or not self._append(chunk):
            self._keep(chunk)
        elif self._writer:
            try:
                self._writer.write(chunk)
            except Exception:  # the journal goes on, and a failure that lasts is raised at the end
                self._drop_archive()

    def _append(self, chunk: Chunk) -> bool:
        try:
            self._journal.write(chunk)
        except OSError as error:
            if self._writer:
                self._drop_archive()
                return self._append(chunk)
            warning = f"could not write to {self.folder} for a time: {reason(error)}."
            self.warnings += [] if warning in self.warnings else [warning]
            return False
        return True

    def _catch_up(self) -> bool:
        for key, chunk in list(self._waiting.items()):
            if not self._append(chunk):
                return False
            del self._waiting[key]
        return True

    def _keep(self, chunk: Chunk) -> None:
        key = chunk.kind, chunk.stream
        if chunk.kind == ChunkKind.ROWS:
            earlier = self._waiting[key].payload if key in self._waiting else b""
            self._waiting[key] = chunk._replace(payload=self._last_row(chunk.stream, earlier + chunk.payload))
        elif chunk.kind == ChunkKind.STATUS:
            self._waiting[key] = chunk
        elif chunk.kind not in _LOSSES:
            self._waiting[-1, next(self._arrivals)] = chunk
        elif _LOSSES[chunk.kind] not in self.warnings:
            self.warnings.append(_LOSSES[chunk.kind])

    def _last_row(self, lane: int, rows: bytes) -> bytes:
        """With the gap bits of all the rows. Not their pause flags: those would mark the whole stretch as paused."""
        layout, words = self._header.lanes[lane], array("Q", rows)
        last = words[-layout.row_words :]
        for column in range(2 + len(layout.members), layout.row_words):
            for bits in set(words[column :: layout.row_words]):
                last[column] |= bits
        last[1] = 0 if len(words) > len(last) else last[1]
        self.dropped_samples += len(words) // layout.row_words - 1
        return last.tobytes()

    def _drop_archive(self) -> None:
        self._writer = None
        if self._draft:
            discard_draft(self._draft)

    def make_room_for_the_end(self) -> None:
        with suppress(OSError):
            self._journal.release_reserve()

    def close(self) -> None:
        self._catch_up()
        properties = {"CLOCKS_AT_END": read_clocks()}
        with closing(self._journal):
            journal = self._journal.find()
            if journal and journal.parent != self.folder:
                self._follow(journal.parent)
            try:
                if journal:
                    self._finish(properties)
                    return
            except (UncoreError, OSError) as error:
                if kept := self._journal.find():
                    failure = TraceNotBuilt(
                        f"{self._explain(error)}{self._about_earlier}\nThe samples are safe in {journal}. "
                        f"Make room, then run: uncore-trace recover {shlex.quote(str(self.folder))}"
                    )
                    failure.journal = kept
                    raise failure from error
            self._rescue(properties)

    def _follow(self, folder: Path) -> None:
        self.warnings.append(f"{self.folder} was renamed during the recording. The trace is in {folder}.")
        self.folder, self._draft = folder, self._draft and folder / self._draft.name
        self._drop_archive()

    def _explain(self, error: UncoreError | OSError) -> str:
        return f"cannot write to {self.folder}: {reason(error)}." if isinstance(error, OSError) else str(error)

    def _finish(self, properties: dict[str, str]) -> None:
        if self._replacing and (self.dropped_samples or set(_LOSSES.values()) & set(self.warnings)):
            raise UncoreError(f"a part of the recording did not fit into {self.folder}, so it replaces nothing yet.")
        try:
            if self._writer and self._draft:
                self._writer.close(properties)
                install(self._draft)
        except (WriteFailure, OSError):
            self._drop_archive()
        if not self._writer:
            with self._journal.reader() as journal:
                build_trace(journal, self.folder, properties)
        remove_journals(self.folder)

    def _rescue(self, properties: dict[str, str]) -> None:
        """The journal has lost its name, but is still open. What has taken its place is left alone."""
        self._drop_archive()
        asked_for = self.folder
        loss = f"{asked_for}, or the journal in it, was removed during the recording."
        for folder in (asked_for, spare_folder(asked_for.name, asked_for.parent), spare_folder(asked_for.name)):
            self.folder = folder
            try:
                claim_folder(self.folder, force=False)
                with self._journal.reader() as journal:
                    build_trace(journal, self.folder, properties)
            except (UncoreError, OSError) as error:
                failure = self._explain(error)
            else:
                self.warnings.append(f"{loss} All samples were saved, and the trace is in {self.folder}.")
                return
        raise UncoreError(f"{loss} Its samples are lost, as they could not be saved elsewhere: {failure}")

    def discard(self) -> None:
        """For a recording that never began."""
        with suppress(OSError, WriteFailure):
            if self._writer:
                self._writer.close()
        self._drop_archive()
        with suppress(OSError):
            self._journal.remove()
            if self._created:
                self.folder.rmdir()
