"""Turns a journal's rows into the host's samples, a bounded batch at a time.

The application waits for this at its exit, where importing NumPy would take longer than it saves in all but long runs.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence

from uncore_plugin.scorep.clocks import HostClock
from uncore_plugin.scorep.wire import Frame, FrameKind, message
from uncore_plugin.trace.format.chunks import ABSENT, Chunk, ChunkKind, Header, Status

_BATCH_BYTES = 1 << 20
_ABSENT = array("Q", [ABSENT]).tobytes()


def hand_over(
    header: Header, chunks: Iterable[Chunk], status: Status, keys: Sequence[str], clock: HostClock
) -> Iterator[Frame]:
    """The host defined its metrics before the run, so what the run found out about them can only be said in notes."""
    coverage = {
        member.otf2_name: share
        for lane, shares in zip(header.lanes, status.coverage, strict=False)  # none, before the first status
        for member, share in zip(lane.members, shares, strict=True)
    }
    yield from (message(FrameKind.NOTE, text) for text in _cautions(status, coverage))
    metrics = {key: number for number, key in enumerate(keys) if coverage.get(key) != 0}
    for index, batch in _batches(chunks):
        lane = header.lanes[index]
        words = array("Q", batch)
        pairs = array("Q", bytes(16 * len(words) // lane.row_words))
        pairs[0::2] = array("Q", clock.convert(words[0 :: lane.row_words]))
        for column, member in enumerate(lane.members, start=2):
            if member.otf2_name in metrics:
                pairs[1::2] = words[column :: lane.row_words]
                yield Frame(FrameKind.SAMPLES, metrics[member.otf2_name], _present(pairs.tobytes()))


def _present(pairs: bytes) -> bytes:
    if _ABSENT not in pairs:
        return pairs
    return b"".join(pairs[at : at + 16] for at in range(0, len(pairs), 16) if pairs[at + 8 : at + 16] != _ABSENT)


def _cautions(status: Status, coverage: Mapping[str, float]) -> Iterator[str]:
    yield from status.warnings
    if never := [name for name, share in coverage.items() if share == 0]:
        yield f"{len(never)} series never got a counter and have no samples, such as {never[0]}. Choose fewer events."
    if scaled := {name: share for name, share in coverage.items() if 0 < share < 1}:
        worst = min(scaled, key=scaled.__getitem__)
        yield (
            f"{len(scaled)} series took turns on the counters, so their values are scaled estimates. "
            f"{worst} had one for {scaled[worst]:.1%} of the time."
        )
    if status.dropped_samples:
        yield f"{status.dropped_samples} samples could not be written in time, which leaves the totals right."


def _batches(chunks: Iterable[Chunk]) -> Iterator[tuple[int, bytearray]]:
    lanes: dict[int, bytearray] = {}
    for chunk in chunks:
        if chunk.kind == ChunkKind.ROWS:
            lanes.setdefault(chunk.stream, bytearray()).extend(chunk.payload)
            if len(lanes[chunk.stream]) >= _BATCH_BYTES:
                yield chunk.stream, lanes.pop(chunk.stream)
    yield from lanes.items()
