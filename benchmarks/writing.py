"""OTF2 writing, beside a plain C loop over the same library, with the same values and the same buffers."""

import ctypes
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.harness import compile_c, print_table
from uncore_plugin._native.otf2_library import address_of
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Header, LaneLayout
from uncore_plugin.trace.format.members import Member
from uncore_plugin.trace.otf2.archive import Archive
from uncore_plugin.trace.write.writer import TraceWriter

VALUES, ROUNDS = 8_000_000, 7


def _seconds(write: Callable[[Path], None]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        write(Path(folder))
        return time.perf_counter() - start


def _compare(width: int, loop: ctypes.CDLL) -> tuple[str, ...]:
    layout = LaneLayout(0, tuple(Member(f"series{index}", 0) for index in range(width)))
    table = np.zeros((VALUES // width, layout.row_words), np.uint64)
    table[:, 0] = 1000 * np.arange(1, len(table) + 1)
    table[:, 2 : 2 + width] = np.random.default_rng(0).integers(10**6, size=(len(table), width)).cumsum(axis=0)
    rows = table.tobytes()

    def ours(folder: Path) -> None:
        writer = TraceWriter(folder, Header("host", (layout,), 0, 0, {}))
        writer.write(Chunk(ChunkKind.ROWS, 0, rows))
        writer.close()

    def plain(folder: Path) -> None:
        archive = Archive(folder)
        pointers = map(ctypes.c_void_p, (address_of("EvtWriter_Metric"), archive.open_location(0)))
        if loop.write_rows(*pointers, rows, ctypes.c_long(len(table)), ctypes.c_long(layout.row_words), width):
            raise archive.failure()
        archive.close_location(0)
        archive.close("host", {})

    our_time, plain_time = map(min, zip(*((_seconds(ours), _seconds(plain)) for _ in range(ROUNDS)), strict=True))
    return (
        str(width),
        f"{VALUES / our_time / 1e6:.0f}",
        f"{VALUES / plain_time / 1e6:.0f}",
        f"{plain_time / our_time:.2f}",
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        loop = ctypes.CDLL(compile_c("metric_loop", Path(scratch), "-shared", "-fPIC"))
        headers = ("Values a record", "Ours, million values/s", "C loop", "Ratio")
        print_table(headers, [_compare(width, loop) for width in (2, 8, 240)])


if __name__ == "__main__":
    main()
