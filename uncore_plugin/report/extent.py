"""Says which part of a trace a picture shows, so that it cannot pass for the whole."""

from __future__ import annotations

import math

from uncore_plugin._units import printable
from uncore_plugin.analysis.series.selection import MODES, Part


def extent(part: Part) -> str:
    """Empty for the whole trace, read as it claims."""
    limits = [f"only the series {', '.join(part.patterns)}"] if part.patterns else []
    ends = [
        f"{word} {time:.12g} s" for word, time in (("from", part.start), ("up to", part.end)) if math.isfinite(time)
    ]
    limits += [f"only {' '.join(ends)}"] if ends else []
    sentences = [f"Part of the trace: {'; '.join(limits)}."] if limits else []
    names = {mode: name for name, mode in MODES.items()}
    sentences += [f"{pattern} is read as a {names[mode]}." for pattern, mode in part.modes.items()]
    return printable(" ".join(sentences))
