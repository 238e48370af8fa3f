"""`merge`, checked with otf2-print and the `otf2` reader."""

import json
import re
import resource
import shutil
import subprocess
from collections import Counter
from fractions import Fraction

import numpy as np
import otf2
import pytest
from pytest import approx

from analysis_support import reference_samples, report
from support import SHARED_DATA, needs, uncore_trace
from uncore_plugin import Session, read_trace
from uncore_plugin.trace.format.chunks import Chunk, ChunkKind, Header, LaneLayout, Status
from uncore_plugin.trace.format.members import Member
from uncore_plugin.trace.write.writer import TraceWriter

SECOND, DATE = 10**9, 1_800_000_000 * 10**9


def node(folder, host, rate=1000, start=50 * SECOND, date=DATE, seconds=4, warnings=(), **properties):
    """Two packages, sampled ten times a second. The second counts twice as fast."""
    lanes = tuple(LaneLayout(package, (Member("memory", package, "", "B", Fraction(64)),)) for package in (0, 1))
    texts = {name: json.dumps(value) for name, value in {"FORMAT_VERSION": 1, **properties}.items()}
    writer = TraceWriter(folder, Header(host, lanes, start, date, texts))
    for package in (0, 1):
        rows = [
            [start + tick * SECOND // 10, 0, tick * rate * (1 + package) // 10, 0] for tick in range(seconds * 10 + 1)
        ]
        writer.write(Chunk(ChunkKind.ROWS, package, np.array(rows, np.uint64).tobytes()))
    writer.write(Status(dropped_samples=len(warnings), warnings=warnings).to_chunk())
    writer.close()
    return folder


def clocks(monotonic, cycles=0, raw=0, **more):
    return {"monotonic": monotonic, "cycles": cycles, "raw": raw, "realtime": DATE, "spread_ns": 2000, **more}


def printed(anchor, *flags):
    done = subprocess.run(["otf2-print", *flags, anchor], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def starts(folder):
    return {each.host: each.time[0] for each in read_trace(folder).series}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster") / "run"
    synchronised = {"CLOCKS": clocks(0, maximum_error_ns=1_500_000), "INTERVAL_NS": 10**8}
    node(folder / "n1", "n1", 1000, start=900 * SECOND, date=DATE + SECOND // 4, **synchronised)
    node(folder / "n2", "n2", 1000, start=7 * SECOND, warnings=("A CPU went offline.",), **synchronised)
    node(folder / "n10", "n10", 4000, date=DATE + SECOND, SIMULATED=True, **synchronised)
    return folder


def test_nodes_keep_their_samples_on_a_common_axis(run, tmp_path):
    done = uncore_trace("merge", *run.iterdir(), "-o", tmp_path)
    assert "within 3 ms" in done.stderr and "simulator" in done.stderr
    printed(tmp_path / "traces.otf2", "-Werror", "-A")
    wanted = [
        (name, [(approx(time + shift), value) for time, value in rows])
        for host, shift in (("n1", 0.25), ("n2", 0), ("n10", 1))
        for (name, _), rows in reference_samples(run / host / "traces.otf2").items()
    ]
    found = [(name, rows) for (name, _), rows in reference_samples(tmp_path / "traces.otf2").items()]
    assert len(found) == 6 and all(series in found for series in wanted)
    assert starts(tmp_path) == {"n1": 0.25, "n2": 0, "n10": 1}


def test_report_shows_each_node_the_sum_and_the_imbalance(run, tmp_path):
    uncore_trace("merge", run, "-o", tmp_path)
    found, each = report(tmp_path), 64 * 3 * 1000 * 4
    (nodes,) = found["nodes"]
    assert [(row["host"], row["total"]) for row in nodes["hosts"]] == [("n1", each), ("n2", each), ("n10", 4 * each)]
    assert (nodes["total"], nodes["mean_rate"], nodes["imbalance"]) == approx((6 * each, 6 * each / 4, 1))
    assert found["simulated"] and found["time_axis"]["error_s"] == 0.003
    assert found["warnings"][0] == "On n2: A CPU went offline." and "1 sample could not" in found["warnings"][1]
    text = uncore_trace("report", tmp_path).stdout
    assert re.search(r"n10 +3.072 MB +768.0 kB/s +\+100.0%\n +sum +4.608 MB", text)
    assert "imbalance 100.0%" in text and "Time axis:" in text


def test_a_merged_trace_can_be_merged_again(run, tmp_path):
    uncore_trace("merge", run / "n1", run / "n10", "-o", tmp_path / "part")
    assert "within 3 ms" in uncore_trace("merge", tmp_path / "part", run / "n2", "-o", tmp_path / "all").stderr
    assert starts(tmp_path / "all") == {"n1": 0.25, "n2": 0, "n10": 1}
    definitions = printed(tmp_path / "all" / "traces.otf2", "-Werror", "-G")
    assert sum("NODE_PROPERTY" in line and "INTERVAL_NS" in line and "100000000" in line for line in definitions) == 3


def test_how_exact_the_axis_is(run, tmp_path):
    machine = {"MACHINE": {"boot_id": "b"}}
    first = node(tmp_path / "a", "a", **machine)
    stepped = node(tmp_path / "b", "b", start=51 * SECOND, date=DATE + 3 * SECOND, **machine)
    assert "exact, as all" in uncore_trace("merge", first, stepped, "-o", tmp_path / "one").stderr
    assert starts(tmp_path / "one") == {"a": 0, "b": 1}
    assert "unknown" in uncore_trace("merge", first, run / "n1", "-o", tmp_path / "two").stderr
    late = node(tmp_path / "c", "c", date=DATE + 100 * SECOND)
    assert "no moment in common" in uncore_trace("merge", first, late, "-o", tmp_path / "three").stderr
    assert "lined up" in uncore_trace("merge", first, late, "--align", "start", "-o", tmp_path / "four").stderr
    assert starts(tmp_path / "four") == {"a": 0, "c": 0}


def test_sessions_keep_their_threads_and_regions(tmp_path):
    wanted = []
    for name in ("first", "second"):
        session = Session(events=["page-faults"], metrics=["memory"], simulate="haswell-ep", output=tmp_path / name)
        with session, session.region("both"), session.region(name):
            bytearray(1 << 22)
        wanted += [(row.region, row.inclusive) for row in read_trace(tmp_path / name, series="page-faults").regions]
    uncore_trace("merge", tmp_path, "-o", tmp_path / "all")
    printed(tmp_path / "all" / "traces.otf2", "-Werror", "-A")
    merged = read_trace(tmp_path / "all")
    assert [(row.region, row.inclusive) for row in merged.regions if row.series == "page-faults"] == wanted
    assert any(warning.startswith("Recorded more than once") for warning in merged.warnings)


def test_a_full_disk_leaves_no_half_trace(tmp_path):
    long = node(tmp_path / "long", "n1", seconds=1000)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))}
    assert "cannot write" in uncore_trace("merge", long, "-o", tmp_path / "all", status=1, **limit).stderr
    assert list((tmp_path / "all").iterdir()) == []


