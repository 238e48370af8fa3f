import json
from dataclasses import replace
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import TESTS, uncore_trace, unpack_sysfs
from uncore_plugin import UsageError
from uncore_plugin._durations import format_duration, parse_duration
from uncore_plugin.machine.boxes import MSR, register_map
from uncore_plugin.machine.chips import load_chip
from uncore_plugin.machine.machine import discover
from uncore_plugin.machine.pmus import read_pmus
from uncore_plugin.machine.topology import read_topology
from uncore_plugin.plan.assignment import assign
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request

REFERENCE = json.loads((TESTS / "reference" / "uncore-registers.json").read_text())["generations"]


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, unique=True), max_size=5))
def test_an_assignment_is_found_whenever_one_exists(allowed):
    def valid(choice):
        return all(counter in counters for counter, counters in zip(choice, allowed, strict=True))

    found = assign(allowed)
    assert (found is not None) == any(map(valid, permutations(range(4), len(allowed))))
    assert found is None or (valid(found) and len(set(found)) == len(found))


@pytest.mark.parametrize(("chip", "generation"), [("haswell-ep", "hswep"), ("broadwell-ep", "bdx")])
def test_every_register_is_where_the_reference_says(chip, generation):
    registers = register_map(load_chip(chip))
    for kind, reference in REFERENCE[generation]["boxes"].items():
        for number, instance in enumerate(reference["instances"]):
            box = registers.box(kind, number, 0, MSR if reference["access"] == "msr" else "pci", "matcher")
            ours = {"ctl": [hex(c.control) for c in box.counters], "ctr": [hex(c.address) for c in box.counters]}
            ours |= {name: hex(entry.address) for name, entry in box.filters.items() if name in instance}
            ours |= {"box_ctl": hex(box.control)} if box.control else {}
            ours |= {"box_status": hex(box.status)} if box.status else {}
            ours |= {"fixed_ctl": hex(box.fixed.control), "fixed_ctr": hex(box.fixed.address)} if box.fixed else {}
            ignored = ("device_id", "devfn", "match_device_id", "match_devfn", "box_status" * (kind == "sbox"))
            assert ours == {key: value for key, value in instance.items() if key not in ignored}
            assert {counter.bits for counter in box.counters} == {reference["counter_bits"]}
            if "device_id" in instance:
                assert hex(registers.table["boxes"][kind]["device_ids"][number]) == instance["device_id"]


def plan(*events, **options):
    return make_plan(Request(events=events, simulate="haswell-ep", **options))


def test_an_occupancy_event_gets_counter_0_even_when_it_comes_last():
    others = [f"uncore_cbox_0/event=0x1b,umask={umask}/" for umask in (1, 2, 4)]
    (box,) = plan(*others, "uncore_cbox_0/event=0x36,umask=0x8/").lanes[0].boxes
    assert {counter.control: counter.registers.control for counter in box.counters}[0x836] == 0xE01


def test_equal_events_share_a_counter():
    spellings = ["uncore_imc_0/cas_count_read/", "uncore_imc_0/event=4,umask=3/", "uncore_imc/event=4,umask=3/"]
    lane = plan(*spellings).lanes[0]
    assert [[counter.series for counter in box.counters] for box in lane.boxes] == [[(0, 1, 2)], *[[(2,)]] * 3]


def test_filters_are_shared_only_where_events_agree():
    opcode = "uncore_cbox_0/event=0x35,umask=0x{},filter_opc={}/"
    state = "uncore_cbox_0/event=0x34,umask=0x3,filter_state=0x1/"
    (box,) = plan(opcode.format(1, 0x182), opcode.format(3, 0x182), state).lanes[0].boxes
    assert dict(box.filters) == {"filter0": 1 << 17, "filter1": 0x182 << 20}
    with pytest.raises(UsageError) as refusal:
        plan(opcode.format(1, 0x182), opcode.format(3, 0x180))
    assert opcode.format(1, 0x182) in str(refusal.value) and opcode.format(3, 0x180) in str(refusal.value)


def test_direct_names_the_events_that_do_not_fit():
    events = ",".join(f"uncore_imc/event={code},name=e{code}/" for code in range(1, 7))
    message = uncore_trace("stat", "--simulate", "haswell-ep", "-e", events, "--", "true", status=2).stderr
    left_out = message.split("It has 4")[0]
    assert "event=5" in left_out and "event=6" in left_out and "event=4" not in left_out


@pytest.mark.shared_data
@pytest.mark.parametrize(
    ("tree", "packages", "dies"),
    [
        ("broadwell-ep", 2, 1),
        ("hwloc-32amd64-4s2n4c", 4, 1),
        ("hwloc-48amd64-4pa2n6c", 4, 1),
        ("hwloc-fakecpuid1f", 4, 2),
        ("hwloc-memorysidecaches", 2, 1),
        ("hwloc-offline", 2, 1),
    ],
)
def test_real_topologies(tmp_path, tree, packages, dies):
    root = unpack_sysfs(tree, tmp_path)
    topology = read_topology(root)
    assert [len(topology.dies(package)) for package in topology.packages] == [dies] * packages
    for cpu, place in topology.places.items():
        assert place.package == int(
            (root / f"sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id").read_text()
        )


@pytest.mark.shared_data
def test_a_package_with_two_dies_is_read_on_both(tmp_path):
    machine = discover(unpack_sysfs("hwloc-fakecpuid1f", tmp_path / "dies"))
    first_cpus = {place[:2]: cpu for cpu, place in reversed(machine.topology.places.items())}
    pmu = tmp_path / "sys/bus/event_source/devices/uncore_imc_0"
    (pmu / "format").mkdir(parents=True)
    (pmu / "format/event").write_text("config:0-7\n")
    (pmu / "type").write_text("20\n")
    (pmu / "cpumask").write_text(",".join(map(str, sorted(first_cpus.values()))))
    machine = replace(machine, chip=None, pmus=read_pmus(tmp_path))
    request = Request(events=("uncore_imc/event=4/",))
    for lane in make_plan(request, machine).lanes:
        assert {g.cpu for g in lane.groups} == {
            cpu for (package, _), cpu in first_cpus.items() if package == lane.package
        }
        assert [(series.boxes, series.box) for series in lane.series] == [(2, "")]
    boxes = [series.box for series in make_plan(replace(request, per_box=True), machine).lanes[0].series]
    assert boxes == ["die0.imc0", "die1.imc0"]


@pytest.mark.parametrize(
    ("text", "nanoseconds"),
    [("10", 10**7), ("250us", 250_000), (" 1.5 S ", 15 * 10**8), (".5ms", 500_000), ("2min", 120 * 10**9)],
)
def test_durations(text, nanoseconds):
    assert parse_duration(text) == nanoseconds == parse_duration(format_duration(nanoseconds))


@pytest.mark.parametrize("text", ["", "-1ms", "1e3", "fast", "10 parsecs", "nan", "9" * 5000, "9000h"])
def test_bad_durations(text):
    with pytest.raises(UsageError):
        parse_duration(text)


@pytest.mark.parametrize("mu", ["\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}"])
def test_both_letters_for_micro(mu):
    assert parse_duration(f"100{mu}s") == 100_000
