"""What is said about the ticks at which the sampler could not read the counters."""

from __future__ import annotations

_MATTERS = 0.1
"""Below this share, the readings that remain divide the counts about as well."""
_FEW, _LARGE_SHARE = 20, 0.5
"""Starting a program holds the sampler up for a few ticks. In a short run those matter only as a large share."""


def missed_share(missed: int, ticks: int) -> str:
    return f"{missed:,} of {ticks:,} ticks missed, {missed / ticks:.1%}"


def about_missed_ticks(missed: object, ticks: object) -> list[str]:
    """A warning, if enough were missed to matter. The numbers may come from a trace, and be anything."""
    if not (isinstance(missed, int) and isinstance(ticks, int)) or not 0 < _MATTERS * ticks <= missed:
        return []
    if missed < _FEW and missed < _LARGE_SHARE * ticks:
        return []
    return [
        f"The sampler was held up: {missed_share(missed, ticks)}. Totals are right, but peaks are flattened, and "
        "regions and functions are told apart less well. Use a longer interval, or leave the sampler a free CPU."
    ]
