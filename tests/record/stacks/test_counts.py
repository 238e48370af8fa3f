"""Samples by count: their periods, their place in the trace, and the threads that they follow."""

import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from fractions import Fraction

import pytest
from pytest import approx

from analysis_support import report
from api_support import in_threads, touch
from engine_support import started, wait_for
from scenarios import summed
from stacks_support import FAULTS, OWN_FAULTS, built, sample, seconds
from support import ENVIRONMENT, uncore_trace
from uncore_plugin import Session, UsageError
from uncore_plugin.events.model import Event, Scope, SeriesRequest
from uncore_plugin.plan.model import SampledCount
from uncore_plugin.record.stacks.periods import Periods

pytestmark = pytest.mark.filterwarnings("ignore:.*(user mode|kernel was not sampled)")
two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


def as_otf2_prints(folder):
    """The number of samples by their generator's name, mode and period."""
    definitions = subprocess.check_output(["otf2-print", "-G", folder / "traces.otf2"], text=True)
    pattern = r'INTERRUPT_GENERATOR +(\d+) +Name: "([^"]*)".*Mode: (\w+).*Period: (\d+)'
    generators = {number: (name, mode, int(period)) for number, name, mode, period in re.findall(pattern, definitions)}
    events = subprocess.check_output(["otf2-print", folder / "traces.otf2"], text=True)
    return Counter(generators[number] for number in re.findall(r'Interrupt Generator: "[^"]*" <(\d+)>', events))


def test_a_fixed_period_is_a_generator_by_count(tmp_path):
    truth = json.loads(sample(tmp_path, built(FAULTS), 0.5, flags=("-c", "97")).stdout)
    samples = as_otf2_prints(tmp_path)
    assert set(samples) == {("cpu-clock", "TIME", 10**9 // 997), ("page-faults", "COUNT", 97)}
    assert samples["page-faults", "COUNT", 97] == approx(sum(truth.values()) / 97, abs=3 * os.cpu_count())


def test_the_period_grows_with_the_count_and_the_weights_add_up(tmp_path):
    faults = "import mmap\nfor _ in range(900): mmap.mmap(-1, 4096 * 1000)[::4096] = bytes(1000)"
    sample(tmp_path, sys.executable, "-S", "-c", faults)
    by_count = {period: count for (_, mode, period), count in as_otf2_prints(tmp_path).items() if mode == "COUNT"}
    total = report(tmp_path)["series"][0]["total"]
    assert total > 900_000 and sum(by_count.values()) < total / 10 and len(by_count) > 1
    assert sum(period * count for period, count in by_count.items()) == approx(total, rel=0.005)


def test_few_events_are_each_sampled(tmp_path):
    sample(tmp_path, "true")
    found = report(tmp_path)
    assert as_otf2_prints(tmp_path)["page-faults", "COUNT", 1] == found["series"][0]["total"]
    assert all(row["estimate_low"] == row["estimate_high"] for row in found["regions"])


@pytest.mark.parametrize("lines_a_second", [2e6, 2e7, 2e8, 8e8])
def test_the_rate_of_a_memory_event_settles_near_that_of_time(lines_a_second):
    series = SeriesRequest("reads", (Event("r1", Scope.CORE, "cpu"),), "B", Fraction(64))
    periods, rates = Periods(SampledCount(series, True), None, 64), []
    for _ in range(300):
        rates.append(lines_a_second / periods.periods[periods.current])
        periods.update(round(rates[-1] / 10), 100)
    assert 100 < rates[-1] <= 2600 and len(set(rates[150:])) == 1


def test_a_large_node_opens_two_periods_only():
    series = SeriesRequest("reads", (Event("r1", Scope.CORE, "cpu"),), "B", Fraction(64))
    assert [len(Periods(SampledCount(series, True), None, cpus).periods) for cpus in (4, 512)] == [4, 2]


def test_sample_on_time_takes_no_other_samples(tmp_path):
    sample(tmp_path, built(FAULTS), 0.2, flags=("--sample-on", " Time"))
    assert {mode for _, mode, _ in as_otf2_prints(tmp_path)} == {"TIME"}
    assert {row["basis"] for row in report(tmp_path)["regions"]} == {"time"}


def test_an_event_to_sample_on_gets_a_series_of_its_own(tmp_path):
    words = ("record", "-e", "task-clock", "--command-only", "--sample-on", "minor-faults", "-o", tmp_path)
    truth = json.loads(uncore_trace(*words, "--", built(FAULTS), 0.2).stdout)
    rows = [row for row in report(tmp_path)["regions"] if row["series"] == "minor-faults"]
    assert summed(rows, "estimate")["heavy"] == approx(truth["heavy"], rel=0.02)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("-c", "0"), "positive whole number"),
        (("--sample-on", "time,page-faults"), "no other event"),
        (("--sample-on", "time", "-c", "5"), "no effect"),
        (("--sample-on", "task-clock"), "it is time"),
        (("--sample-on", "page-fault"), "page-faults"),
        (("--sample-on", ","), "empty"),
        (("--simulate", "haswell-ep", "-M", "memory", "--sample-on", "memory_read_bytes"), "which thread"),
    ],
)
def test_what_cannot_be_sampled_is_refused_before_the_command_runs(tmp_path, words, said):
    done = uncore_trace("record", *OWN_FAULTS, *words, "-o", "t", "--", "touch", "ran", cwd=tmp_path, status=2)
    assert said in done.stderr and not list(tmp_path.iterdir())


