"""Users' files: finding them in a list, and reading text as people save it."""

from __future__ import annotations

import os
import re
from pathlib import Path

from uncore_plugin._errors import UsageError, reason

_MOST_SEPARATORS_IN_PATH = 16


def split_keeping_paths(text: str, separators: str = ",") -> list[str]:
    """The items of a list. Separators within the path of an existing file do not separate."""
    ends = [*(found.start() for found in re.finditer(f"[{re.escape(separators)}]", text)), len(text)]
    items, start = [], 0
    for index, end in enumerate(ends):
        if start <= end:
            longer = (text[start:later] for later in reversed(ends[index + 1 : index + 1 + _MOST_SEPARATORS_IN_PATH]))
            item = next((path for path in longer if os.path.isfile(os.path.expanduser(path.strip()))), text[start:end])
            items.append(item.strip())
            start += len(item) + 1
    return [item for item in items if item]


def read_user_file(path: Path, limit: int) -> str:
    """It may have any line ends and a byte-order mark, and be UTF-16 or Latin-1."""
    from ftfy import guess_bytes  # slow to import, and most commands read no such file

    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {reason(error)}.") from error
    if len(data) > limit:
        raise UsageError(f"cannot read {path}: it is larger than the limit of {limit >> 20} MiB.")
    try:
        text = guess_bytes(data)[0].removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeDecodeError as error:
        raise UsageError(f"cannot read {path}: it is damaged {error.encoding}. Save it as UTF-8.") from error
    if "\0" in text:
        raise UsageError(f"cannot read {path}: it is not text. Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ").rstrip("\x1a")
