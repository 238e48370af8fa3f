import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import otf2
import pytest

from engine_support import properties, rate, samples, simulated_rate, started, wait_for
from support import TESTS, uncore_trace
from uncore_plugin import UncoreError, read_trace
from uncore_plugin.record.recovery import recover

SIMULATE = ("--simulate", "haswell-ep")
READS = simulated_rate(0, 0x304, (0, 1, 4, 5))


def kill_recording(folder, seconds, *options):
    """Returns when the recorder was killed, on the trace's clock."""
    with started("record", *SIMULATE, "-I", "2ms", "-o", folder, *options) as recorder:
        recorder.stderr.readline()
        time.sleep(seconds)
        killed = time.monotonic()
        recorder.send_signal(signal.SIGKILL)
    return killed


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    kill_recording(folder, 1.2)
    return folder


@pytest.mark.parametrize("count", [6, pytest.param(50, marks=pytest.mark.long)])
def test_kills_at_random_moments_lose_at_most_a_second(tmp_path, count):
    """Some land while the trace is being closed, and some after."""
    moments = random.Random(7)
    folders = {tmp_path / str(number): moments.uniform(0, 1.6) for number in range(count)}
    with ThreadPoolExecutor(4) as pool:
        kills = list(pool.map(lambda item: kill_recording(*item, "--duration", "1500ms"), folders.items()))
    rates = []
    for folder, killed_at in zip(folders, kills, strict=True):
        recover(folder)
        points = samples(folder).get("memory_read_bytes [package 0]", [(0, 0)])
        with otf2.reader.open(str(folder / "traces.otf2")) as trace:
            start = trace.definitions.clock_properties.global_offset / 1e9
        assert killed_at - start - points[-1][0] < 1
        rates += [rate(points)] if len(points) >= 50 else []
    assert len(rates) >= count // 3 and rates == pytest.approx([READS] * len(rates), rel=0.01)


def test_report_points_to_recover_and_then_says_that_it_was_used(killed, tmp_path):
    folder = shutil.copytree(killed, tmp_path / "copy")
    assert "uncore-trace recover" in uncore_trace("report", folder, status=1).stderr
    assert "unfinished recording" in uncore_trace("record", *SIMULATE, "-o", folder, "--", "true", status=1).stderr
    uncore_trace("recover", folder)
    assert properties(folder)["RECOVERED"] == "true" and "recovered" in uncore_trace("report", folder).stdout
    assert "nothing to recover" in uncore_trace("recover", folder).stderr


@pytest.mark.parametrize("moves", range(5))
def test_an_interrupted_recovery_can_be_run_again(killed, tmp_path, moves):
    """It dies before each of the moves that put the archive in place, and before it removes the journal."""
    whole, folder = shutil.copytree(killed, tmp_path / "whole"), shutil.copytree(killed, tmp_path / "copy")
    script = f"""if True:
        import os, pathlib, sys
        from uncore_plugin.record.recovery import recover
        steps = iter(range({moves}))
        def die(event, arguments):
            if event == "os.rename" or (event == "os.remove" and str(arguments[0]).endswith("journal")):
                next(steps, None) is None and os._exit(9)
        sys.addaudithook(die)
        recover(pathlib.Path({str(folder)!r}))
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    recover(whole), recover(folder)
    assert samples(folder) == samples(whole)
    assert sorted(path.name for path in folder.iterdir()) == ["traces", "traces.def", "traces.otf2"]


def test_a_journal_that_is_cut_off_anywhere_gives_what_came_before(killed, tmp_path):
    journal, cuts = (killed / "journal").read_bytes(), random.Random(1)
    counts = []
    for size in sorted(cuts.randrange(4000, len(journal)) for _ in range(12)):
        (folder := tmp_path / str(size)).mkdir()
        (folder / "journal").write_bytes(journal[:size])
        counts.append(recover(folder)[0])
        assert sum(map(len, samples(folder).values())) == 2 * counts[-1]
    assert counts == sorted(counts) and counts[-1] > counts[0]


def test_a_damaged_journal_is_kept(killed, tmp_path):
    journal = bytearray((killed / "journal").read_bytes())
    journal[len(journal) // 2] ^= 0xFF
    (tmp_path / "journal").write_bytes(journal)
    assert "damaged" in uncore_trace("recover", tmp_path).stderr
    assert (tmp_path / "journal.damaged").read_bytes() == journal and "damaged" in properties(tmp_path)["WARNINGS"]


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "before its first sample"), (b"hello", "not a journal"), (b"uncore-trace journal\n\2\0\0\0", "version 2")],
)
def test_what_is_no_journal_is_refused(tmp_path, content, words):
    (tmp_path / "journal").write_bytes(content)
    with pytest.raises(UncoreError, match=words):
        recover(tmp_path)


def test_a_running_recording_is_left_alone(tmp_path):
    with started("record", *SIMULATE, "-o", tmp_path):
        wait_for((tmp_path / "journal.reserve").exists)
        assert "still running" in uncore_trace("recover", tmp_path, status=1).stderr
        assert "another recording" in uncore_trace("record", *SIMULATE, "--force", "-o", tmp_path, status=1).stderr


@pytest.mark.parametrize("stored", sorted((TESTS / "stored").glob("*-v*")), ids=lambda path: path.name)
def test_what_earlier_releases_stored_still_opens(stored, tmp_path):
    """Each holds `-M memory` on the simulator, with --freeze, a pause and a region."""
    folder = shutil.copytree(stored, tmp_path / "copy")
    recover(folder)
    trace = read_trace(folder)
    assert [(each.name, each.package) for each in trace.series if "read" in each.name] == [
        ("memory_read_bytes", p) for p in (0, 1)
    ]
    assert trace.totals[0].mean_rate == pytest.approx(64 * READS, rel=0.01)
    assert "solve" in {row.region for row in trace.regions}