def test_a_pause_is_left_out_of_the_series_and_the_samples(tmp_path):
    program = "import mmap, os, signal, time\n"
    program += "def touch(pages): mmap.mmap(-1, 4096 * pages)[::4096] = bytes(pages)\n"
    program += "def tell(number): os.kill(os.getppid(), number); time.sleep(0.3)\n"
    program += "touch(3000); tell(signal.SIGUSR1); touch(20000); tell(signal.SIGUSR2); touch(5000)"
    sample(tmp_path, sys.executable, "-S", "-c", program)
    found = report(tmp_path)
    assert 8000 < found["series"][0]["total"] < 11_000 and "paused" in str(found["warnings"])
    assert sum(summed(found["regions"], "estimate").values()) == approx(found["series"][0]["total"], abs=20)


def test_where_the_ring_overflows_smaller_or_rarer_samples_stand_in(tmp_path):
    """The recorder is stopped while the program makes far more faults than the ring has room for: once while each
    fault is sampled, and once when the period has grown."""
    program = "import mmap, os, signal, time\n"
    program += "for thousands in 50, 200:\n"
    program += "    time.sleep(0.3); os.kill(os.getppid(), signal.SIGSTOP)\n"
    program += "    for _ in range(thousands): mmap.mmap(-1, 4096 * 1000)[::4096] = bytes(1000)\n"
    program += "    os.kill(os.getppid(), signal.SIGCONT)"
    sample(tmp_path, sys.executable, "-S", "-c", program, flags=("--call-graph", "dwarf"))
    by_count = {period: count for (_, mode, period), count in as_otf2_prints(tmp_path).items() if mode == "COUNT"}
    found = report(tmp_path)
    total = found["series"][0]["total"]
    assert by_count[1] > 50_000 and by_count[23] < 200_000 / 23 / 2
    assert sum(period * count for period, count in by_count.items()) == approx(total, rel=0.01)


def test_lost_samples_of_a_fixed_period_widen_the_bounds(tmp_path):
    script = f"sleep 0.2; kill -STOP $PPID; {built(FAULTS)} 4; kill -CONT $PPID"
    truth = json.loads(sample(tmp_path, "sh", "-c", script, flags=("-g", "-c", "1")).stdout)
    found = report(tmp_path)
    assert summed(found["regions"], "estimate")["heavy"] < 0.9 * truth["heavy"]
    assert summed(found["regions"], "estimate_high")["heavy"] >= truth["heavy"]
    assert "of page-faults were lost" in str(found["warnings"])


def as_rank(rank, ranks, cpu, *words, **options):
    launcher = {"OMPI_MCA_ess_base_jobid": str(os.getpid()), "OMPI_COMM_WORLD_RANK": str(rank)}
    launcher |= {f"OMPI_COMM_WORLD_{name}": str(ranks) for name in ("SIZE", "LOCAL_SIZE")}
    command = ["taskset", "-c", str(cpu), sys.executable, "-m", "uncore_plugin", *map(str, words)]
    return subprocess.Popen(command, env=ENVIRONMENT | launcher, stdout=subprocess.PIPE, **options)


