"""An archive is written beside what its folder holds, and takes that one's place only when it is complete."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from uncore_plugin._errors import UncoreError
from uncore_plugin.trace.format.page import remove_page

ANCHOR = "traces.otf2"
_EVENTS = "traces"
ARCHIVE_PARTS = (ANCHOR, "traces.def", "traces.marker", "addresses.json", "branches.json", _EVENTS)
"""The anchor file is the first to go and the last to arrive, so a trace that has one is whole."""
FINISHED_DRAFT = ".uncore-trace-finished"
_DRAFT = ".uncore-trace-draft-"


def new_draft(folder: Path) -> Path:
    """OTF2 opens files by path at any time. Under a name of its own, it cannot reach those of a later writer."""
    draft = folder / f"{_DRAFT}{os.urandom(6).hex()}"
    draft.mkdir()
    return draft


def discard_draft(draft: Path) -> None:
    with suppress(OSError):
        for file in (draft / _EVENTS).iterdir():
            with suppress(OSError):
                os.truncate(file, 0)  # a writer that failed keeps them open
    shutil.rmtree(draft, ignore_errors=True)


def discard_drafts(folder: Path) -> None:
    """Those of writers that were killed."""
    for draft in folder.glob(f"{_DRAFT}*"):
        shutil.rmtree(draft, ignore_errors=True)


def install(draft: Path) -> None:
    """Puts a complete archive in its folder's place. If that is interrupted, `finish_installing` does the rest."""
    folder = draft.parent
    finish_installing(folder)
    if (folder / ANCHOR).exists():
        _sync(draft)
    draft.rename(folder / FINISHED_DRAFT)
    finish_installing(folder)


def finish_installing(folder: Path) -> None:
    draft = folder / FINISHED_DRAFT
    if draft.is_dir():
        if (draft / _EVENTS).exists():  # nothing has moved yet
            remove_archive(folder)
        for name in reversed(ARCHIVE_PARTS):
            if (draft / name).exists():
                (draft / name).rename(folder / name)
        shutil.rmtree(draft, ignore_errors=True)


def _sync(draft: Path) -> None:
    """A network file system may report a full disk no sooner."""
    for path in filter(Path.is_file, draft.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())


def event_files(folder: Path) -> list[Path]:
    """What the folder `traces` holds. Anything but OTF2's own files is an error."""
    events = folder / _EVENTS
    files = list(events.iterdir()) if events.is_dir() and not events.is_symlink() else []
    if any(file.suffix not in (".evt", ".def", ".snap") for file in files):
        raise UncoreError(f"{events} holds files that belong to no trace. Choose another folder.")
    return files


def remove_archive(folder: Path) -> None:
    files = event_files(folder)
    if any(os.path.lexists(folder / name) for name in ARCHIVE_PARTS):
        remove_page(folder)
    for path in (folder / name for name in ARCHIVE_PARTS):
        if path.name == _EVENTS and path.is_dir() and not path.is_symlink():
            for file in files:
                file.unlink()
            path.rmdir()
        else:
            path.unlink(missing_ok=True)
