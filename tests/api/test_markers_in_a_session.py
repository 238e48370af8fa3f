"""A session takes the markers of Python, C, Kokkos and LIKWID beside its own regions."""

import ctypes
import mmap
import os
import subprocess
import threading

import pytest
from pytest import approx

from support import uncore_trace
from uncore_plugin import Session, region, region_work

PAGES = 2000
SOURCE = """
#include <pthread.h>
#include <uncore_trace.h>

static void *visit(void *count) {
    for (long i = 0; i < (long)count; i++) {
        uncore_region_begin("worker");
        uncore_region_work("worker", 2, "cells", 0);
        uncore_region_end("worker");
    }
    return 0;
}

void in_threads(long count) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, visit, (void *)count);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
}

void touch(char *memory, long pages) {
    uncore_region_begin("touch");
    for (long i = 0; i < pages; i++) memory[4096 * i] = 1;
    uncore_region_end("touch");
}
"""


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    path = tmp_path_factory.mktemp("extension") / "extension.so"
    flags = uncore_trace("config", "--cflags", "--libs").stdout.split()
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, *flags], input=SOURCE, text=True, check=True)
    return path


@region("decorated")
def decorated_before_any_session():
    region_work("decorated", 500, "cells")


def calls(session, by="path"):
    return {row["region"]: row["calls"] for row in session.trace.report(by)["region_times"]}


def work(session):
    return {(row["region"], row["unit"]): row["amount"] for row in session.trace.report()["work"]}


def test_pythons_markers_nest_in_the_sessions_regions():
    decorated_before_any_session()
    with Session(events="task-clock") as session, session.region("outer"):
        for _ in range(3):
            decorated_before_any_session()
        region_work("outer", 7, "steps")
        with region("outer"):
            pass
    decorated_before_any_session()
    assert calls(session) == {"outer": 1, "outer > decorated": 3, "outer > outer": 1}
    assert work(session) == {("decorated", "cells"): 1500, ("outer", "steps"): 7}


def test_a_marker_in_c_gets_the_threads_exact_count(extension):
    memory = mmap.mmap(-1, PAGES * 4096)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    touch, start = ctypes.CDLL(extension).touch, ctypes.byref(ctypes.c_char.from_buffer(memory))
    with Session(events="page-faults") as session, session.region("python"):
        touch(start, ctypes.c_long(PAGES))
    (row,) = [row for row in session.trace.regions if row.region == "touch"]
    assert row.estimate_low == row.estimate == approx(PAGES, abs=3)
    assert calls(session) == {"python": 1, "python > touch": 1}


@pytest.mark.filterwarnings("ignore::uncore_plugin.UncoreWarning")
def test_compiled_threads_need_no_gil(extension):
    """PyDLL keeps the GIL while the threads run, so a marker that waited for it would never return."""
    with Session(events="task-clock") as session:
        for _ in range(5):
            ctypes.PyDLL(extension).in_threads(ctypes.c_long(2000))
            ctypes.CDLL(extension).in_threads(ctypes.c_long(2000))
    assert calls(session) == {"worker": 80_000} and work(session) == {("worker", "cells"): 160_000}


def test_kokkos_and_likwid_reach_it_through_their_library():
    with Session(events="task-clock") as session:
        library, kernel = ctypes.CDLL(uncore_trace("config", "--preload").stdout.strip()), ctypes.c_uint64()
        library.likwid_markerStartRegion(b"likwid")
        library.kokkosp_push_profile_region(b"pushed")
        library.kokkosp_begin_parallel_for(b"kernel", 0, ctypes.byref(kernel))
        library.kokkosp_end_parallel_for(kernel)
        library.kokkosp_pop_profile_region()
        library.likwid_markerStopRegion(b"likwid")
    assert list(calls(session)) == ["likwid", "likwid > pushed", "likwid > pushed > kernel"]


def test_every_running_session_takes_a_marker_but_only_its_own_regions():
    with Session(events="task-clock") as first, Session(events="task-clock") as second:
        with region("both"), first.region("first"):
            pass
        if not (child := os.fork()):
            with region("child"):
                os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    assert (calls(first), calls(second)) == ({"both": 1, "both > first": 1}, {"both": 1})


def test_a_thread_keeps_its_name_and_bad_work_is_told():
    def visit():
        session.register_thread()
        with region("work"):
            region_work("work", -1, "cells")

    with pytest.warns(UserWarning, match="work"), Session(events="task-clock") as session:
        (thread := threading.Thread(target=visit, name="helper")).start()
        thread.join()
    assert calls(session, "thread") == {"process: helper": 1} and "work" not in session.trace.report()
