"""What to write for a name that only another tool has, from `eventdb/equivalents.toml`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from uncore_plugin.machine.tables import read_table


def equivalent(text: str) -> str | None:
    """Sentences for an error."""
    names = read_table("equivalents")["names"]
    return next((advice for pattern, advice in names.items() if re.search(pattern, text, re.IGNORECASE)), None)


class Group(NamedTuple):
    metrics: Sequence[str]
    note: str = ""
    """How they differ from the group."""


def likwid_group(name: str) -> Group | None:
    """Our metrics for one of LIKWID's performance groups."""
    groups = read_table("equivalents")["likwid_groups"]
    return next((Group(**entry) for names, entry in groups.items() if name.upper() in names.split()), None)


def metrics_like(text: str) -> list[str]:
    """Our metrics on the subject of another tool's metric, group or events."""
    metrics = read_table("equivalents")["metrics"]
    return [name for name, pattern in metrics.items() if re.search(pattern, text, re.IGNORECASE)]
