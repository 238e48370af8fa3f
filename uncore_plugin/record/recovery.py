"""Building a trace from a journal."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin.trace.format.chunks import ChunkKind, Status
from uncore_plugin.trace.format.folder import ANCHOR, ARCHIVE_PARTS, DAMAGED_JOURNAL, remove_parts
from uncore_plugin.trace.format.journal import JOURNAL, RESERVE, is_unfinished, parse_journal, try_lock
from uncore_plugin.trace.write.writer import TraceWriter

_STAGE = ".recovering"


def build_trace(folder: Path, properties: Mapping[str, str]) -> tuple[int, int]:
    """Returns the number of samples, and the bytes at the journal's end that were of no use.

    The anchor file arrives last, so a trace that has one is whole.
    """
    stage, samples, status = folder / _STAGE, 0, Status()
    shutil.rmtree(stage, ignore_errors=True)
    with open(folder / JOURNAL, "rb") as file:
        header, chunks = parse_journal(file)
        remove_parts(folder, ARCHIVE_PARTS)
        stage.mkdir()
        try:
            writer = TraceWriter(stage, header)
            for chunk in chunks:
                writer.write(chunk)
                if chunk.kind == ChunkKind.ROWS:
                    samples += len(chunk.payload) // (8 * header.lanes[chunk.stream].row_words)
                status = Status.from_chunk(chunk) if chunk.kind == ChunkKind.STATUS else status
            if unread := os.fstat(file.fileno()).st_size - file.tell():
                warning = f"the last {unread} bytes of the journal were cut off or damaged, and are left out."
                writer.write(replace(status, warnings=(*status.warnings, warning)).to_chunk())
            writer.close(properties)
            for name in reversed(ARCHIVE_PARTS):
                if (stage / name).exists():
                    (stage / name).rename(folder / name)
        finally:
            for leftover in stage.glob("traces/*"):
                os.truncate(leftover, 0)  # a writer that failed keeps them open
            shutil.rmtree(stage, ignore_errors=True)
    return samples, unread


def recover(folder: Path) -> tuple[int, int] | None:
    """Returns what `build_trace` does, or None if the trace was whole. It can be interrupted and run again."""
    if not is_unfinished(folder):
        if (folder / ANCHOR).exists():
            return None
        cause = "it holds neither a journal nor a trace" if folder.is_dir() else "there is no such folder"
        raise UncoreError(f"cannot recover {folder}: {cause}.")
    try:
        with open(folder / JOURNAL, "rb+") as journal:
            if not try_lock(journal.fileno()):
                raise UncoreError(f"cannot recover {folder}: its recording, or another recovery, is still running.")
            (folder / RESERVE).unlink(missing_ok=True)
            samples, unread = build_trace(folder, {"RECOVERED": "true"})
            if unread:  # whole chunks may lie behind a damaged one
                (folder / JOURNAL).rename(folder / DAMAGED_JOURNAL)
            else:
                (folder / JOURNAL).unlink()
    except OSError as error:
        raise UncoreError(f"cannot recover {folder}: {error.filename}: {reason(error)}.") from error
    return samples, unread
