"""The threads' own events as evidence, on programs whose true bytes are known."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from counted_programs import SERIES, Program, both_ways, drawn, judge, write
from otf2.enums import Base, InterruptGeneratorMode
from pytest import approx

from analysis_support import making, report
from scenarios import judge_bounds, summed
from stacks_support import FAULTS, built, sample
from support import SHARED_DATA, uncore_trace
from uncore_plugin import read_trace
from uncore_plugin.analysis.evidence import rows as rows_module
from uncore_plugin.analysis.evidence.events import OwnEvents

KNOWN = SHARED_DATA.parent / "known-answers"
SHORT = Program(
    call_s=np.array([1e-4, 2e-4, 5e-5]), rates=np.array([[9e9, 2e8, 3e9], [1e9, 1e8, 3e9]]), seen=np.ones(3), seconds=1
)
LONG = replace(SHORT, call_s=SHORT.call_s * 50, in_step=False)


def rows_of(program, folder, seed=0, **query):
    truth = write(program, folder, np.random.default_rng(seed))
    return truth, read_trace(folder).report(**query)["regions"]


@pytest.mark.parametrize("name", ["own event", "memory_write_bytes"])
def test_an_event_that_is_the_series_gives_shares_whatever_it_is_called(tmp_path, name):
    truth, rows = rows_of(replace(SHORT, event=name), tmp_path)
    reads = judge(truth.by_function[SERIES[0]], rows, SERIES[:1])
    assert reads.misplaced < 0.02 and all(reads.held) and reads.widest < 0.1
    assert {row["basis"] for row in rows if row["series"] == SERIES[0]} == {"events"}


def test_ratios_that_the_data_cannot_show_get_bounds_that_hold(tmp_path):
    truth, rows = rows_of(replace(SHORT, in_step=False, interval=0.01), tmp_path)
    writes = judge(truth.by_function[SERIES[1]], rows, SERIES[1:])
    assert writes.misplaced > 0.2 and all(writes.held)


def test_a_related_events_ratios_are_fitted_whatever_it_is_called(tmp_path):
    truth, rows = rows_of(replace(LONG, seen=np.array([0.125, 1, 0.5]), event=SERIES[0]), tmp_path)
    verdict = judge(both_ways(truth), rows)
    assert verdict.misplaced < 0.03 and all(verdict.held)


def test_code_that_writes_without_reading_gets_its_writes(tmp_path):
    truth, rows = rows_of(replace(LONG, rates=np.array([[9e9, 0, 3e9], [1e9, 1e9, 3e9]])), tmp_path)
    writes = [row for row in rows if row["series"] == SERIES[1]]
    assert summed(writes, "estimate")["f1"] == approx(truth.by_function[SERIES[1]]["f1"], rel=0.15)


def test_another_jobs_traffic_is_on_no_function(tmp_path):
    truth, rows = rows_of(replace(LONG, neighbour=0.3), tmp_path)
    assert judge(both_ways(truth), rows).misplaced < 0.03
    assert sum(row["estimate"] for row in rows if row["region"] is None) == approx(2 * truth.foreign, rel=0.15)
    assert "(no thread's events)" in uncore_trace("report", tmp_path).stdout


def test_traffic_to_a_package_without_threads_is_still_theirs(tmp_path):
    truth, rows = rows_of(replace(LONG, threads=1, remote=0.4), tmp_path)
    assert judge(truth.by_function[SERIES[0]], rows, SERIES[:1]).misplaced < 0.02


def test_ranks_in_step_get_their_own_counts(tmp_path):
    truth, rows = rows_of(SHORT, tmp_path, by="rank")
    reads = summed([row for row in rows if row["series"] == SERIES[0]], "estimate")
    assert [reads[f"MPI Rank {rank}"] for rank in range(4)] == approx(truth.by_thread, rel=0.002)


@pytest.mark.parametrize(
    ("events", "seeds", "most"),
    [
        ("reads", range(1000, 1004), 0.03),
        *(
            pytest.param(each, range(2000, 2040), most, marks=pytest.mark.long)
            for each, most in (("reads", 0.02), ("most", 0.02), ("demands", 0.04))
        ),
    ],
)
def test_drawn_programs(tmp_path, events, seeds, most):
    verdicts = []
    for seed in seeds:
        truth, rows = rows_of(drawn(np.random.default_rng(seed), events), tmp_path / str(seed), seed)
        verdicts.append(judge(both_ways(truth), rows))
    assert np.median([each.misplaced for each in verdicts]) < most
    assert np.mean([held for each in verdicts for held in each.held]) >= 0.85


@pytest.mark.long
@pytest.mark.shared_data
@pytest.mark.parametrize(("events", "most"), [("reads", 0.04), ("demands", 0.09)])
@pytest.mark.parametrize("program", ["hpcg", "lammps", "lulesh", "minife"])
def test_replays_of_real_programs(tmp_path, program, events, most):
    replay = [sys.executable, "-B", KNOWN / "replay.py", KNOWN / "replays" / f"{program}.npz", tmp_path]
    subprocess.run([*replay, "--events", events, "--seed", "7"], check=True)
    verdict = judge(json.loads((tmp_path / "truth.json").read_text()), report(tmp_path)["regions"])
    assert verdict.misplaced < most and verdict.worst_miss < 0.01 and (events != "reads" or verdict.widest < 0.15)


def sample_by_count(maker, thread, name, times_and_functions):
    new = maker.definitions
    generator = new.interrupt_generator(name, InterruptGeneratorMode.COUNT, Base.DECIMAL, 1, 5)
    for time, function in times_and_functions:
        context = new.calling_context(new.region(function), new.source_code_location("a.c", 1), None)
        maker.events[thread].append((time, "calling_context_sample", context, 2, generator))


def test_samples_by_count_alone_are_not_taken_for_time(tmp_path):
    """`burst` has three quarters of the events, in a hundredth of the time."""
    samples = [(step / 10 + at / 30000, "burst") for step in range(10) for at in range(1, 31)]
    samples += [(step / 10 + at / 110, "slow") for step in range(10) for at in range(1, 11)]
    with making(tmp_path) as maker:
        sample_by_count(maker, maker.thread(), "faults", samples)
        maker.series("moved", [(ms / 1000, 50 * sum(time <= ms / 1000 for time, _ in samples)) for ms in range(1001)])
    found = report(tmp_path)
    assert summed(found["regions"], "estimate") == approx({"burst": 15000, "slow": 5000}, rel=0.01)
    assert not found["region_times"] and "does not say how long" in str(found["warnings"])
    uncore_trace("report", tmp_path, "--html", tmp_path / "page.html")


def test_steady_samples_by_count_stand_for_time_and_say_so(tmp_path):
    with making(tmp_path) as maker:
        sample_by_count(maker, maker.thread(), "cycles", [(ms / 1000, "ab"[ms >= 250]) for ms in range(1000)])
    found = report(tmp_path)
    assert {row["region"]: row["exclusive_s"] for row in found["region_times"]} == approx({"a": 0.25, "b": 0.75})
    assert "sampled on cycles and not by time" in str(found["warnings"])


def test_guessed_callers_widen_only_the_bounds_that_depend_on_callers(tmp_path, monkeypatch):
    sample(tmp_path, built(FAULTS), 0.1, flags=("-g", "-c", "1"))

    def margin(by, guessed):
        monkeypatch.setattr(rows_module, "OwnEvents", lambda **rest: OwnEvents(**rest | {"guessed": guessed}))
        found = read_trace(tmp_path).report(by=by)
        heavy = next(row for row in found["regions"] if row["region"] == "heavy")
        return (heavy["estimate"] - heavy["estimate_low"]) / sum(summed(found["regions"], "estimate").values())

    assert margin("function", 0.1) == margin("function", 0.0)
    assert margin("own-function", 0.1) - margin("own-function", 0.0) == approx(0.1, abs=0.01)


@pytest.mark.parametrize("late_s", [0, -1e-4, 2e-4])
def test_events_that_come_at_the_start_of_each_call_stay_in_it(tmp_path, late_s):
    """Calls of 0.51 ms have all their faults in the first 10 us, and the series' clock may be a little off."""
    faults = np.tile([60, 15, 0], 1000)
    edges, so_far = np.arange(3001) * 0.00051 + 0.001, np.cumsum([0, *faults])
    with making(tmp_path) as maker:
        metric, thread = maker.own_metric("faults", unit="#"), maker.thread()
        for call in range(3000):
            for kind, edge in (("enter", call), ("leave", call + 1)):
                maker.counted(thread, metric, (edges[edge], int(so_far[edge])))
                maker.event(thread, kind, edges[edge], ("heavy", "light", "none")[call % 3])
        times = np.arange(155) / 100
        values = so_far[np.searchsorted(edges[:-1] + 1e-5 + late_s, times)]
        maker.series("page-faults [package 0]", list(zip(times.tolist(), values.tolist(), strict=True)), unit="events")
    rows = [row for row in report(tmp_path)["regions"] if row["package"] == 0 and row["region"]]
    assert summed(rows, "estimate") == approx({"heavy": 60_000, "light": 15_000, "none": 0}, abs=300)


