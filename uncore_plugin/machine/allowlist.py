"""msr-safe's allowlist. Each write to its device replaces the whole list, and an MSR that comes twice empties it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

from uncore_plugin._errors import UsageError

DEVICE = Path("/dev/cpu/msr_allowlist")
MOST_BYTES = 128 << 10

_NUMBER = r"0[xX][0-9a-fA-F]{1,16}|0[0-7]{0,22}|[1-9][0-9]{0,19}"
_ENTRY = re.compile(rf"\s*({_NUMBER})\s+({_NUMBER})(\s+#.*|\s*)")


def read_allowlist(path: Path) -> str:
    """The device gives one entry a read, and fails if that does not fit, so the reads are not buffered."""
    data = b""
    with open(path, "rb", buffering=0) as file:
        while len(data) <= MOST_BYTES and (more := os.read(file.fileno(), MOST_BYTES)):
            data += more
    if len(data) > MOST_BYTES:
        raise UsageError(f"cannot merge with {path}: it is larger than the {MOST_BYTES >> 10} KiB that msr-safe takes.")
    return data.decode("utf-8-sig", errors="replace")


def merged(path: Path, present: str, wanted: Mapping[int, tuple[int, str]]) -> str:
    """The list `present`, from `path`, with the `wanted` write masks and names. No entry loses a bit."""
    lines, seen = present.splitlines() or ["# MSR      write mask"], set()
    for index, line in enumerate(lines):
        if line.strip()[:1] in ("", "#"):
            continue
        if not (found := _ENTRY.fullmatch(line)):
            raise UsageError(f"{path}:{index + 1}: expected an MSR and its write mask, found {line[:80]!r}.")
        address, mask = _number(found[1]), _number(found[2])
        if address in seen:
            raise UsageError(f"{path}:{index + 1}: MSR {address:#x} comes twice, which msr-safe refuses. Remove one.")
        seen.add(address)
        if address in wanted and wanted[address][0] & ~mask:
            lines[index] = _entry(address, mask | wanted[address][0]) + found[3]
    added = ((address, *wanted[address]) for address in sorted(wanted.keys() - seen))
    text = "\n".join([*lines, *(f'{_entry(address, mask)} # "{name}"' for address, mask, name in added), ""])
    if len(text.encode()) > MOST_BYTES:
        raise UsageError(f"with {path} the list is larger than the {MOST_BYTES >> 10} KiB that msr-safe takes.")
    return text


def _number(text: str) -> int:
    return int(text, 8 if text.isdigit() and text[0] == "0" else 0)


def _entry(address: int, mask: int) -> str:
    return f"0x{address:08X} 0x{mask:016X}"
