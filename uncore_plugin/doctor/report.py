"""`doctor --report`: a machine as one archive, and that archive as a machine. docs/support.md gives the format."""

from __future__ import annotations

import gzip
import io
import json
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from uncore_plugin import __version__
from uncore_plugin._errors import UncoreError, UsageError, reason
from uncore_plugin.doctor.checks import NOTE, OK, PROBLEM, PROCESS_TOPICS, Finding
from uncore_plugin.machine.machine import Machine, discover
from uncore_plugin.machine.snapshot import cpus_listed, has_its_form, snapshot

FORMAT_VERSION = 1
MOST_BYTES = 32 << 20
"""Unpacked."""
MOST_FILES = 20_000
LARGEST_FILE = 64 << 10
MOST_LISTED_CPUS = 1_000_000

_MANIFEST = "report.json"
_NOT_A_REPORT = "it is not an archive that `uncore-trace doctor --report` wrote"


class Replay(NamedTuple):
    machine: Machine
    findings: list[Finding]
    """Those about the process that wrote the report, which the machine's files do not give."""


def is_report(path: Path) -> bool:
    """Whether the file is an earlier report, which a new one may replace."""
    try:
        _findings(dict(_members(_unpacked(path))).get(_MANIFEST, b""))
    except UncoreError:
        return False
    return True


def packed_report(machine: Machine, findings: Iterable[Finding]) -> bytes:
    files = snapshot(machine)
    odd = sorted(name for name, content in files.items() if not has_its_form(name, content))
    manifest = {
        "format": FORMAT_VERSION,
        "release": __version__,
        "findings": [finding._asdict() for finding in findings if finding.topic in PROCESS_TOPICS],
        "left_out": odd[:100],
    }
    members = {_MANIFEST: json.dumps(manifest, indent=2).encode()} | {n: files[n] for n in sorted(files.keys() - odd)}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)  # it has no owner and no date
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), mtime=0)


@contextmanager
def replay(path: Path) -> Iterator[Replay]:
    try:
        files = dict(_members(_unpacked(path)))
        findings = _findings(files.pop(_MANIFEST, b""))
        _check(files)
    except UsageError as error:
        raise UsageError(f"cannot replay {path}: {error}.") from None
    with tempfile.TemporaryDirectory(prefix="uncore-trace-") as folder:
        root = Path(folder)
        try:
            for name, content in files.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(content)
        except OSError as error:
            raise UncoreError(f"cannot unpack {path} into {root}: {reason(error)}.") from error
        try:
            machine = discover(root)
        except UncoreError:
            raise UsageError(f"cannot replay {path}: it lists no CPU.") from None
        yield Replay(replace(machine, host="", replayed=True), findings)


def _unpacked(path: Path) -> bytes:
    """Some browsers and ticket systems take the compression off."""
    try:
        with open(path, "rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(reason(error)) from None
    if data.startswith(b"\x1f\x8b") and len(data) <= MOST_BYTES:
        stream = zlib.decompressobj(zlib.MAX_WBITS | 16)
        try:
            data = stream.decompress(data, MOST_BYTES + 1)
        except zlib.error:
            raise UsageError("it is damaged") from None
        if len(data) <= MOST_BYTES and not stream.eof:
            raise UsageError("it is cut short")
    if len(data) > MOST_BYTES:
        raise UsageError(f"it unpacks to more than the limit of {MOST_BYTES >> 20} MiB")
    return data


def _members(data: bytes) -> Iterator[tuple[str, bytes]]:
    """One plain header at a time: `tarfile.open` would also follow extended headers, whose cost has no bound."""
    position = 0
    for _ in range(MOST_FILES + 1):
        block = data[position : position + tarfile.BLOCKSIZE]
        if block == bytes(tarfile.BLOCKSIZE):
            return
        try:
            header = tarfile.TarInfo.frombuf(block, "ascii", "replace")
        except tarfile.HeaderError:
            raise UsageError("it is damaged or cut short" if position else _NOT_A_REPORT) from None
        position += tarfile.BLOCKSIZE
        if header.isdir():
            continue
        if header.type != tarfile.REGTYPE:
            raise UsageError(f"{header.name!r} in it is not a plain file")
        if not 0 <= header.size <= LARGEST_FILE:
            raise UsageError(f"{header.name!r} in it is larger than the limit of {LARGEST_FILE >> 10} KiB")
        yield header.name.removeprefix("./"), data[position : position + header.size]
        position += -(-header.size // tarfile.BLOCKSIZE) * tarfile.BLOCKSIZE
    raise UsageError(f"it has more files than the limit of {MOST_FILES:,}")


def _findings(manifest: bytes) -> list[Finding]:
    try:
        content = json.loads(manifest)
        version = content["format"]
        entries = content["findings"] if version == FORMAT_VERSION else []
        findings = [Finding(entry["topic"], entry["verdict"], entry["text"]) for entry in entries]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(f"its {_MANIFEST} is damaged" if manifest else _NOT_A_REPORT) from None
    if version != FORMAT_VERSION:
        raise UsageError(f"its format is {version!r:.20}, and this release reads format {FORMAT_VERSION}")
    for topic, verdict, text in findings:
        is_text = isinstance(text, str) and text.replace("\n", "").isprintable()
        if topic not in PROCESS_TOPICS or verdict not in (OK, NOTE, PROBLEM) or not is_text:
            raise UsageError(f"its {_MANIFEST} is damaged")
    return findings


def _check(files: dict[str, bytes]) -> None:
    listed = 0
    for name, content in files.items():
        if not has_its_form(name, content):
            raise UsageError(f"{name!r} in it is not a file of a report, or does not hold what Linux puts there")
        if (listed := listed + cpus_listed(name, content)) > MOST_LISTED_CPUS:
            raise UsageError(f"its lists of CPUs have more entries than the limit of {MOST_LISTED_CPUS:,}")