@pytest.mark.parametrize("seed", range(30, 34))
def test_the_bounds_hold_for_a_related_counter_whose_events_come_in_bursts(tmp_path, seed):
    """Each region has its own bytes for an event, and all of a call's events come in its first 10 us."""
    random, names = np.random.default_rng(seed), ("heavy", "light", "few")
    calls, ratios = 1500, random.uniform(80, 400, 3)
    lengths = np.resize(random.uniform(0.3, 1, 3) * 10 ** random.uniform(-3, -2), calls) * random.lognormal(
        0, 0.1, calls
    )
    edges, events = np.cumsum([0.001, *lengths]), np.resize([600, 150, 10], calls)
    so_far, moved = np.cumsum([0, *events]), np.cumsum([0, *(events * np.resize(ratios, calls))])
    with making(tmp_path) as maker:
        metric, thread = maker.own_metric("misses", unit="#"), maker.thread()
        for call in range(calls):
            for kind, edge in (("enter", call), ("leave", call + 1)):
                maker.counted(thread, metric, (edges[edge], int(so_far[edge])))
                maker.event(thread, kind, edges[edge], names[call % 3])
        times = np.arange(0, edges[-1] + 0.002, 0.002)
        values = moved[np.searchsorted(edges[:-1] + 1e-5, times)].astype(int)
        maker.series("memory_read_bytes [package 0]", list(zip(times.tolist(), values.tolist(), strict=True)))
    rows = [row for row in report(tmp_path)["regions"] if row["series"] == "memory_read_bytes" and row["region"]]
    truth = dict(zip(names, events[:3] * ratios * calls / 3, strict=True))
    assert judge_bounds(truth, rows).worst_miss < 0.005


