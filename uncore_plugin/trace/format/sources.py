"""What a trace keeps of the program's source files: a digest of each line, and none of its text.

That is enough to tell whether a file has changed, and where a line has moved to.
"""

from __future__ import annotations

import base64
import io
import zlib
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from uncore_plugin.symbols.files import open_regular

PROPERTY = "SOURCES"
VERSION = 1
LARGEST_FILE = 1 << 23
_DIGEST_BYTES = 3


def read_lines(path: str) -> list[str]:
    """Raises OSError."""
    with open_regular(path) as file:
        if len(contents := file.read(LARGEST_FILE + 1)) > LARGEST_FILE:
            raise OSError(0, f"it is larger than {LARGEST_FILE >> 20} MiB")
    return [line.rstrip("\n") for line in io.TextIOWrapper(io.BytesIO(contents), "utf-8-sig", "replace")]


class SourceFile(NamedTuple):
    digests: bytes
    """Of the lines without their white space."""
    is_newer: bool = False
    """Whether it was written after the program was, so that it may not be what was compiled."""

    @classmethod
    def of(cls, lines: Sequence[str], is_newer: bool = False) -> SourceFile:
        sums = (zlib.crc32("".join(line.split()).encode()) for line in lines)
        return cls(b"".join(each.to_bytes(4, "little")[:_DIGEST_BYTES] for each in sums), is_newer)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> SourceFile:
        return cls(base64.b64decode(stored["lines"]), bool(stored["is_newer"]))

    def as_json(self) -> dict[str, Any]:
        return {"lines": base64.b64encode(self.digests).decode(), "is_newer": self.is_newer}

    def _lines(self) -> list[bytes]:
        return [self.digests[at : at + _DIGEST_BYTES] for at in range(0, len(self.digests), _DIGEST_BYTES)]

    def moves_to(self, later: SourceFile, *, with_edited: bool = False) -> dict[int, int]:
        """By line, its number in the later file. One that was removed has none.

        Nor has an edited one, unless `with_edited` and its block has kept its number of lines.
        """
        old, new = self._lines(), later._lines()
        blocks, moves = SequenceMatcher(None, old, new).get_opcodes(), dict[int, int]()
        for kind, first, end, to, to_end in blocks:
            if kind == "equal":
                moves |= zip(range(first + 1, end + 1), range(to + 1, to_end + 1), strict=True)
        # A block that has changed places with another is no part of the longest match.
        taken, spare = set(moves.values()), dict[bytes, list[int]]()
        for number, digest in enumerate(new, 1):
            if number not in taken:
                spare.setdefault(digest, []).append(number)
        for number, digest in enumerate(old, 1):
            if number not in moves and spare.get(digest):
                moves[number] = spare[digest].pop(0)
        taken = set(moves.values())
        for _, first, end, to, to_end in blocks if with_edited else ():
            if end - first == to_end - to:
                pairs = zip(range(first + 1, end + 1), range(to + 1, to_end + 1), strict=True)
                moves |= {number: target for number, target in pairs if number not in moves and target not in taken}
        return moves
