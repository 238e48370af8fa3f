"""Building a trace from a journal."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin.trace.format.chunks import ChunkKind, Status
from uncore_plugin.trace.format.draft import (
    ANCHOR,
    discard_draft,
    discard_drafts,
    finish_installing,
    install,
    new_draft,
    remove_archive,
)
from uncore_plugin.trace.format.folder import DAMAGED_JOURNAL, is_unfinished, remove_journals
from uncore_plugin.trace.format.journal import (
    EmptyJournal,
    journals,
    parse_journal,
    release_reserve,
    remove_journal,
    try_lock,
)
from uncore_plugin.trace.write.writer import TraceWriter


def build_trace(journal: BinaryIO, folder: Path, properties: Mapping[str, str]) -> tuple[int, int]:
    """Returns the number of samples, and the bytes at the journal's end that were of no use."""
    journal.seek(0)
    header, chunks = parse_journal(journal)
    draft, samples, status = new_draft(folder), 0, Status()
    try:
        writer = TraceWriter(draft, header)
        for chunk in chunks:
            writer.write(chunk)
            if chunk.kind == ChunkKind.ROWS:
                samples += len(chunk.payload) // (8 * header.lanes[chunk.stream].row_words)
            status = Status.from_chunk(chunk) if chunk.kind == ChunkKind.STATUS else status
        if unread := os.fstat(journal.fileno()).st_size - journal.tell():
            warning = f"the last {unread} bytes of the journal were cut off or damaged, and are left out."
            writer.write(replace(status, warnings=(*status.warnings, warning)).to_chunk())
        writer.close(properties)
        install(draft)
    finally:
        discard_draft(draft)
    return samples, unread


def recover(folder: Path) -> tuple[int, int] | None:
    """Returns what `build_trace` does, or None if the trace is whole without. It can be interrupted and run again."""
    if not is_unfinished(folder) and not (folder / ANCHOR).exists():
        cause = "it holds neither a journal nor a trace" if folder.is_dir() else "there is no such folder"
        raise UncoreError(f"cannot recover {folder}: {cause}.")
    try:
        for number, path in reversed(journals(folder).items()):
            with open(path, "rb+") as journal:
                if not try_lock(journal.fileno()):
                    raise UncoreError(f"cannot recover {folder}: its recording, or another recovery, is still running.")
                discard_drafts(folder)
                finish_installing(folder)
                if not (folder / ANCHOR).exists():
                    remove_archive(folder)  # the beginning of one, which only takes room
                if not number or _has_samples(journal):
                    return _recover_from(journal, path)
                remove_journal(path)  # what it was to replace stays
        finish_installing(folder)
    except OSError as error:
        raise UncoreError(f"cannot recover {folder}: {error.filename or 'writing'}: {reason(error)}.") from error
    return None


def _has_samples(journal: BinaryIO) -> bool:
    with suppress(EmptyJournal):
        _, chunks = parse_journal(journal)
        definitions = (
            ChunkKind.THREAD_DEFINITIONS,
            ChunkKind.STACK_DEFINITIONS,
            ChunkKind.MARKER_DEFINITIONS,
            ChunkKind.OBJECT_DEFINITIONS,
        )
        return any(chunk.kind not in (ChunkKind.STATUS, *definitions) for chunk in chunks)
    return False


def _recover_from(journal: BinaryIO, path: Path) -> tuple[int, int]:
    release_reserve(path)
    samples, unread = build_trace(journal, path.parent, {"RECOVERED": "true"})
    remove_journals(path.parent, but=path)
    if unread:  # whole chunks may lie behind a damaged one
        path.rename(path.with_name(DAMAGED_JOURNAL))
    else:
        path.unlink()
    return samples, unread