@pytest.mark.parametrize("counters", [("misses", "cycles"), ("r1", "r2")])
def test_threads_own_counters_divide_regions_that_always_run_in_one_order(tmp_path, counters):
    """A step of 1 ms has a region with 90 lines and one with 10, and the package's counter is read every 10 ms."""
    steps = {"misses": (90, 10), "cycles": (500, 500), "r1": (90, 0), "r2": (0, 10)}
    with making(tmp_path) as maker:
        metrics = {name: maker.own_metric(name, unit="#") for name in counters}
        for _ in range(2):
            thread, so_far = maker.thread(), dict.fromkeys(counters, 0)
            for half in range(1000):
                for kind, time in (("enter", half / 2000), ("leave", (half + 1) / 2000)):
                    for name in counters:
                        so_far[name] += steps[name][half % 2] * (kind == "leave")
                        maker.counted(thread, metrics[name], (time, so_far[name]))
                    maker.event(thread, kind, time, "ab"[half % 2])
        maker.series("memory_read_bytes [package 0]", [(ms / 1000, 64 * 200 * ms) for ms in range(0, 501, 10)])
    rows = [row for row in report(tmp_path)["regions"] if row["series"] == "memory_read_bytes" and row["region"]]
    assert summed(rows, "estimate") == approx({"a": 64 * 90_000, "b": 64 * 10_000}, rel=0.001)
    assert {row["basis"] for row in rows} == {"events"}
