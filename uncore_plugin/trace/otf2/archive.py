"""An OTF2 archive that is being written, in terms of text and our errors."""

from __future__ import annotations

import json
import os
import re
from bisect import bisect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, Protocol

from uncore_plugin import __version__
from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.otf2_archive import ArchiveFiles
from uncore_plugin._words import shortened
from uncore_plugin.trace.otf2.constants import PROPERTY_PREFIX, STRING_FIELDS

_CHUNK_BYTES = 256 * 1024
_CHUNK_OVERHEAD = 1024
_LONGEST_PROPERTY = 96 * 1024
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


class WriteFailure(UncoreError):
    """OTF2 could not write. The archive must be left alone from then on, as closing it may crash."""


class EventWriter(Protocol):
    def write(self, payload: bytes, /) -> bool: ...


def _encode(text: str) -> bytes:
    """As valid UTF-8, which other readers insist on. A file name's stray byte is spelled out, as in `caf\\xe9`."""
    spelled = _STRAY_BYTE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", text)
    return spelled.encode(errors="backslashreplace").replace(b"\0", b"?")


def _shortened(value: str) -> str:
    """Past 256 KiB of properties, OTF2 silently writes an unreadable anchor file. Only two lists can grow that far."""
    if len(value) <= _LONGEST_PROPERTY or not value.startswith("["):
        return value
    entries = json.loads(value)
    kept = bisect(list(accumulate(len(json.dumps(entry)) + 2 for entry in entries)), _LONGEST_PROPERTY)
    rest = len(entries) - kept
    return json.dumps(
        [*entries[:kept], f"{rest} more are left out." if isinstance(entries[0], str) else {"left_out": rest}]
    )


class Archive:
    def __init__(
        self,
        folder: Path,
        *,
        event_chunk: int = _CHUNK_BYTES,
        definition_chunk: int = 4 * _CHUNK_BYTES,
        first_string: int = 0,
    ) -> None:
        self.folder = folder
        self.destination = folder.parent if folder.name.startswith(".uncore-trace-") else folder
        """For messages: a draft is gone by the time that they are read."""
        self._strings: dict[str, int] = {}
        self._first_string = first_string
        self._longest_string = definition_chunk - _CHUNK_OVERHEAD
        """In bytes. A definition must fit into one chunk."""
        creator = f"uncore-trace {__version__}".encode()
        with self._explained():
            self._files = ArchiveFiles(os.fsencode(folder), creator, event_chunk, definition_chunk)

    def failure(self, error: OSError | None = None) -> WriteFailure:
        cause = f": {reason(error)}." if error and error.errno else ". Is the disk full, or the quota used up?"
        return WriteFailure(f"cannot write the OTF2 archive in {self.destination}{cause}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.failure(error) from error

    def write(self, writer: EventWriter, payload: bytes) -> None:
        if not writer.write(payload):
            raise self.failure()

    def open_location(self, location: int) -> int:
        """The address of the location's event writer."""
        with self._explained():
            return self._files.event_writer(location)

    def close_location(self, location: int) -> None:
        with self._explained():
            self._files.close_location(location)

    def definition_writer(self) -> int:
        with self._explained():
            return self._files.definition_writer()

    def define(self, kind: str, *fields: Any) -> None:
        """Writes a global definition. Its fields are OTF2's, with text where that has a string's id."""
        strings = STRING_FIELDS.get(kind, ())
        stored = [self.string(field) if position in strings else field for position, field in enumerate(fields)]
        with self._explained():
            self._files.define(kind, stored)

    def string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = self._first_string + len(self._strings)
            encoded = _encode(text)
            if len(encoded) > self._longest_string:  # a character takes up to four bytes
                encoded = shortened(encoded.decode(), self._longest_string // 4).encode()
            self.define("String", self._strings[text], encoded)
        return self._strings[text]

    def write_beside(self, name: str, content: Any) -> None:
        """As a JSON file in the archive's folder."""
        with self._explained(), open(self.folder / name, "x") as file:
            file.write(json.dumps(content))

    def set_property(self, name: str, value: str) -> None:
        with self._explained():
            self._files.set_property(name.encode(), _encode(value))

    def close(self, host: str, properties: Mapping[str, str]) -> None:
        """All locations must be closed before. `properties` are our own, without their prefix."""
        for name, value in properties.items():
            self.set_property(PROPERTY_PREFIX + name, _shortened(value))
        with self._explained():
            self._files.close(_encode(host))
