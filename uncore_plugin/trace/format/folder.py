"""The folder that `-o` names."""

from __future__ import annotations

import os
import time
from pathlib import Path

from uncore_plugin._errors import UncoreError, UsageError, reason
from uncore_plugin.trace.format.journal import JOURNAL, RESERVE, is_unfinished, try_lock

ANCHOR = "traces.otf2"
ARCHIVE_PARTS = (ANCHOR, "traces.def", "traces", "addresses.json")
DAMAGED_JOURNAL = "journal.damaged"
_OUR_FILES = (*ARCHIVE_PARTS, DAMAGED_JOURNAL, RESERVE, JOURNAL)


def expand_output(template: str | os.PathLike[str]) -> Path:
    text = os.fspath(template)
    if not text:
        raise UsageError("the name of the output folder is empty.")
    return Path(text.replace("{HOSTNAME}", os.uname().nodename).replace("{DATE}", time.strftime("%Y-%m-%dT%H-%M-%S")))


def claim_folder(folder: Path, force: bool) -> None:
    """Makes the folder ready for a trace. `force` removes an earlier trace from it, and nothing else."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if is_unfinished(folder):
            with open(folder / JOURNAL, "rb+") as journal:
                if not try_lock(journal.fileno()):
                    raise UncoreError(f"another recording is writing to {folder}. Choose another folder.")
        if not force and any(os.path.lexists(folder / name) for name in _OUR_FILES):
            content = "an unfinished recording" if is_unfinished(folder) else "a trace"
            raise UncoreError(f"{folder} already holds {content}. Choose another folder, or replace it with --force.")
        remove_parts(folder, _OUR_FILES)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else reason(error)
        raise UncoreError(f"cannot write to {error.filename or folder}: {cause}.") from error


def remove_parts(folder: Path, names: tuple[str, ...]) -> None:
    """Of the folder `traces`, only OTF2's own files go. If it holds others, that is an error and none go."""
    events = folder / "traces"
    files = list(events.iterdir()) if events.is_dir() and not events.is_symlink() else []
    if any(file.suffix not in (".evt", ".def", ".snap") for file in files):
        raise UncoreError(f"{events} holds files that belong to no trace. Choose another folder.")
    for path in (folder / name for name in names):
        if path == events and path.is_dir() and not path.is_symlink():
            for file in files:
                file.unlink()
            path.rmdir()
        else:
            path.unlink(missing_ok=True)
