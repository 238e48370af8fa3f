"""The stored forms of markers."""

import json
import shutil

import pytest

from markers_support import calls_of, steps_of_threads
from support import TESTS, uncore_trace
from uncore_plugin import read_trace
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind
from uncore_plugin.trace.format.journal import Journal, parse_journal

STORED = TESTS / "stored" / "markers"


@pytest.mark.parametrize("name", ["journal-v1", "trace-v1"])
def test_version_1_still_opens(name, tmp_path):
    """In `solve`, two kernels have a worker in `part`, a forked child is in `part` too, and `overlap` begins."""
    folder = shutil.copytree(STORED / name, tmp_path / "copy")
    uncore_trace("recover", folder)
    assert steps_of_threads(folder) == [
        "+part -part",
        "+part -part",
        "+solve +kernel -kernel +kernel -kernel +overlap -overlap -solve +overlap -overlap",
        "+solve +part -part -solve",
    ]
    assert calls_of(folder) == {"solve": 1, "kernel": 2, "part": 3, "overlap": 1}
    work = read_trace(folder).report()["work"][0]
    assert (work["region"], work["amount"], work["unit"], work["model_per_unit"]) == ("solve", 1000, "cells", 24)
    paths = json.loads(uncore_trace("report", "--json", "--by", "path", folder).stdout)["region_times"]
    assert {row["region"]: row["calls"] for row in paths}["solve > kernel > part"] == 2


def test_a_later_version_is_refused(tmp_path):
    with (STORED / "journal-v1" / "journal").open("rb") as stored:
        journal = Journal(tmp_path, parse_journal(stored)[0], replacing=False)
    journal.write(Chunk(ChunkKind.MARKER_DEFINITIONS, 0, b'{"version": 2}'))
    journal.close()
    assert "markers have format version 2" in uncore_trace("recover", tmp_path, status=1).stderr
