"""An OTF2 archive that is being written. Events go through Cython; the few other calls go through ctypes."""

from __future__ import annotations

import ctypes
import errno
import json
import os
from bisect import bisect
from collections.abc import Mapping
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from uncore_plugin import __version__
from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.otf2_write import FLUSH_CALLBACKS, MEMORY_CALLBACKS, RowWriter, Silence
from uncore_plugin.trace.otf2.library import symbol

UNDEFINED = 2**32 - 1
PROPERTY_PREFIX = "UNCORE_TRACE::"

_TYPES = {
    "b": ctypes.c_uint8, "i": ctypes.c_int, "u": ctypes.c_uint32, "U": ctypes.c_uint64, "I": ctypes.c_int64,
    "p": ctypes.c_void_p, "z": ctypes.c_char_p,
}  # fmt: skip
# The arguments of OTF2_GlobalDefWriter_Write*, after the writer. `s` is a string, which becomes a reference.
_DEFINITIONS = {
    "ClockProperties": "UUUU",
    "SystemTreeNode": "ussu",
    "SystemTreeNodeDomain": "ub",
    "SystemTreeNodeProperty": "usbU",
    "LocationGroup": "usbuu",
    "Location": "UsbUu",
    "Region": "usssbbusuu",
    "MetricMember": "ussbbbbIs",
    "MetricClass": "ubpbb",
    "MetricClassRecorder": "uU",
    "MetricInstance": "uuUbU",
}
_WRITE_MODE, _POSIX_FILES, _NO_COMPRESSION = 0, 1, 1
_CHUNK_BYTES = 256 * 1024
_LONGEST_PROPERTY = 96 * 1024
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ESTALE)


class WriteFailure(UncoreError):
    """OTF2 could not write. The archive must be left alone from then on, as closing it may crash."""


@cache
def _function(name: str, result: str, arguments: str) -> Any:
    prototype = ctypes.CFUNCTYPE(_TYPES[result], *(_TYPES[code] for code in arguments), use_errno=True)
    return prototype(symbol(f"OTF2_{name}"))


@cache
def _silence() -> Silence:
    return Silence(symbol("OTF2_Error_RegisterCallback"))


def _encode(text: str) -> bytes:
    return text.encode(errors="replace").replace(b"\0", b"?")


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
    def __init__(self, folder: Path, event_chunk: int = _CHUNK_BYTES, definition_chunk: int = 4 * _CHUNK_BYTES) -> None:
        self.folder = folder
        self._strings: dict[str, int] = {}
        self._definitions = 0
        self._handle = self._get(
            "Archive_Open", "zzbUUbb", os.fsencode(folder), b"traces", _WRITE_MODE, event_chunk, definition_chunk,
            _POSIX_FILES, _NO_COMPRESSION,
        )  # fmt: skip
        self._call("Archive_SetFlushCallbacks", "ppp", self._handle, FLUSH_CALLBACKS, None)
        self._call("Archive_SetMemoryCallbacks", "ppp", self._handle, MEMORY_CALLBACKS, None)
        self._call("Archive_SetSerialCollectiveCallbacks", "p", self._handle)
        self._call("Archive_SetCreator", "pz", self._handle, f"uncore-trace {__version__}".encode())
        self._call("Archive_OpenEvtFiles", "p", self._handle)
        self._call("Archive_OpenDefFiles", "p", self._handle)

    def failure(self, error: OSError | None = None) -> WriteFailure:
        cause = f": {reason(error)}." if error else ". Is the disk full, or the quota used up?"
        return WriteFailure(f"cannot write the OTF2 archive in {self.folder}{cause}")

    def _invoke(self, name: str, result: str, types: str, *arguments: object) -> int | None:
        """OTF2 reports success for some calls whose last write failed, so errno is looked at too."""
        function = _function(name, result, types)
        with _silence():
            ctypes.set_errno(0)
            answer: int | None = function(*arguments)
        if (number := ctypes.get_errno()) in _WRITE_ERRORS:
            raise self.failure(OSError(number, os.strerror(number)))
        return answer

    def _call(self, name: str, types: str, *arguments: object) -> None:
        if self._invoke(name, "i", types, *arguments):
            raise self.failure()

    def _get(self, name: str, types: str, *arguments: object) -> int:
        address = self._invoke(name, "p", types, *arguments)
        if not address:
            raise self.failure()
        return address

    def write(self, writer: RowWriter, payload: bytes) -> None:
        with _silence():
            if not writer.write(payload):
                raise self.failure()

    def open_location(self, location: int) -> int:
        """The address of the location's event writer."""
        return self._get("Archive_GetEvtWriter", "pU", self._handle, location)

    def close_location(self, location: int) -> None:
        self._call("Archive_CloseEvtWriter", "pp", self._handle, self.open_location(location))
        local_definitions = self._get("Archive_GetDefWriter", "pU", self._handle, location)
        self._call("Archive_CloseDefWriter", "pp", self._handle, local_definitions)

    def define(self, kind: str, *arguments: Any) -> None:
        """Writes a global definition. A list stands for an array of references."""
        self._definitions = self._definitions or self._get("Archive_GetGlobalDefWriter", "p", self._handle)
        types, converted = _DEFINITIONS[kind], []
        for code, argument in zip(types, arguments, strict=True):
            if code == "p":
                argument = (ctypes.c_uint32 * len(argument))(*argument)
            converted.append(self._string(argument) if code == "s" else argument)
        self._call(f"GlobalDefWriter_Write{kind}", "p" + types.replace("s", "u"), self._definitions, *converted)

    def _string(self, text: str) -> int:
        if text not in self._strings:
            self._call("GlobalDefWriter_WriteString", "puz", self._definitions, len(self._strings), _encode(text))
            self._strings[text] = len(self._strings)
        return self._strings[text]

    def close(self, host: str, properties: Mapping[str, str]) -> None:
        """All locations must be closed before."""
        self._call("Archive_CloseEvtFiles", "p", self._handle)
        self._call("Archive_CloseDefFiles", "p", self._handle)
        self._call("Archive_SetMachineName", "pz", self._handle, _encode(host))
        for name, value in properties.items():
            key = (PROPERTY_PREFIX + name).encode()
            self._call("Archive_SetProperty", "pzzb", self._handle, key, _encode(_shortened(value)), 1)
        self._call("Archive_Close", "p", self._handle)
