"""Threads' own counters, on real software events."""

import json
import os
import resource
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import pytest
from pytest import approx

from api_support import FAULTS, events_of, in_threads, inclusive, python, touch
from engine_support import properties
from support import uncore_trace
from uncore_plugin import Session, UncoreWarning, UsageError
from uncore_plugin._native.thread_counters import ThreadCounters


def test_a_region_that_touches_n_pages_gets_n_faults(tmp_path):
    with Session(events=[FAULTS, "task-clock"], output=tmp_path) as session:
        with session.region("outer"):
            touch(3000)
            began = time.thread_time()
            with session.region("inner"):
                touch(10_000)
            spent = time.thread_time() - began
        assert session.read()[FAULTS] == approx(13_000, rel=0.01)
    rows = json.loads(uncore_trace("report", tmp_path, "--json").stdout)["regions"]
    found = {row["region"]: (row["exclusive"], row["inclusive"]) for row in rows if row["series"] == FAULTS}
    assert found["inner"] == approx((10_000, 10_000), rel=0.01)
    assert found["outer"] == approx((3000, 13_000), rel=0.01)
    assert inclusive(session.trace, "task-clock")["inner"] >= 0.5 * spent * 1e9 * float(session.trace.series[1].scale)
    assert session.read()[FAULTS] == session.trace.totals[0].total
    events = events_of(tmp_path)["MainThread"]
    for (counted_at, counts), (at, what) in pairwise(events):
        assert isinstance(what, dict) or (counted_at, list(counts)) == (at, [FAULTS, "task-clock"])


def test_two_threads_get_their_own_counts():
    barrier = threading.Barrier(2)

    def work(pages):
        session.register_thread()
        with session.region("work"):
            barrier.wait()
            touch(pages)
            barrier.wait()

    with Session(events=FAULTS) as session:
        in_threads(lambda: work(4000), lambda: work(9000), names=["small", "large"])
        assert session.read().where(thread="large")[FAULTS] == approx(9000, rel=0.01)
        assert session.read().where(thread="MainThread")[FAULTS] < 200
    rows = {row.location: row.inclusive for row in session.trace.regions if row.region == "work"}
    assert rows == approx({"process: small": 4000, "process: large": 9000}, rel=0.01)


def test_a_paused_stretch_counts_nothing_and_is_marked(tmp_path):
    with Session(events=FAULTS, output=tmp_path) as session, session.region("work"):
        touch(4000)
        session.pause()
        session.pause()
        began, before = time.monotonic_ns(), session.read()
        touch(20_000)
        assert session.read().counts == before.counts
        length = time.monotonic_ns() - began
        session.resume()
        session.resume()
        touch(3000)
    assert inclusive(session.trace)["work"] == approx(7000, rel=0.01)
    events = events_of(tmp_path)["MainThread"]
    (place,) = [index for index, (_, what) in enumerate(events) if "paused" in what]
    assert length <= events[place][1]["paused"] <= events[place][0] - events[place - 2][0]
    assert events[place - 1][1] == events[place - 2][1]
    assert any("paused" in warning for warning in session.trace.warnings)


def test_a_thread_that_is_registered_in_a_pause_waits_for_its_end():
    with Session(events=FAULTS, paused=True) as session, ThreadPoolExecutor(1, "pool", session.register_thread) as pool:
        pool.submit(touch, 5000).result()
        assert session.read()[FAULTS] == 0
        session.resume()
        pool.submit(touch, 3000).result()
        assert session.read().where(thread="pool_0")[FAULTS] == approx(3000, rel=0.01)


@pytest.mark.parametrize("identify", [threading.current_thread, threading.get_native_id])
def test_another_thread_is_counted_only_while_it_is_registered(identify):
    with Session(events=FAULTS) as session, ThreadPoolExecutor(1, "pool") as pool:
        worker = pool.submit(identify).result()
        for _ in range(2):
            pool.submit(touch, 1000).result()
            session.register_thread(worker)
            session.register_thread(worker)
            pool.submit(touch, 3000).result()
            session.unregister_thread(worker)
    assert session.read().where(thread="pool_0")[FAULTS] == approx(6000, rel=0.01)
    assert session.trace.totals[1].total == approx(6000, rel=0.01)


def test_a_thread_without_counters_gets_no_zero_but_a_warning():
    with pytest.warns(UncoreWarning, match="stray entered regions but had no counters"):  # noqa: SIM117
        with Session(events=FAULTS) as session:
            in_threads(session.region("work")(lambda: touch(1000)), names=["stray"])
    assert not session.read().where(thread="stray")
    assert "work" not in inclusive(session.trace)


@pytest.mark.parametrize("thread", [threading.Thread(), os.getppid(), threading.get_ident(), -1, "main"], ids=type)
def test_only_running_threads_of_this_process_can_be_registered(thread):
    with Session(events=FAULTS) as session, pytest.raises(UsageError, match="thread"):
        session.register_thread(thread)


