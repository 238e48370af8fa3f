"""Frames between the C library and the helper. scorep_glue/wire.h is the other side.

The library sends a request, and the helper answers with any number of frames and then DONE. Numbers are in the
machine's own byte order. The layout of DONE and FAILURE never changes, so that any library can be told that it is old.
"""

from __future__ import annotations

import socket
import struct
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

PROTOCOL = 1

_HEAD = struct.Struct("=IIQ")


class FrameKind(IntEnum):
    DONE = 0
    FAILURE = 1
    """Text for the user, which UNCORE_STRICT makes fatal."""
    NOTE = 2
    """Text for the user."""
    METRIC = 3
    """Base, exponent and factor in 64 bits each; then key, name, description and unit, with zero bytes between."""
    COUNTER = 4
    """A perf descriptor, member `number` of its group, and the metrics that it adds to in 32 bits each."""
    JOURNAL = 5
    """The recording runs: its journal's descriptor, and its folder."""
    SAMPLES = 6
    """More pairs of time and value for metric `number`."""
    DESCRIBE = 7
    """Asks for METRIC frames, and in synchronous mode for COUNTER frames too."""
    RECORD = 8
    """Asks to start recording the metrics whose keys follow, each ended by a zero byte."""
    COLLECT = 9
    """Asks for the samples: two clock marks, then the keys. A descriptor is the journal of a helper that is gone."""
    RELEASE = 10
    """The host is done. `number` is 1 if it took the samples."""


class Frame(NamedTuple):
    kind: FrameKind
    number: int = 0
    """What C calls `index`."""
    payload: bytes = b""
    descriptor: int | None = None


class Gone(Exception):
    """The other side has closed the channel, or does not read from it."""


def message(kind: FrameKind, text: str) -> Frame:
    return Frame(kind, payload=encode(text))


def encode(text: str) -> bytes:
    """As a C string. Bytes of the environment that are not UTF-8 come back as they were."""
    return text.replace("\0", " ").encode(errors="surrogateescape")


def keys_in(payload: bytes) -> list[str]:
    return payload.decode(errors="surrogateescape").split("\0")[:-1]


def answer(channel: socket.socket, frames: Iterable[Frame]) -> None:
    for frame in frames:
        _send(channel, frame)
    _send(channel, Frame(FrameKind.DONE))


def _send(channel: socket.socket, frame: Frame) -> None:
    head = _HEAD.pack(frame.kind, frame.number, len(frame.payload))
    try:
        sent = 0 if frame.descriptor is None else socket.send_fds(channel, [head], [frame.descriptor])
        channel.sendall(head[sent:] + frame.payload)
    except OSError as error:
        raise Gone from error


def receive(channel: socket.socket) -> Frame:
    try:
        head, descriptors, _, _ = socket.recv_fds(channel, _HEAD.size, 1)
        kind, number, size = _HEAD.unpack(head + _exactly(channel, _HEAD.size - len(head)))
        return Frame(FrameKind(kind), number, _exactly(channel, size), descriptors[0] if descriptors else None)
    except (OSError, ValueError) as error:
        raise Gone from error


def _exactly(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (part := channel.recv(min(size - len(data), 1 << 20))):
            raise Gone
        data += part
    return data
