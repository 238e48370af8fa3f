"""The direct back end on the simulator, with the faults that the emulated Xeon cannot produce."""

import json
import time

import pytest

from engine_support import (
    ALL_EVENTS,
    FIXED,
    TEN_BOXES,
    increases,
    properties,
    rate,
    recording_of,
    samples,
    simulated,
    simulated_rate,
)
from support import uncore_trace
from uncore_plugin import UncoreError, read_trace
from uncore_plugin._native.simulator import Fault
from uncore_plugin.analysis.live.intervals import LiveTotals
from uncore_plugin.machine.boxes import register_map, simulated_boxes
from uncore_plugin.machine.chips import load_chip
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.counters import wiring
from uncore_plugin.record.direct.simulator import Simulator
from uncore_plugin.trace.format.header import header_of
from uncore_plugin.trace.write.writer import TraceWriter

READS = "uncore_imc/event=4,umask=3,name=reads/"
CHANNELS = (0, 1, 4, 5)


def recording(folder, *events, interval_ms=5, **options):
    request = Request(events=events, simulate="haswell-ep", interval_ns=int(interval_ms * 10**6), **options)
    return recording_of(make_plan(request), folder)


@pytest.mark.parametrize("chip", ["haswell-ep", "broadwell-ep"])
def test_all_ten_boxes(tmp_path, chip):
    done = uncore_trace("record", "--simulate", chip, "-e", ALL_EVENTS, "-o", tmp_path, "--duration", "500ms")
    found = samples(tmp_path)
    for package in (0, 1):
        for box, (_, control, _, instances) in TEN_BOXES.items():
            expected = simulated_rate(package, control, range(8) if box == "cbo" else instances)
            assert rate(found[f"{box} [package {package}]"]) == pytest.approx(expected, rel=0.01)
        for name, (_, boxes) in FIXED.items():
            assert rate(found[f"{name} [package {package}]"]) == pytest.approx(1e9 * (package + 1) * boxes, rel=0.01)
    assert properties(tmp_path)["SIMULATED"] == "true" and "simulating" in done.stderr


@pytest.mark.parametrize(
    ("space", "address", "value", "complaint"),
    [
        ("msr", 0xE01, 1 << 16, "reserved"),
        ("msr", 0x705, 200 << 24, "reserved"),  # the Ubox threshold has five bits
        ("package0/imc0", 0xF0, 0x4000FF, "reserved"),  # the fixed counter's marker is no control value
        ("msr", 0xE81, 0, "no register"),  # a ninth CBo
        ("msr", 0x725, 0, "no register"),  # the disputed SBox status
        ("msr", 0xE02, 0x400036, "counter 1"),  # occupancy needs counter 0
        ("msr", 0x720, 0x10003, "one at a time"),
        ("msr", 0x700, 1, "global control"),
    ],
)
def test_it_is_strict(space, address, value, complaint):
    chip = register_map(load_chip("haswell-ep"))
    package = Simulator(chip, [box for box in simulated_boxes(chip) if box.package == 0])
    with pytest.raises(UncoreError, match=complaint):
        package.write(package.spaces.index(space), address, value)


@pytest.mark.parametrize("freeze", [False, True])
def test_the_registers_are_given_back(freeze):
    with simulated(recording(None, ALL_EVENTS, freeze=freeze)) as packages:
        assert len(packages[0].leftovers()) >= 26
    assert [package.leftovers() for package in packages] == [[], []]
    assert packages[0].read(0, 0xE06) == 0, "the filter"


def test_a_freeze_is_one_instant_and_its_time_is_recorded(tmp_path):
    clocks = recording(tmp_path, "uncore_imc/event=0xff,name=clock/", interval_ms=0.2, freeze=True, per_box=True)
    with simulated(clocks) as packages:
        time.sleep(0.3)
    found = samples(tmp_path)
    for (_, first), (_, last) in zip(found["clock [package 0, imc0]"], found["clock [package 0, imc5]"], strict=True):
        assert abs(first - last) <= 1
    assert found["frozen_time [package 0]"][-1][1] == pytest.approx(packages[0].frozen_ns, rel=0.5)
    assert read_trace(tmp_path).totals[0].mean_rate == pytest.approx(1e9, rel=0.01)


