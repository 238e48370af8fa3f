"""What to write for a name that only another tool has, from `eventdb/equivalents.toml`."""

from __future__ import annotations

import re

from uncore_plugin.machine.tables import read_table


def equivalent(text: str) -> str | None:
    """Sentences for an error."""
    names = read_table("equivalents")["names"]
    return next((advice for pattern, advice in names.items() if re.search(pattern, text, re.IGNORECASE)), None)


def metrics_like(text: str) -> list[str]:
    """Our metrics on the subject of another tool's metric, group or events."""
    metrics = read_table("equivalents")["metrics"]
    return [name for name, pattern in metrics.items() if re.search(pattern, text, re.IGNORECASE)]