def test_many_nodes_need_few_files(tmp_path):
    for number in range(40):
        node(tmp_path / "run" / f"n{number}", f"n{number}", seconds=1)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))}
    uncore_trace("merge", tmp_path / "run", "-o", tmp_path / "all", **limit)
    text = uncore_trace("report", tmp_path / "all", **limit).stdout
    assert text.count("192.0 kB ") == 40 and "7.680 MB" in text and "imbalance 0.0%" in text


def test_what_is_refused_harms_nothing(run, tmp_path):
    def refused(*words, status=2):
        return uncore_trace("merge", *words, status=status).stderr

    out = tmp_path / "out"
    assert "same recording" in refused(run / "n1", run / "n1" / "traces.otf2", "-o", out)
    assert "one of the inputs" in refused(run, run / "n1", "-o", run / "n1", "--force")
    assert "no such file" in refused(run / "n1", tmp_path / "nothing", "-o", out, status=1)
    assert not out.exists()
    uncore_trace("merge", run / "n1", "-o", out)
    assert "--force" in refused(run, "-o", out, status=1)
    shutil.copytree(run / "n2", tmp_path / "cut")
    (tmp_path / "cut/traces/1.evt").write_bytes((run / "n2/traces/1.evt").read_bytes()[:100])
    assert "1.evt" in refused(run / "n1", tmp_path / "cut", "-o", out, "--force", status=1)
    assert starts(out) == starts(run / "n1") == {"n1": 0}


@pytest.mark.shared_data
@pytest.mark.parametrize(
    "name",
    ["tracer-stencil4d-32", "ping-pong-otf2-papi", pytest.param("simple-mi300-example-run", marks=pytest.mark.long)],
)
def test_a_scorep_trace_keeps_every_definition_and_event(run, tmp_path, name):
    base, merged = SHARED_DATA / "otf2" / name / "traces.otf2", tmp_path / "traces.otf2"
    assert "--align start" in uncore_trace("merge", base, run / "n2", "-o", tmp_path, status=1).stderr
    assert "No thread ran on n2" in uncore_trace("merge", run / "n2", base, "--align=start", "-o", tmp_path).stderr
    for flags in (["-G"], ["-M", "-C", "--silent"], []):
        lost = Counter(printed(base, *flags)) - Counter(printed(merged, *flags))
        assert [line for line in lost if not line.startswith("CLOCK_PROPERTIES")] == []
    assert any("OTF2::MPI_COMMUNICATION_COMPLETE" in line for line in printed(merged, "-I"))
    assert [each.total for each in read_trace(tmp_path, series="memory").totals] == [256_000, 512_000]
    assert "not to two" in uncore_trace("merge", base, merged, run / "n1", "-o", tmp_path / "x", status=2).stderr