@pytest.mark.parametrize(("fault", "words"), [(Fault.FAILS, "could not be read"), (Fault.ALL_ONES, "read all ones")])
def test_a_failing_channel_is_a_marked_gap(tmp_path, fault, words):
    with simulated(recording(tmp_path, READS, "uncore_imc_1/event=4,umask=3,name=one/")) as (package, _):
        for state in (fault, Fault.NONE, Fault.NONE):
            time.sleep(0.15)
            package.set_fault(package.spaces.index("package0/imc1"), 0xA0, state)
    found = samples(tmp_path)
    assert {name for name in found if "(gap)" in name} == {"reads (gap) [package 0]", "one (gap) [package 0]"}
    lost = sum(length for _, length in found["reads (gap) [package 0]"]) / 1e9
    whole, channel = simulated_rate(0, 0x304, CHANNELS), simulated_rate(0, 0x304, [1])
    (start, _), (end, total) = found["reads [package 0]"][0], found["reads [package 0]"][-1]
    assert total == pytest.approx(whole * (end - start) - channel * lost, rel=0.01)
    assert len(found["one [package 0]"]) < len(found["reads [package 0]"]), "an unreadable value is absent, not zero"
    assert f"reads [package 0] is incomplete: imc1 {words}" in properties(tmp_path)["WARNINGS"]
    series = {(each.name, each.package): each for each in read_trace(tmp_path).totals}
    assert series["reads", 0].incomplete and not series["reads", 1].incomplete
    assert series["reads", 0].mean_rate == pytest.approx(whole, rel=0.01)


def test_a_counter_that_another_tool_resets_gives_no_spike(tmp_path):
    with simulated(recording(tmp_path, READS)) as (package, _):
        time.sleep(0.1)
        package.set_value(package.spaces.index("package0/imc0"), 0xA0, 0)
        time.sleep(0.1)
    found = samples(tmp_path)
    assert len(found["reads (gap) [package 0]"]) == 1
    assert rate(found["reads [package 0]"]) <= 1.01 * simulated_rate(0, 0x304, CHANNELS)


def test_a_counter_that_another_tool_takes_over_is_reported(tmp_path):
    with simulated(recording(tmp_path, READS)) as (package, _):
        package.write(package.spaces.index("package0/imc4"), 0xD8, 0x400C04)
    assert "imc4 was reprogrammed by another tool" in properties(tmp_path)["WARNINGS"]


@pytest.mark.long
def test_an_interval_longer_than_the_wrap_time_stays_exact(tmp_path, monkeypatch):
    speed = 2**44  # a 44-bit counter wraps once a second
    monkeypatch.setattr(wiring, "FASTEST_RATE", 16 * speed)
    sampled = recording(tmp_path, "uncore_sbox_0/event=0,name=fast/", interval_ms=60_000)
    with simulated(sampled) as (package, _):
        package.set_load(lambda box, control: speed)
        time.sleep(2.5)
    found = samples(tmp_path)
    assert len(found["fast [package 0]"]) == 2
    assert rate(found["fast [package 0]"]) == pytest.approx(speed, rel=0.05)


def test_torn_reads_are_repeated(tmp_path):
    speed = 2**32 * 1e6  # a carry every microsecond, so that a good part of the reads is torn
    clock = recording(tmp_path, "uncore_imc_0/event=0xff,name=clock/", interval_ms=0.01)
    with simulated(clock) as (package, _):
        package.set_load(lambda box, control: speed)
        time.sleep(0.2)
    points = samples(tmp_path)["clock [package 0]"]
    # The simulated count is a multiple of speed / 1e9 above its start, which a value that is 2^32 off is not.
    steps = [increase for _, increase in increases(points) if increase > 2**32][1:]
    off_grid = [step for step in steps if 2 < step % (speed / 1e9) < speed / 1e9 - 2]
    assert len(steps) > 100 and len(off_grid) <= len(steps) // 100


