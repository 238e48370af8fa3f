"""Counters, on real page faults and on the simulator."""

import math
import os
import time
import tracemalloc
from itertools import repeat

import numpy as np
import pytest
from pytest import approx

from api_support import FAULTS, in_threads, python, touch
from uncore_plugin import Counters, UncoreError, UsageError

MINOR = "minor-faults:u"


def test_start_stop_and_reset_act_on_all_or_on_some():
    with Counters(events=[FAULTS, MINOR]) as counters:
        touch(1000)
        assert dict(counters.read()) == {FAULTS: None, MINOR: None}
        counters.start()
        touch(3000)
        counters.stop(MINOR)
        touch(2000)
        in_threads(lambda: touch(9000))
        assert dict(counters.read()) == approx({FAULTS: 5000, MINOR: 3000}, rel=0.01)
        counters.reset(FAULTS.upper())
        counters.start(MINOR)
        touch(4000)
        counters.stop()
        touch(1000)
        assert dict(counters.read()) == approx({FAULTS: 4000, MINOR: 7000}, rel=0.01)
        assert list(counters.read(MINOR)) == [MINOR]
        counters.reset()
        assert dict(counters.read()) == {FAULTS: 0, MINOR: 0}


def test_samples_are_the_changes_and_add_up_to_the_total():
    with Counters(events=FAULTS) as counters:
        counters.sample()
        counters.start()
        samples = []
        for pages in (3000, 5000, 4000):
            touch(pages)
            counters.read()
            samples.append(counters.sample()[FAULTS])
        counters.stop()
        assert samples == approx([3000, 5000, 4000], rel=0.01)
        assert sum(samples) + counters.sample()[FAULTS] == counters.read()[FAULTS]


def test_changing_the_set_keeps_the_totals_of_the_rest():
    with Counters(events=FAULTS, simulate="haswell-ep") as counters:
        counters.start()
        touch(10_000)
        before = counters.read()[FAULTS]
        counters.stop()
        counters.enable(events=MINOR, metrics="memory")
        assert counters.enabled == (FAULTS, MINOR, "memory")
        assert counters.read()["memory_read_bytes"] is None
        counters.start()
        touch(5000)
        counters.disable("memory")
        assert counters.labels == (FAULTS, MINOR)
        touch(5000)
        assert dict(counters.read()) == approx({FAULTS: before + 10_000, MINOR: 10_000}, rel=0.01)
        counters.disable()
        with pytest.raises(UsageError, match="no event or metric is enabled"):
            counters.start()


def test_a_set_that_does_not_fit_leaves_the_old_one_counting():
    with Counters(metrics="memory", simulate="haswell-ep") as counters:
        counters.start()
        with pytest.raises(UsageError, match="no counter of imc0 is left"):
            counters.enable(events=[f"uncore_imc/event={code}/" for code in (1, 2, 5)])
        with pytest.raises(UsageError, match="not enabled here"):
            counters.stop("llc")
        assert counters.enabled == ("memory",)
        assert counters.sample()["memory_read_bytes"] > 0


def test_a_set_that_cannot_be_opened_leaves_the_old_one_counting(monkeypatch):
    def refuse(recording):
        raise UncoreError("imc0 is in use")

    monkeypatch.setattr("uncore_plugin.record.recording.Recording.start", refuse)
    with Counters(events=FAULTS, simulate="haswell-ep") as counters:
        counters.start()
        touch(30_000)
        with pytest.raises(UncoreError, match="in use"):
            counters.enable(metrics="memory")
        before = counters.read()[FAULTS]
        touch(5000)
        assert counters.enabled == (FAULTS,)
        assert before >= 30_000
        assert counters.read()[FAULTS] - before == approx(5000, rel=0.01)


@pytest.mark.parametrize("freeze", [False, True])
def test_uncore_counts_follow_the_simulated_load(freeze):
    rate = 64e6 * 1.05 ** ((0x304 + 4) % 97)  # reads on channel 4 of package 0
    with Counters(metrics="memory", simulate="haswell-ep", per_box=True, freeze=freeze) as counters:
        time.sleep(0.1)
        outer = time.monotonic()
        counters.start("memory")
        inner = time.monotonic()
        time.sleep(0.2)
        inner = time.monotonic() - inner
        counters.stop("memory_read_bytes")
        outer = time.monotonic() - outer
        time.sleep(0.1)
        reading = counters.read()
    channel = reading.where(package=0, box="imc4")
    assert inner * rate <= channel["memory_read_bytes"] <= outer * rate
    assert inner * 0.9 <= channel.counts[0].seconds <= outer
    assert channel["memory_read_bandwidth"] == approx(channel["memory_read_bytes"] / channel.counts[0].seconds)
    assert "memory_bandwidth" not in reading, "its two series were counted at different times"


@pytest.mark.filterwarnings("ignore::uncore_plugin.UncoreWarning")
def test_what_is_called_supported_can_be_enabled():
    with Counters(simulate="haswell-ep") as counters:
        assert {"memory", "llc"} <= set(counters.supported_metrics())
        assert "power" not in counters.supported_metrics()
        events = counters.supported_events()
        assert ("cycles" in events) == any(
            name.startswith(("cpu", "armv")) for name in os.listdir("/sys/bus/event_source/devices")
        )
        for name in ["page-faults", *[name for name in events if "unc" in name.lower()][::150]]:
            assert name in events
            counters.enable(events=name)
            counters.start()
            assert counters.read()[name] is not None
            counters.disable(name)


@pytest.mark.parametrize("metrics", [None, "memory"])
def test_a_read_into_an_array_allocates_nothing(metrics):
    with Counters(events=[FAULTS, MINOR], metrics=metrics, simulate="haswell-ep") as counters:
        counters.start(FAULTS, *filter(None, [metrics]))
        touch(3000)
        out = np.zeros((len(counters.labels), 2))[:, 1]
        for _ in range(100):
            counters.read_into(out)
        peaks = []
        for _ in range(5):  # other threads' allocations are traced too
            turns = repeat(None, 20)
            tracemalloc.start()
            for _ in turns:
                counters.read_into(out)
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        assert min(peaks) == 0
        counters.stop()
        counters.read_into(out)
        expected = [math.nan if count.value is None else count.value for count in counters.read().counts]
        np.testing.assert_array_equal(out, expected)
        assert out[counters.labels.index(FAULTS)] >= 3000
        assert math.isnan(out[counters.labels.index(MINOR)])


@pytest.mark.parametrize(
    "out", [np.zeros(2), np.zeros(1, np.int64), np.zeros((1, 1)), np.broadcast_to(0.0, 1), [0.0], None], ids=repr
)
def test_a_wrong_array_is_refused(out):
    with Counters(events=FAULTS) as counters, pytest.raises(UsageError, match="float64 array of length 1"):
        counters.read_into(out)


def test_closed_counters_and_forked_copies_refuse_to_read(tmp_path):
    program = """
        def refusal():
            try:
                counters.read()
            except UsageError as error:
                return str(error)
        with Counters(events="page-faults:u", metrics="memory", simulate="haswell-ep") as counters:
            counters.start()
            if os.fork() == 0:
                sys.exit("belong to the parent" not in refusal())
            assert os.wait()[1] == 0
            counters.sample()
            touch(5000)
            sample = counters.sample()
            assert sample["page-faults:u"] >= 5000 and sample["memory_read_bytes"] > 0
        assert "closed" in refusal()
        unclosed = Counters(metrics="memory", simulate="haswell-ep")
    """
    assert python(program, tmp_path).stderr == ""
