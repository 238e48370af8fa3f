"""What earlier releases stored of call stacks and branches. The program that they sampled is gone."""

import shutil

import pytest

from analysis_support import report
from objects_support import objects_in
from scenarios import summed
from stacks_support import seconds
from support import TESTS, uncore_trace
from uncore_plugin.analysis.series.loading import load
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.trace.format.sources import SourceFile

pytestmark = pytest.mark.parametrize("stored", ["trace-v1", "journal-v1"])


def opened(kind, stored, tmp_path):
    folder = shutil.copytree(TESTS / "stored" / kind / stored, tmp_path / "copy")
    uncore_trace("recover", folder)
    return folder


def test_call_stacks(stored, tmp_path):
    """Of `lives fork`."""
    found = seconds(report(opened("stacks", stored, tmp_path), "--by", "path"))
    own = {path.rpartition("main > ")[2]: time for path, time in found.items() if time > 0.05}
    assert own == pytest.approx({"in_parent": 0.2, "in_child": 0.3, "after_exec": 0.1}, rel=0.1)


def test_samples_by_count(stored, tmp_path):
    """Of `faults 0.3` with `-c 97`. The figures are the program's own."""
    rows = report(opened("counts", stored, tmp_path))["regions"]
    found = summed(rows, "estimate")
    assert (found["heavy"], found["light"]) == pytest.approx((58656, 6872), abs=4 * 97)
    assert {row["basis"] for row in rows} == {"events"}


def test_lives_and_the_digests_of_sources(stored, tmp_path):
    """Of `unequal_threads`, whose first thread waited for 0.740 s by its own clock, and slept for most of that."""
    folder = opened("own-code", stored, tmp_path)
    waiter = min(report(folder, "--by", "thread")["region_times"], key=lambda row: row["busy_s"])
    assert waiter["waiting_s"] + waiter["off_cpu_s"] == pytest.approx(0.740, rel=0.05)
    if stored == "trace-v1":  # a journal has no digests: they are taken when it becomes a trace
        (recorded,) = load(folder, Part()).stacks.sources.values()
        source = TESTS / "analysis/own_code/programs/unequal_threads.c"
        assert recorded.moves_to(SourceFile.of(source.read_text().splitlines()))[7] == 7


def test_placement(stored, tmp_path):
    """Of `wanderer 0 1`, which moves itself 19 times, and once more if it starts on the other CPU."""
    (thread,) = report(opened("placement", stored, tmp_path), "--by", "thread")["thread_placement"]
    assert (thread["cpus"], thread["nodes"], thread["node_moves"]) == ([0, 1], {"0": 1}, 0)
    assert thread["moves"] in (19, 20)


def test_objects(stored, tmp_path):
    """Of `arrays`, whose faults follow from the sizes in its source."""
    found = report(opened("objects", stored, tmp_path), "--by", "object")
    faults = summed(found["regions"], "estimate")
    truth = {"table": 3000, "[stack]": 1000, "arrays.c:38": 9000, "arrays.c:40": 2000, "arrays.c:48": 600}
    assert {name: faults[name] for name in truth} == pytest.approx(truth, rel=0.02)
    first = objects_in(found)["arrays.c:38"]
    assert (first["size_bytes"], first["first_touch_line"]) == (9000 * 4096, "touch at arrays.c:15")
    assert objects_in(found)["table"]["pages_by_node"] == {"0": 1}


def test_branches(stored, tmp_path):
    """Of the records in test_branches.py. The counts are `perf script`'s."""
    rows = report(opened("branches", stored, tmp_path), "--by", "branch")["branches"]["branches"]
    assert [(row["taken"], row["mispredicted"]) for row in rows] == [(2044, 489), (773, 196), (383, 86)]
    assert rows[0]["loop"] and rows[2]["target"]["function"] == "in_parent"
