"""Reading the kernel's small text files."""

from __future__ import annotations

from pathlib import Path

from uncore_plugin._errors import UncoreError, reason


def read_optional(path: Path) -> str | None:
    """A file's text without its line end, or None if it is absent or unreadable."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall().decode(errors="replace").strip("\0 \n")
    except OSError:
        return None


def read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace").strip("\0 \n")
    except OSError as error:
        raise UncoreError(f"cannot read {path}: {reason(error)}.") from error


def parse_ranges(text: str) -> tuple[int, ...]:
    """The numbers in a list such as `0-3,8`."""
    numbers: list[int] = []
    for part in filter(None, text.split(",")):
        first, _, last = part.partition("-")
        numbers += range(int(first), int(last or first) + 1)
    return tuple(numbers)