def test_kernel_and_user_mode_add_up_to_what_getrusage_says():
    if os.geteuid():
        pytest.skip("kernel mode needs privilege")
    with Session(events="page-faults,page-faults:u,page-faults:k") as session, open("/dev/zero", "rb", 0) as zeros:
        import mmap

        memory = mmap.mmap(-1, 5000 * mmap.PAGESIZE, mmap.MAP_PRIVATE)
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        with session.region("work"):
            zeros.readinto(memory)
            touch(3000)
        faults = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before
    found = [inclusive(session.trace, f"page-faults{mode}")["work"] for mode in ("", ":u", ":k")]
    assert found == approx([faults, 3000, 5000], rel=0.01)


def test_an_ordinary_user_counts_in_user_mode(tmp_path):
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip() != "2":
        pytest.skip("kernel.perf_event_paranoid is not 2")
    program = """
        import warnings
        with Session(events="page-faults:u", sample_addresses=True) as session:
            pass
        session.trace.regions  # everything is imported while it can still be read
        if os.geteuid() == 0:
            os.chdir("/")
            os.setuid(65534)
        with warnings.catch_warnings(record=True) as caught:
            with Session(events="page-faults,task-clock", sample_addresses=True) as session, session.region("work"):
                touch(5000)
                sum(range(3_000_000))
        print(*(warning.message for warning in caught), sep="\\n")
        assert 4950 <= next(row.inclusive for row in session.trace.regions if row.region == "work") <= 5050
        assert session.trace.addresses.samples > 0
        for arguments in ({"events": "context-switches"}, {"events": "page-faults:k"}):
            try:
                Session(**arguments)
            except UncoreError as error:
                print(error)
    """
    said = python(program, tmp_path).stdout
    assert "page-faults: only user mode is counted" in said
    assert "Addresses were sampled in user mode only" in said
    assert "cannot count context-switches: it needs kernel mode" in said
    assert "cannot count page-faults:k: it needs kernel mode" in said


def test_multiplexed_increments_are_scaled_by_their_own_running_time():
    """A pipe stands in for a core PMU's group: count, time enabled, time running, values."""
    source, feed = os.pipe2(os.O_NONBLOCK)
    counters = ThreadCounters([(source, [[0], [0, 1]])], [0, 1000])

    def answer(*words):
        os.write(feed, struct.pack("5Q", 2, *words))
        return counters.values()

    assert answer(100, 0, 0, 0) == [None, None]
    assert answer(200, 50, 10, 1) == [44, 1004]
    assert answer(300, 150, 20, 3) == [56, 1006]
    assert answer(400, 150, 20, 3) == [56, 1006]
    assert answer(500, 250, 25, 4) == [68, 1008]
    assert counters.times() == [(500, 250)] * 2
    assert (counters.values(), counters.failures) == ([None, None], 1)
    os.close(source), os.close(feed)


@pytest.mark.filterwarnings("ignore::uncore_plugin.UncoreWarning")
def test_pausing_unregistering_and_closing_under_busy_threads_keeps_the_trace_in_order(tmp_path):
    done = threading.Event()

    def work():
        session.register_thread()
        while not done.is_set():
            with session.region("outer"), session.region("inner"):
                touch(100)

    with Session(events=FAULTS, output=tmp_path, sample_addresses=True) as session:
        workers = [threading.Thread(target=work, name=f"worker {number}", daemon=True) for number in range(3)]
        for worker in workers:
            worker.start()
        for worker in workers * 3:
            session.pause()
            session.unregister_thread(worker)
            session.resume()
            session.register_thread(worker)
            time.sleep(0.01)
    done.set()
    for worker in workers:
        worker.join()
        events = [what for _, what in events_of(tmp_path)[worker.name]]
        counts = [what[FAULTS] for what in events if isinstance(what, dict) and FAULTS in what]
        assert counts == sorted(counts)
        assert counts[-1] == session.read().where(thread=worker.name)[FAULTS]
        assert events.count("+inner") == events.count("-inner") > 0


@pytest.mark.parametrize(("register", "ends"), [(False, False), (False, True), (True, False), (True, True)])
def test_work_in_threads_that_are_not_registered_is_said_to_be_left_out(tmp_path, register, ends):
    """A pool's thread outlives the session, as OpenMP's do. Another is gone before anyone looks."""
    source = f"""
        from concurrent.futures import ThreadPoolExecutor
        def work():
            while time.thread_time() < 0.05:
                pass
        with Session(events="page-faults:u", output="t") as session:
            pool = ThreadPoolExecutor(1, initializer=session.register_thread if {register} else None)
            pool.submit(work).result()
            if {ends}:
                pool.shutdown()
    """
    for text in (python(source, tmp_path).stderr, properties(tmp_path / "t")["WARNINGS"]):
        assert ("left out of page-faults:u" in text) != register
