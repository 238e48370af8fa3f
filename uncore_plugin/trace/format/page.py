"""The page that `profile` and `demo` put into a trace's folder."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

PAGE = "report.html"
SIGNATURE = b"<!doctype html>\n<!-- uncore-trace report -->\n"
"""How each of our reports begins, which tells it from a user's file."""


def remove_page(folder: Path) -> None:
    """It goes with the trace that it shows. A file of that name that is not ours stays."""
    page = folder / PAGE
    with suppress(OSError):
        if page.is_file():
            with page.open("rb") as file:
                if file.read(len(SIGNATURE)) == SIGNATURE:
                    page.unlink()
