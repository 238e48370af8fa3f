"""Both back ends against Linux's uncore driver on the emulated Xeon."""

import json
from statistics import mode

import pytest

from engine_support import ALL_EVENTS, FIXED, TEN_BOXES, increases, properties, samples, steady_rate
from support import emulated_rate, xeon_vm

pytestmark = pytest.mark.xeon_vm

ENABLE = 1 << 22
MARK = "printf '\\0\\0\\0\\0\\0\\0\\0\\0' | dd of=/dev/cpu/0/msr bs=8 seek=$((0x74f)) oflag=seek_bytes status=none"
MULTIPLEXED = [0x304, 0xC04, 0xB01, 0x102, 0x10, 0x20]
LIBPFM = {"haswell-ep": "hswep", "broadwell-ep": "bdx"}


@pytest.fixture(scope="module", params=["haswell-ep", pytest.param("broadwell-ep", marks=pytest.mark.long)])
def run(request, tmp_path_factory):
    """A write to an unused MSR marks where each step begins in the log."""
    script = f"""
        perf stat -a -e {ALL_EVENTS} -o perf.txt true; {MARK}
        uncore-trace record --backend direct -e {ALL_EVENTS} -I 250ms --duration 8s -o direct; {MARK}
        uncore-trace record -e {ALL_EVENTS} -I 250ms --duration 8s -o perf
    """
    return xeon_vm(tmp_path_factory.mktemp("vm"), script, "--cpu", request.param)


@pytest.fixture(scope="module", params=LIBPFM)
def interrupted(request, tmp_path_factory):
    """Counters that stand still for a part of the time: frozen for each sample, or taking turns."""
    six = ",".join(f"uncore_imc_0/event={c & 0xFF},umask={c >> 8},name=e{c:x}/" for c in MULTIPLEXED)
    script = f"""
        uncore-trace record --freeze -e {ALL_EVENTS},{LIBPFM[request.param]}_unc_imc4::UNC_M_CAS_COUNT:WR \\
            -M power -I 1s --duration 6s -o frozen
        echo 1000 > /sys/bus/event_source/devices/uncore_imc_0/perf_event_mux_interval_ms
        uncore-trace stat --json -e {six} -I 1min --duration 6s > multiplexed.json
    """
    return xeon_vm(tmp_path_factory.mktemp("vm"), script, "--cpu", request.param)


def expected_rates(speed=1):
    for package in (0, 1):
        for box, (_, control, filters, instances) in TEN_BOXES.items():
            yield f"{box} [package {package}]", speed * emulated_rate(package, box, instances, control, filters)
        for name, (_, boxes) in FIXED.items():
            yield f"{name} [package {package}]", speed * 1e9 * (package + 1) * boxes


@pytest.mark.parametrize("backend", ["perf", "direct"])
def test_every_box_counts_at_the_emulators_rate(run, backend):
    found = samples(run.out / backend)
    assert {name: steady_rate(points) for name, points in found.items()} == pytest.approx(
        dict(expected_rates()), rel=0.02
    )
    assert properties(run.out / backend)["BACKEND"] == backend


@pytest.mark.long
def test_frozen_time_explains_what_a_freeze_loses(interrupted):
    assert interrupted.leftovers == ""
    found = samples(interrupted.out / "frozen")
    for name, expected in expected_rates():
        points, frozen = found[name], found[f"frozen_time {name[name.index('[') :]}"][-1][1] / 1e9
        assert frozen > 0
        assert points[-1][1] / (points[-1][0] - points[0][0] - frozen) == pytest.approx(expected, rel=0.02)
    (energy,) = (
        points for name, points in found.items() if name.startswith("power_package_joules") and "package 1" in name
    )
    assert steady_rate(energy) / 2**32 == pytest.approx(200, rel=0.05)  # read after the freeze, by perf


def test_nothing_is_left_counting_or_frozen(run):
    assert run.leftovers == ""


def test_direct_writes_the_events_and_filters_that_linux_writes(run):
    first, second = (index for index, write in enumerate(run.writes) if write[2] == 0x74F)

    def programmed(writes):
        controls = {(package, box, value) for package, box, _, value in writes if value & ENABLE}
        filters = {w for w in writes if w[1].startswith("cbo") and w[2] & 0xF in (5, 6) and w[3]}
        return controls, filters

    controls, filters = programmed(run.writes[:first])
    assert len({box for _, box, _ in controls}) == 20 and len(filters) == 4
    assert programmed(run.writes[first:second]) == (controls, filters)


@pytest.mark.long
def test_six_events_take_turns_on_four_counters(interrupted):
    summary = json.loads((interrupted.out / "multiplexed.json").read_text())
    assert len(summary["series"]) == 12
    for series in summary["series"]:
        expected = emulated_rate(series["package"], "imc", [0], int(series["name"][1:], 16))
        assert 0.1 < series["counted_fraction"] < 0.9
        # Unscaled, it would be a half. Linux freezes the box for a switch, which is slow here.
        assert 0.65 < series["mean_rate"] / expected < 1.05
    assert any("take turns" in warning for warning in summary["warnings"])


@pytest.mark.long
@pytest.mark.parametrize(("options", "speed"), [(["--near-wrap"], 1), (["--speed", "1000"], 1000)])
def test_wraps_and_torn_reads_leave_no_spike(tmp_path, options, speed):
    events = ALL_EVENTS if speed == 1 else "uncore_imc_0/event=0xff,name=clock/"
    interval, seconds = ("250ms", 8) if speed == 1 else ("4ms", 4)
    script = f"uncore-trace record --backend direct -e {events} -I {interval} --duration {seconds}s -o trace"
    run = xeon_vm(tmp_path, script, *options)
    found = samples(run.out / "trace")
    expected = dict(expected_rates()) if speed == 1 else {"clock [package 0]": 1e12, "clock [package 1]": 2e12}
    assert set(found) == set(expected), "a gap was marked"
    for name, points in found.items():
        assert steady_rate(points) == pytest.approx(expected[name], rel=0.02)
        assert all(abs(increase / expected[name] - length) < 1 for length, increase in increases(points))
        if speed > 1:
            # The emulated count moves in steps of 1000, so a value that is 2^32 off shows however late it was read.
            # Only a counter that carried during every retry may be off the steps: it is taken at a carry.
            step = mode(value % 1000 for _, value in points)
            assert len(points) > 100
            assert len({value % 2**32 for _, value in points if value % 1000 != step}) <= 1
    assert run.leftovers == ""
