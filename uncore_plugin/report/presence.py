"""When any of a host's threads was in each region, for marking a region's calls in a timeline."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from uncore_plugin.report.activity import Calls

_FINEST, _COARSEST = 2**28, 2**6
_Ticks = NDArray[np.int64]


@dataclass(frozen=True)
class Presence:
    """Stretches of time, by region and then in order. They are in ticks from the start of the span."""

    ticks: int
    """In the whole span."""
    region: _Ticks
    start: _Ticks
    end: _Ticks


def _joined(found: Presence) -> Presence:
    """Stretches of one region that touch become one."""
    if not len(found.region):
        return found
    # With the regions laid end to end on one axis, a gap is where the k-th start comes after the (k - 1)-th end.
    length = found.ticks + 1
    starts, ends = (np.sort(found.region * length + each) for each in (found.start, found.end))
    gaps = starts[1:] > ends[:-1]
    region, start = np.divmod(starts[np.append(True, gaps)], length)
    return Presence(found.ticks, region, start, ends[np.append(gaps, True)] - region * length)


def _within(found: Presence, most: int) -> Presence:
    """Ticks grow, and stretches are rounded outwards to them, until there are few enough."""
    found = _joined(found)
    while len(found.region) > most and found.ticks > _COARSEST:
        factor = min(found.ticks // _COARSEST, 32 if found.ticks > 2**18 else 2)
        found = _joined(Presence(found.ticks // factor, found.region, found.start // factor, -(-found.end // factor)))
    return found


def presence_of(threads: Iterable[Calls], span: tuple[float, float], most: int) -> Presence:
    """No call is left out, however short. Beyond `most` stretches, those that lie close together are joined."""
    found = Presence(_FINEST, *np.zeros((3, 0), np.int64))
    for calls in threads:
        entries, exits = (
            (time - span[0]) * (found.ticks / (span[1] - span[0] or 1)) for time in (calls.start, calls.end)
        )
        start = np.clip(entries.astype(np.int64), 0, found.ticks - 1)
        end = np.clip(np.ceil(exits).astype(np.int64), start + 1, found.ticks)
        region = np.append(found.region, calls.region.astype(np.int64))
        found = _within(Presence(found.ticks, region, np.append(found.start, start), np.append(found.end, end)), most)
    return found
