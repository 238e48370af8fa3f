"""Finds an archive's anchor file, and checks that files are whole before OTF2 is given them."""

from __future__ import annotations

import shlex
import stat
from contextlib import suppress
from pathlib import Path

from uncore_plugin._errors import UncoreError, reason
from uncore_plugin._native.otf2_read import ReadError
from uncore_plugin._native.otf2_read_chunks import walk
from uncore_plugin._words import listing
from uncore_plugin.trace.format.folder import holds_earlier_trace, is_occupied, is_unfinished

_CHUNK_SIZES = range(256 << 10, (16 << 20) + 1)
_LARGEST_ANCHOR = 16 << 20
_ANCHOR_VERSION, _ANCHOR_TEXTS = 7, 46  # offsets
_ANCHOR_MAGIC = (b"\x03\x42OTF2\x00", b"\x03\x23OTF2\x00")


def find_anchor(path: Path) -> Path:
    """`path` is an anchor file, or the folder that holds one."""
    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
        folder = path if is_folder else path.parent
        names = sorted(entry for entry in path.iterdir() if entry.suffix == ".otf2") if is_folder else [path]
        if is_unfinished(folder) and not holds_earlier_trace(folder):
            raise UncoreError(
                f"the recording in {folder} did not finish: it was killed, or is still running. "
                f"Once it has ended, build its trace with: uncore-trace recover {shlex.quote(str(folder))}"
            )
        if not names and (inner := sorted(path.glob("[!.]*/*.otf2"))):
            raise UncoreError(
                f"{path} holds no trace itself, but {inner[0].parent} does. Name one such folder, or join them: "
                f"uncore-trace merge {shlex.quote(str(path))}/* -o DIR"
            )
    except OSError as error:
        raise UncoreError(f"cannot read the trace {path}: {reason(error)}.") from error
    if path / "traces.otf2" in names:
        return path / "traces.otf2"
    if not names:
        profile = (path / "profile.cubex").exists()
        hint = " It has a Score-P profile: run again with SCOREP_ENABLE_TRACING=true." if profile else ""
        hint = " The rest of a trace is there, so its copy may be incomplete." if is_occupied(path) else hint
        raise UncoreError(f"{path} holds no trace: it has no .otf2 file.{hint}")
    if len(names) > 1:
        raise UncoreError(f"{path} holds {len(names)} traces. Name one, such as {names[0]}.")
    if names[0].suffix != ".otf2":
        raise UncoreError(f"{path} is not an OTF2 anchor file. Name a .otf2 file, or the folder that holds it.")
    return names[0]


def _subfolders(path: Path) -> list[Path]:
    """Those of a folder that is no trace itself."""
    with suppress(OSError):
        if path.is_dir() and not any(path.glob("*.otf2")) and not is_unfinished(path):
            return sorted(each for each in path.iterdir() if each.is_dir())
    return []


def _is_of_a_trace(folder: Path) -> bool:
    """Whether it holds a trace, a recording or a part of one. One that cannot be read may."""
    try:
        names = [each.name for each in folder.iterdir()]
    except OSError:
        return True
    return any(name.endswith(".otf2") for name in names) or is_occupied(folder)


def traces_in(path: Path) -> list[Path]:
    """The traces and recordings in a folder that is none itself. Damaged ones are among them, and fail when read."""
    found = list(filter(_is_of_a_trace, _subfolders(path)))
    return found if any(_has_anchor_or_journal(each) for each in found) else []


def _has_anchor_or_journal(folder: Path) -> bool:
    with suppress(OSError):
        return any(folder.glob("*.otf2")) or is_unfinished(folder)
    return False


def about_others(path: Path, but: Path | None = None) -> list[str]:
    """A warning of the folders beside the nodes' traces that hold none, as when a node's copy did not arrive."""
    traces = traces_in(path)
    others = [each for each in _subfolders(path) if traces and each not in traces and not each.name.startswith(".")]
    names = [each.name for each in others if but is None or each.resolve() != but.resolve()]
    return [f"Left out, as they hold no trace: the folders {listing(names, 8)} in {path}."] if names else []


def about_folder(anchor: Path) -> list[str]:
    """What a reader must be told about the folder of a trace."""
    if not holds_earlier_trace(anchor.parent):
        return []
    return [
        "This is the earlier trace. The recording that is to replace it is still running, or did not finish. "
        f"Once that has ended, build its trace with: uncore-trace recover {shlex.quote(str(anchor.parent))}"
    ]


def _need_plain_file(file: Path) -> None:
    if not stat.S_ISREG(file.stat().st_mode):
        raise ReadError("it is not a regular file")


def check_anchor(file: Path) -> None:
    _need_plain_file(file)
    with file.open("rb") as stream:
        content = stream.read(_LARGEST_ANCHOR + 1)
    if not content.startswith(_ANCHOR_MAGIC) or len(content) > _LARGEST_ANCHOR:
        raise ReadError("it is not an OTF2 anchor file")
    if b"\x02\x01" not in content[-3:]:
        raise ReadError("it is truncated")
    # Three texts, then the number of properties. OTF2 overruns its heap if that is huge.
    count = content[_ANCHOR_TEXTS:].split(b"\0", 3)[-1][:4]
    if content[_ANCHOR_VERSION] > 1 and int.from_bytes(count, "little" if content[1] == 0x42 else "big") > len(content):
        raise ReadError("it is corrupt")


def count_records(file: Path, chunk_size: int, *, events: bool) -> int:
    if chunk_size not in _CHUNK_SIZES:
        raise ReadError(f"the anchor file gives it the impossible chunk size {chunk_size}")
    _need_plain_file(file)
    records = 0
    with file.open("rb") as stream:
        while chunk := stream.read(chunk_size):
            found = walk(chunk, events)
            if found is None:
                raise ReadError(f"it is truncated or corrupt after byte {stream.tell() - len(chunk)}")
            records += found[0]
            if found[1]:
                return records
    raise ReadError("it is truncated")