def test_match_registers_are_programmed():
    events = ("hswep_unc_ha0::UNC_H_ADDR_OPC_MATCH:OPC:opc=0x3",)
    with simulated(recording(None, *events)) as (package, _):
        assert package.read(package.spaces.index("package0/ha0"), 0x48) == 3


def test_more_than_255_series_on_a_package(tmp_path):
    events = [f"uncore_cbox/event=0x1b,umask=1,name=e{number}/" for number in range(40)]
    uncore_trace(
        "record", "--simulate", "haswell-ep", "--per-box", "-e", ",".join(events), "-o", tmp_path, "--", "true"
    )
    found = samples(tmp_path)
    assert len(found) == 640 and all(points[-1][1] > 0 for points in found.values())


def test_starting_paused_is_not_taken_for_another_tool(tmp_path):
    words = ("-e", ALL_EVENTS, "--delay", "50ms", "--duration", "50ms", "-o", tmp_path)
    uncore_trace("record", "--simulate", "haswell-ep", *words)
    assert samples(tmp_path)["ubox_clock [package 0]"][-1][1] > 0
    assert "incomplete" not in properties(tmp_path)["WARNINGS"]


@pytest.mark.long
def test_thousands_of_events_and_formulas_give_a_readable_trace(tmp_path):
    """The formulas make one long description."""
    series = "".join(f'[series.s{n}]\nevents = "uncore_irp/event=1,name={"x" * 60}{n}/"\n' for n in range(2000))
    formula = " + ".join(["s0"] * 150)
    derived = "".join(f'[derived.d{n}]\nformula = "{formula}"\n' for n in range(1000))
    (tmp_path / "many.toml").write_text(series + derived)
    uncore_trace("record", "--simulate", "haswell-ep", "-M", tmp_path / "many.toml", "-o", tmp_path, "--", "true")
    assert len(samples(tmp_path)) == 4000 and len(read_trace(tmp_path).metrics) == 2000


def test_properties_that_outgrow_the_anchor_file_are_cut_and_say_so(tmp_path):
    encodings, warnings = [{"event": "e" * 100}] * 5000, ["w" * 100] * 5000
    writer = TraceWriter(tmp_path, header_of(recording(None, READS).plan, {}))
    writer.close({"ENCODINGS": json.dumps(encodings), "WARNINGS": json.dumps(warnings)})
    *listed, last = json.loads(properties(tmp_path)["ENCODINGS"])
    assert len(listed) > 500 and last == {"left_out": 5000 - len(listed)}
    assert json.loads(properties(tmp_path)["WARNINGS"])[-1].endswith("more are left out.")


def test_stat_and_report_agree_on_the_same_samples(tmp_path):
    plan = make_plan(Request(metrics=("memory",), simulate="haswell-ep", freeze=True, interval_ns=2 * 10**6))
    live = LiveTotals(plan, None)
    recording = recording_of(plan, tmp_path, sinks=[live])
    recording.start()
    for step in (recording.pause, recording.resume, recording.pause, recording.resume):
        time.sleep(0.05)
        step()
    time.sleep(0.05)
    stat, report = live.total(recording.stop()).as_json(), read_trace(tmp_path).report()
    for table in ("series", "metrics"):
        assert len(stat[table]) == len(report[table]) >= 4
        for ours, theirs in zip(stat[table], report[table], strict=True):
            assert ours.keys() == theirs.keys()
            for key, value in theirs.items():
                assert ours[key] == (pytest.approx(value, rel=1e-6) if isinstance(value, float) else value), key
    assert [each["counted_fraction"] < 0.9 for each in stat["series"]] == [True] * 4