@two_cpus
def test_a_rank_that_leaves_its_cpus_is_followed_there(tmp_path):
    first, second, *_ = sorted(os.sched_getaffinity(0))
    record = ("record", "-g", *OWN_FAULTS, "-o", tmp_path, "--")
    ranks = [
        as_rank(0, 2, first, *record, "true"),
        as_rank(1, 2, first, *record, "taskset", "-c", second, built(FAULTS), 2),
    ]
    truth = json.loads([each.communicate()[0] for each in ranks][1])
    found = report(tmp_path)
    assert found["series"][0]["total"] == approx(sum(truth.values()), abs=500)
    assert summed(found["regions"], "estimate")["heavy"] == approx(truth["heavy"], rel=0.15)
    assert summed(found["regions"], "estimate_high")["heavy"] >= truth["heavy"]


def test_several_workers_give_each_sample_once(tmp_path, monkeypatch):
    monkeypatch.setattr("uncore_plugin.record.stacks.sampler._SAMPLES_A_WORKER", 500)
    with Session(events="page-faults", sample_stacks="fp", sample_period=1, output=tmp_path) as session:
        in_threads(*[lambda: (session.register_thread(), touch(20_000))] * 3)
    assert as_otf2_prints(tmp_path)["page-faults", "COUNT", 1] == approx(session.read()["page-faults"], abs=100)


def test_a_session_samples_stacks_inside_its_regions(tmp_path):
    with Session(events="page-faults", sample_stacks=True, output=tmp_path) as session:
        with session.region("many"):
            touch(6000)
        with session.region("busy"):
            end = time.thread_time() + 0.1
            while time.thread_time() < end:
                pass
    by_region, by_both = report(tmp_path), report(tmp_path, "--by", "region,function")
    assert {row["basis"] for row in by_region["regions"]} == {"exact"}
    within = [row for row in by_both["regions"] if row["keys"]["region"] == "many"]
    assert max(row["estimate"] for row in within) == approx(6000, abs=30) and within[0]["basis"] == "events"
    assert len(seconds(report(tmp_path, "--by", "thread"))) == 1


@pytest.mark.parametrize("arguments", [{"sample_on": "page-faults"}, {"sample_stacks": "lbr"}, {"sample_period": 5}])
def test_a_session_refuses_sampling_arguments_without_effect(arguments):
    with pytest.raises(UsageError, match="sample_stacks"):
        Session(events="page-faults", **arguments)


@pytest.mark.long
def test_recover_keeps_the_samples_by_count(tmp_path):
    with subprocess.Popen([built(FAULTS), "60", "0.3"]) as process:
        try:
            with started("record", "-e", "page-faults", "-g", "-p", process.pid, "-o", tmp_path) as recorder:
                wait_for((tmp_path / "journal").exists)
                time.sleep(2.5)
                recorder.kill()
        finally:
            process.kill()
    uncore_trace("recover", tmp_path)
    found = report(tmp_path)
    estimates = summed(found["regions"], "estimate")
    assert estimates["heavy"] > 3 * estimates["light"] > 0 == estimates.get("none", 0)


@pytest.mark.core_pmu
def test_instructions_are_sampled_on_a_real_pmu(tmp_path):
    words = ("record", "-g", "-e", "instructions:u", "-o", tmp_path, "--")
    loop = ("awk", "BEGIN { for (i = 0; i < 2e7; i++) sum += i }")
    uncore_trace(*words, *loop)
    perf = subprocess.run(["perf", "stat", "-x,", "-e", "instructions:u", *loop], capture_output=True, text=True)
    found = report(tmp_path)
    assert found["series"][0]["total"] == approx(int(perf.stderr.partition(",")[0]), rel=0.02)
    assert sum(summed(found["regions"], "estimate").values()) == approx(found["series"][0]["total"], rel=0.05)


@pytest.mark.core_pmu
def test_a_real_cores_reads_match_a_stream_or_are_said_not_to_count(tmp_path):
    stream = "import numpy as np\na = np.ones(2**27)\nfor _ in range(16): a.sum()"
    uncore_trace("record", "-g", "-o", tmp_path, "--", sys.executable, "-c", stream)
    found = report(tmp_path)
    reads = [each["total"] for each in found["series"] if each["name"] == "thread_memory_read_bytes"]
    assert reads == [approx(16 * 2**30, rel=0.25)] or (not reads and re.search("counted nothing|No memory", str(found)))
