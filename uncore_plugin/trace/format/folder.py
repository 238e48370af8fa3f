"""The folder that `-o` names."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

from uncore_plugin._errors import UncoreError, UsageError, reason
from uncore_plugin.trace.format.draft import ANCHOR, ARCHIVE_PARTS, FINISHED_DRAFT, discard_drafts, event_files
from uncore_plugin.trace.format.journal import journals, remove_journal, try_lock

DAMAGED_JOURNAL = "journal.damaged"


class WorkingFolderGone(UncoreError):
    """A path lies in a working folder that was deleted."""


def reachable(path: str | os.PathLike[str]) -> Path:
    """The path as it is, unless the working folder was deleted: then one that does not depend on that."""
    with suppress(OSError):
        Path(path).absolute()
        return Path(path)
    with suppress(OSError):
        former = os.readlink("/proc/self/cwd").removesuffix(" (deleted)")
        if not (outside := Path(os.path.normpath(Path(former, path)))).is_relative_to(former):
            return outside
    raise WorkingFolderGone(
        f"cannot use {path}: the working folder was deleted. Change to another, or give an absolute path."
    )


def expand_name(template: str) -> str:
    return template.replace("{HOSTNAME}", os.uname().nodename).replace("{DATE}", time.strftime("%Y-%m-%dT%H-%M-%S"))


def expand_output(template: str | os.PathLike[str]) -> Path:
    text = os.fspath(template)
    if not text:
        raise UsageError("the name of the output folder is empty.")
    return reachable(expand_name(text))


def spare_folder(name: str, parent: Path | None = None) -> Path:
    """A new name, for a trace that cannot go where it should. By default it is among the temporary files."""
    temporary = os.environ.get("TMPDIR", "")
    parent = parent or Path(temporary if os.path.isabs(temporary) else "/tmp")
    return parent / f"{name[:100] or 'uncore-trace'}-saved-{os.urandom(4).hex()}"


def is_occupied(folder: Path) -> bool:
    """Whether it holds a trace or a recording, or a part of one."""
    names = (*ARCHIVE_PARTS, FINISHED_DRAFT, DAMAGED_JOURNAL)
    return bool(journals(folder)) or any(os.path.lexists(folder / name) for name in names)


def is_unfinished(folder: Path) -> bool:
    """Whether it holds a recording that is still running or never ended, or a trace that is not yet in place."""
    return bool(journals(folder)) or (folder / FINISHED_DRAFT).is_dir()


def holds_earlier_trace(folder: Path) -> bool:
    """Whether it holds a whole trace, which an unfinished recording is to replace."""
    found = journals(folder)
    return bool(found) and min(found) > 0 and (folder / ANCHOR).exists()


def check_folder(folder: Path, force: bool) -> None:
    """Raises if a new trace may not take the place of what the folder holds."""
    for path in journals(folder).values():
        with open(path, "rb+") as journal:
            if not try_lock(journal.fileno()):
                raise UncoreError(f"another recording is writing to {folder}. Choose another folder.")
    if not force and is_occupied(folder):
        content = "an unfinished recording" if is_unfinished(folder) else "a trace"
        raise UncoreError(f"{folder} already holds {content}. Choose another folder, or replace it with --force.")
    event_files(folder)


def claim_folder(folder: Path, force: bool) -> None:
    """Makes the folder ready for a trace. An earlier one stays, until its replacement is complete."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        check_folder(folder, force)
        discard_drafts(folder)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else reason(error)
        raise UncoreError(f"cannot write to {error.filename or folder}: {cause}.") from error


def remove_journals(folder: Path, but: Path | None = None) -> None:
    """Once a trace has replaced them. The newest goes last, so that `recover` never falls back on an older one."""
    (folder / DAMAGED_JOURNAL).unlink(missing_ok=True)
    for path in journals(folder).values():
        if path != but:
            remove_journal(path)
