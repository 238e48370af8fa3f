"""Reading text as people save it: any line ends, a byte-order mark, UTF-16 or Latin-1."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from uncore_plugin._errors import UsageError, reason


def read_user_file(path: Path, limit: int) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {reason(error)}.") from error
    if len(data) > limit:
        raise UsageError(f"cannot read {path}: it is larger than the limit of {limit >> 20} MiB.")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise UsageError(f"cannot read {path}: it is not text. Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ").rstrip("\x1a")
