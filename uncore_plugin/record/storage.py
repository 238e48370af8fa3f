"""A recording's output folder: the journal and the OTF2 archive, and what happens when the disk fills up."""

from __future__ import annotations

import os
from array import array
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin.record.caller import Caller
from uncore_plugin.record.recovery import build_trace
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Header
from uncore_plugin.trace.format.clocks import read_clocks
from uncore_plugin.trace.format.folder import ARCHIVE_PARTS, claim_folder, remove_parts
from uncore_plugin.trace.format.journal import JOURNAL, Journal
from uncore_plugin.trace.otf2.archive import WriteFailure
from uncore_plugin.trace.write.writer import TraceWriter


@dataclass(frozen=True)
class Output:
    folder: Path
    """Absolute, as the program may change its working folder."""
    force: bool = False
    owner: Caller | None = None


class Storage:
    """When space runs out the archive goes, to leave it all to the journal, and is built from that at the end."""

    def __init__(self, output: Output, header: Header) -> None:
        self._folder = folder = output.folder
        self._header = header
        self._created = not folder.exists()
        self._waiting: dict[tuple[int, int], Chunk] = {}
        """What the journal had no room for and must not lose: definitions, the status, each lane's last row."""
        self.dropped_samples = 0
        self.warnings: list[str] = []
        claim_folder(folder, output.force)
        try:
            self._journal = Journal(folder, header)
        except OSError as error:
            raise UncoreError(f"cannot write to {folder}: {reason(error)}.") from error
        self._writer: TraceWriter | None = None
        try:
            self._writer = TraceWriter(folder, header)
        except UncoreError:
            self.discard()
            raise

    def write(self, chunk: Chunk) -> None:
        if not self._catch_up() or not self._append(chunk):
            self._keep(chunk)
        elif self._writer:
            try:
                self._writer.write(chunk)
            except WriteFailure:
                self._drop_archive()

    def _append(self, chunk: Chunk) -> bool:
        try:
            self._journal.write(chunk)
        except OSError as error:
            if self._writer:
                self._drop_archive()
                return self._append(chunk)
            warning = f"could not write to {self._folder} for a time: {reason(error)}."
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
        elif chunk.kind != ChunkKind.THREAD_EVENTS:
            self._waiting[-1, len(self._waiting)] = chunk
        elif (warning := "region entries and exits were lost while the disk was full.") not in self.warnings:
            self.warnings.append(warning)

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
        with suppress(OSError):
            for file in (self._folder / "traces").iterdir():
                os.truncate(file, 0)  # OTF2 keeps them open
        with suppress(OSError):
            remove_parts(self._folder, ARCHIVE_PARTS)

    def make_room_for_the_end(self) -> None:
        with suppress(OSError):
            self._journal.release_reserve()

    def close(self) -> None:
        self._catch_up()
        properties = {"CLOCKS_AT_END": read_clocks()}
        try:
            if self._writer:
                self._writer.close(properties)
        except WriteFailure:
            self._drop_archive()
        try:
            if not self._writer:
                build_trace(self._folder, properties)
            self._journal.remove()
        except (UncoreError, OSError) as error:
            self._journal.close()
            raise UncoreError(
                f"{error}\nThe samples are safe in {self._folder / JOURNAL}. "
                f"Make room, then run: uncore-trace recover {self._folder}"
            ) from error

    def discard(self) -> None:
        """For a recording that never began."""
        with suppress(OSError, WriteFailure):
            if self._writer:
                self._writer.close()
        self._drop_archive()
        with suppress(OSError):
            self._journal.remove()
            if self._created:
                self._folder.rmdir()
