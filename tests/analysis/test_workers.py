"""Results come in the order of their pieces, whatever the size of the batches."""

import signal
import subprocess
import sys
import threading

import pytest

from support import mpirun, needs
from uncore_plugin.analysis.hosts.workers import on_all_cores

COUNTS = [0, 1, 131, 5003]


@pytest.mark.parametrize("pieces", COUNTS)
def test_processes(pieces):
    assert list(on_all_cores(lambda piece: -piece, pieces)) == [-piece for piece in range(pieces)]


def test_ctrl_c_while_the_pool_starts_stays_ctrl_c(monkeypatch):
    def interrupted(thread, start=threading.Thread.start):
        if threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)
        start(thread)

    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    monkeypatch.setattr("threading.Thread.start", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            list(on_all_cores(abs, 10))
    finally:
        signal.signal(signal.SIGINT, before)


@needs("mpirun")
def test_ranks():
    program = f"""
from uncore_plugin.analysis.hosts.workers import Ranks
ranks = Ranks()
for pieces in {COUNTS}:
    results = list(ranks(lambda piece: -piece, pieces))
    if ranks.is_first:
        print(results == [-piece for piece in range(pieces)])
"""
    printed = subprocess.check_output(mpirun("-n", 3, sys.executable, "-c", program), text=True, timeout=60)
    assert printed.split() == ["True"] * len(COUNTS)
