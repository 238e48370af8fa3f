"""What the tests of `stat`'s intervals share."""

import subprocess

import pytest

from engine_support import simulated_rate
from support import UNPACKED
from uncore_plugin.analysis.live.intervals import Interval
from uncore_plugin.analysis.summary.records import SeriesSummary
from uncore_plugin.analysis.summary.summary import Summary

STAT = ("stat", "--simulate", "haswell-ep")
CHANNELS = (0, 1, 4, 5)
CONTROLS = {"memory_read_bytes": 0x304, "memory_write_bytes": 0xC04}
needs_prometheus = pytest.mark.skipif(
    not (UNPACKED / "usr/bin/promtool").exists(), reason="needs Prometheus, which `make test-all` unpacks"
)


def bytes_a_second(name, package, channels=CHANNELS):
    return 64 * simulated_rate(package, CONTROLS[name], channels)


def check_with_promtool(text):
    command = [UNPACKED / "usr/bin/promtool", "check", "metrics"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def series(name, rate, package=0, box="", unit="B", incomplete=False):
    """Over one second. No rate is "not counted"."""
    counted = float(rate is not None)
    figures = {"total": rate, "mean_rate": rate, "counted_s": counted, "counted_fraction": counted}
    return SeriesSummary(name, "node", package, box, "", unit, 2, incomplete=incomplete, **figures)


def interval_of(rows, metrics=(), limits=(), warnings=()):
    """The first of a recording on hardware, but that each series has a total of 7."""
    summary = Summary(simulated=False, series=rows, metrics=metrics, limits=limits)
    times = {"time": 1.8e9, "elapsed_s": 1.0, "length_s": 1.0}
    return Interval(summary=summary, totals=[7] * len(rows), host="node", warnings=warnings, **times)