@pytest.mark.shared_data
def test_a_recording_follows_its_hosts_cycle_counter_and_clock_offsets(tmp_path):
    """By its own cycle counter quartz2 is 6.1 s from the trace's axis. The recording starts with rank 1's MPI_Init."""
    base = SHARED_DATA / "otf2" / "tracer-stencil4d-32" / "traces.otf2"
    with otf2.reader.open(str(base)) as trace:
        rate = trace.timer_resolution
        entry = next(e.time for at, e in trace.events if at._ref == 1 and isinstance(e, otf2.events.Enter))
    pairs = [re.match(r"CLOCK_OFFSET +1 +Time: (\d+), Offset: ([-+]?\d+)", line) for line in printed(base, "-C")]
    (early, early_offset), (late, late_offset) = [(int(pair[1]), int(pair[2])) for pair in pairs if pair]
    drift = Fraction(late_offset - early_offset, late - early)
    local = round((entry - early_offset + early * drift) / (1 + drift))
    assert abs(local - entry) / rate == approx(6.1, abs=0.1)
    readings = {"CLOCKS": clocks(50 * SECOND, local), "CLOCKS_AT_END": clocks(54 * SECOND, local + 4 * rate)}
    recording = node(tmp_path / "recording", "quartz2.example.org", **readings)
    assert "cycle counter" in uncore_trace("merge", recording, base, "-o", tmp_path / "all").stderr
    merged = read_trace(tmp_path / "all")
    init = merged.to_pandas("calls").query("location == 'MPI Rank 1: Master thread'").iloc[0]
    assert (merged.series[0].host, merged.series[0].time[0]) == ("quartz2", approx(init.start_s, abs=1e-8))
    row = next(row for row in merged.regions if row.region == "MPI_Init")
    assert (row.calls, row.rate_while_active) == (16, approx(64_000, rel=1e-4))


TOUCHER = """
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
void rest(void) { usleep(200000); }
void touch(void) {
    long page = sysconf(_SC_PAGESIZE);
    char *memory = mmap(0, 40000 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, 40000 * page, MADV_NOHUGEPAGE);
    for (long i = 0; i < 40000; i++) memory[i * page] = 1;
}
int main(void) { rest(); touch(); rest(); }
"""


@pytest.mark.system_wide
@needs("scorep")
@pytest.mark.parametrize("timer", ["", "clock_gettime", "gettimeofday"])
def test_a_real_scorep_run_under_record(tmp_path, timer):
    (tmp_path / "toucher.c").write_text(TOUCHER)
    subprocess.run(["scorep", "gcc", "toucher.c", "-o", "toucher"], cwd=tmp_path, check=True)
    settings = {"SCOREP_ENABLE_TRACING": "true", "SCOREP_EXPERIMENT_DIRECTORY": "scorep"}
    settings |= {"SCOREP_TIMER": timer} if timer else {}
    uncore_trace(
        "record", "-e", "page-faults", "-I", "1ms", "-o", "ours", "--", "./toucher", cwd=tmp_path, env=settings
    )
    uncore_trace("merge", "scorep", "ours", "-o", "all", cwd=tmp_path)
    printed(tmp_path / "all" / "traces.otf2", "-Werror", "-A")
    found = read_trace(tmp_path / "all")
    assert found.report()["time_axis"]["error_s"] < 1e-3
    assert sum(row.inclusive for row in found.regions if row.region == "touch") > 0.9 * 40_000


@pytest.mark.parametrize(
    ("name", "kind", "recorded", "booked", "words"),
    [
        ("solver", "solver", ["n2"], 384_000, "assumed to have run on n2"),
        ("localhost", "node", ["n2"], 384_000, "assumed to have run on n2"),
        ("n2.cluster", "computer", ["n2"], 384_000, "Time axis"),
        ("solver", "solver", ["n1", "n2"], 0, "names no hosts"),
        ("n7", "node", ["n2"], 0, "No thread ran on n2"),
    ],
)
def test_a_tracer_that_stores_no_host_name(run, tmp_path, name, kind, recorded, booked, words):
    """For 2 s, the two packages count 1000 and 2000 lines of 64 B a second."""
    with otf2.writer.open(str(tmp_path / "other"), timer_resolution=SECOND) as other:
        root = other.definitions.system_tree_node(name, class_name=kind)
        thread = other.event_writer("t", group=other.definitions.location_group("p", system_tree_parent=root))
        thread.enter(0, other.definitions.region("solve"))
        thread.leave(2 * SECOND, other.definitions.region("solve"))
    inputs = [tmp_path / "other", *(run / host for host in recorded)]
    done = uncore_trace("merge", *inputs, "--align", "start", "-o", tmp_path / "all")
    assert words in done.stderr and ("assumed" in done.stderr) == ("assumed" in words)
    rows = read_trace(tmp_path / "all", attribution="equal").regions
    assert sum(row.exclusive or 0 for row in rows if row.region == "solve") == approx(booked)
