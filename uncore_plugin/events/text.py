"""What all spellings share: comma lists, numbers, and suggestions for a name that is wrong."""

from __future__ import annotations

import re
from collections.abc import Iterable

from uncore_plugin._errors import UsageError

MAX_SPELLING = 1000
MAX_EVENTS = 4096
HARMLESS_LETTERS = "pPSDWebX"
"""perf's modifiers for sampling and scheduling, which do not change what is counted."""

_ITEM = re.compile(r"""(?:[^,/\n]+|/(?:'[^']*'|"[^"]*"|[^/])*+/|/)+""")
_GROUP_END = re.compile(r"\}(?::([A-Za-z]{1,20}))?$")
_NUMBER = re.compile(r"0x[0-9a-f]{1,32}|0b[01]{1,128}|[0-9]{1,40}", re.IGNORECASE)


def split_events(items: Iterable[str]) -> list[str]:
    """The events in comma lists. Commas inside `pmu/.../` do not split, and perf's groups are taken apart."""
    events: list[str] = []
    for item in items:
        if len(item) > MAX_SPELLING * MAX_EVENTS // 4:
            raise UsageError(f"an event list has {len(item):,} characters, far more than {MAX_EVENTS:,} events need.")
        group_start = None
        for found in _ITEM.finditer(item):
            text, modifiers = found[0].strip(), ""
            if text.startswith("{"):
                group_start = len(events)
            if end := _GROUP_END.search(text):
                text, modifiers = text[: end.start()], re.sub(f"[{HARMLESS_LETTERS}]", "", end[1] or "")
            events += filter(None, [text.strip("{}").strip()])
            if modifiers:
                if group_start is None or not re.fullmatch("[ukh]+", modifiers):
                    raise UsageError(f"cannot apply :{modifiers} to a group here. Put it after each of its events.")
                events[group_start:] = (f"{event}:{modifiers}" for event in events[group_start:])
            group_start = None if end else group_start
    if len(events) > MAX_EVENTS:
        raise UsageError(f"{len(events):,} events were asked for. The limit is {MAX_EVENTS:,}.")
    return events


def has_control_character(text: str) -> bool:
    return re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text) is not None


def parse_number(text: str, what: str) -> int:
    if not _NUMBER.fullmatch(text):
        raise UsageError(f"{what} takes a whole number, such as 3 or 0x1f, not {text!r}.")
    return int(text) if text.isdigit() else int(text, 0)


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence with the names that are most like `name`, after a space; empty if none comes close."""
    from difflib import get_close_matches

    by_key = {_key(candidate): candidate for candidate in known}
    key = _key(name)
    close = get_close_matches(key, by_key, n=3, cutoff=0.72)
    close = close or sorted((other for other in by_key if len(key) > 3 and key in other), key=len)[:3]
    return f" Did you mean {' or '.join(by_key[match] for match in close)}?" if close else ""


def _key(name: str) -> str:
    return re.sub(r"[-.:]", "_", name.lower())


def choices(names: Iterable[str]) -> str:
    return f" The choices: {', '.join(names)}." if names else ""
