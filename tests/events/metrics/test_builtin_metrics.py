from fractions import Fraction

import pytest

from events_support import INTEL_FOLDERS, MIB, Tree, ice_lake, intel_config, intel_rows, paper
from support import unpack_sysfs
from uncore_plugin import UncoreError, UsageError
from uncore_plugin.events.metrics.formula import parse_formula
from uncore_plugin.events.metrics.select import select_metric
from uncore_plugin.events.select import select
from uncore_plugin.machine.machine import discover
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request

# For each series, the first of these that Intel lists for the chip. `+` adds counters, and `|` joins unit masks.
INTEL_NAMES = {
    "memory_read_bytes": "M_CAS_COUNT.RD M_CAS_COUNT_SCH0.RD+M_CAS_COUNT_SCH1.RD",
    "memory_write_bytes": "M_CAS_COUNT.WR M_CAS_COUNT_SCH0.WR+M_CAS_COUNT_SCH1.WR",
    "interconnect_sent_bytes": "Q_TXL_FLITS_G0.DATA UPI_TXL_FLITS.ALL_DATA",
    "interconnect_received_bytes": "Q_RXL_FLITS_G1.DRS_DATA+Q_RXL_FLITS_G2.NCB_DATA UPI_RXL_FLITS.ALL_DATA",
    "uncore_frequency_cycles": "CHA_CLOCKTICKS C_CLOCKTICKS",
    "llc_lookups": "CHA_TOR_INSERTS.IA_DRD CHA_TOR_INSERTS.IA C_TOR_INSERTS.OPCODE",
    "llc_misses": "CHA_TOR_INSERTS.IA_MISS_DRD C_TOR_INSERTS.MISS_OPCODE",
    "llc_miss_cycles": "CHA_TOR_OCCUPANCY.IA_MISS_DRD C_TOR_OCCUPANCY.MISS_OPCODE",
    "dram_pages_accesses": "M_CAS_COUNT.ALL M_CAS_COUNT_SCH0.ALL+M_CAS_COUNT_SCH1.ALL",
    "dram_pages_activations": "M_ACT_COUNT.ALL M_ACT_COUNT.RD|M_ACT_COUNT.WR|M_ACT_COUNT.BYP",
    "dram_pages_conflicts": "M_PRE_COUNT.PAGE_MISS M_PRE_COUNT.RD|M_PRE_COUNT.WR",
    **{
        f"numa_{place}_{kind}_bytes": f"CHA_REQUESTS.{kind}S_{place} H_REQUESTS.{kind}S_{place}".upper()
        for place in ("local", "remote")
        for kind in ("read", "write")
    },
}
UNCORE_METRICS = ("memory", "interconnect", "llc", "dram_pages", "numa")


def intel_configs(chip, choices):
    rows = intel_rows(chip)
    for choice in choices.split():
        sums = [[f"UNC_{name}" for name in part.split("|")] for part in choice.split("+")]
        if all(name in rows for names in sums for name in names):
            configs = [0] * len(sums)
            for index, names in enumerate(sums):
                for name in names:
                    configs[index] |= intel_config(chip, rows[name])
            return configs
    raise AssertionError(choices)


@pytest.mark.shared_data
@pytest.mark.parametrize("chip", INTEL_FOLDERS)
def test_every_series_counts_intels_event(chip):
    series = {one.name: one for name in UNCORE_METRICS for one in select_metric(paper(chip), name).series}
    ours = {name: [event.config for event in one.events] for name, one in series.items()}
    assert ours == {name: intel_configs(chip, choices) for name, choices in INTEL_NAMES.items()}
    data_reads = 0x182 << 52 if "well" in chip else 0x40433 << 32 if chip in ("skylake-sp", "cascade-lake") else 0
    for name, one in series.items():
        flit = 8 if "well" in chip else Fraction(64, 9)
        assert one.scale == (flit if "interconnect" in name else 64 if name.endswith("bytes") else 1)
        assert one.mean == (name == "uncore_frequency_cycles")
        for event in one.events:
            assert (event.config1, event.perf_refusal, event.notes) == (data_reads * name.startswith("llc"), None, ())


def test_derived_values():
    counts = {
        "time": 2, "uncore_frequency_cycles": 4e9, "llc_lookups": 4000, "llc_misses": 1000, "llc_miss_cycles": 160_000,
        "dram_pages_accesses": 100, "dram_pages_activations": 30, "dram_pages_conflicts": 10,
    }  # fmt: skip
    derived = [one for name in ("llc", "dram_pages") for one in select_metric(paper("haswell-ep"), name).derived]
    assert {one.name: parse_formula(one.formula).evaluate(counts) for one in derived} == pytest.approx(
        {
            "uncore_frequency": 2e9, "llc_miss_ratio": 0.25, "llc_miss_latency": 80, "dram_pages_hit_ratio": 0.7,
            "dram_pages_empty_ratio": 0.2, "dram_pages_miss_ratio": 0.1,
        }
    )  # fmt: skip


def opened(machine, *metrics):
    """For each series of package 0, its PMUs and configs."""
    lane = make_plan(Request(metrics=metrics), machine).lanes[0]
    counters = [(group.pmu, counter) for group in lane.groups for counter in group.counters]
    return {
        one.name: [(pmu, counter.event.config) for pmu, counter in counters if index in counter.series]
        for index, one in enumerate(lane.series)
    }


def test_zen_3_adds_up_all_eight_channels(tmp_path):
    formats = {"event": "config:0-7,32-35,59-60", "umask": "config:8-15"}
    machine = Tree(tmp_path, 1, "AuthenticAMD", 25).pmu("amd_df", formats).power("pkg").machine
    configs = [high << 32 | 0x3800 | low for high in (0, 1) for low in (0x07, 0x47, 0x87, 0xC7)]
    assert opened(machine) == {
        "memory_bytes": [("amd_df", one) for one in configs],
        "power_package_joules": [("power", 2)],
    }
    assert [(one.name, one.formula) for one in select(machine, [], ["memory"]).derived] == [
        ("memory_bandwidth", "memory_bytes / time")
    ]


def test_zen_5_has_each_channel_on_its_own_package(tmp_path):
    tree = Tree(tmp_path, 2, "AuthenticAMD", 26)
    for number in range(4):
        tree.pmu(f"amd_umc_{number}", {"event": "config:0-7", "rdwrmask": "config:8-9"}, cpumask=str(number // 2))
    assert opened(tree.machine) == {
        "memory_read_bytes": [("amd_umc_0", 0x10A), ("amd_umc_1", 0x10A)],
        "memory_write_bytes": [("amd_umc_0", 0x20A), ("amd_umc_1", 0x20A)],
    }


def test_an_unknown_cpu_uses_the_kernels_aliases(tmp_path):
    machine = (
        Tree(tmp_path / "one").channels([0], "event=0x77,umask=1", "event=0x77,umask=2").power("pkg", "ram").machine
    )
    assert opened(machine) == {
        "memory_read_bytes": [("uncore_imc_0", 0x177)],
        "memory_write_bytes": [("uncore_imc_0", 0x277)],
        "power_package_joules": [("power", 2)],
        "power_dram_joules": [("power", 3)],
    }
    assert [(one.unit, one.scale) for one in select(machine, [], ["memory"]).series] == [("B", 64)] * 2
    with pytest.raises(UncoreError, match=r"cannot measure numa: .*tables do not know"):
        select(machine, [], ["numa"])
    halves = {
        f"cas_count_{kind}_sch{half}": (f"event={5 + half}", *MIB) for kind in ("read", "write") for half in (0, 1)
    }
    both = Tree(tmp_path / "two").pmu("uncore_imc_0", events=halves).machine
    assert opened(both)["memory_read_bytes"] == [("uncore_imc_0", 5), ("uncore_imc_0", 6)]


def test_half_of_the_sub_channels_is_not_enough(tmp_path):
    half = {f"cas_count_{kind}_sch0": ("event=5", *MIB) for kind in ("read", "write")}
    with pytest.raises(UncoreError, match="cas_count_read_sch1"):
        select(Tree(tmp_path).pmu("uncore_imc_0", events=half).machine, [], ["memory"])


def test_a_missing_event_is_refused_by_name(tmp_path):
    tree = Tree(tmp_path, 0x3F).channels([0]).power()
    for metric, words in [("interconnect", "needs uncore_qpi/event"), ("power", "needs power/energy-pkg/")]:
        with pytest.raises(UncoreError, match=f"cannot measure {metric}: it {words}") as caught:
            select(tree.machine, [], [metric])
        assert not isinstance(caught.value, UsageError)
    assert list(opened(tree.machine)) == ["memory_read_bytes", "memory_write_bytes"]
    selection = select(tree.power("pkg").machine, [], ["POWER"])
    assert [one.name for one in selection.derived] == ["power_package"] and "energy-ram" in selection.notes[0]
    with pytest.raises(UsageError, match="Did you mean memory"):
        select(tree.machine, [], ["memroy"])


@pytest.mark.parametrize("model", [0x3F, 0xFE])
@pytest.mark.parametrize(
    "wanted", [([], []), ([], ["numa"]), (["uncore_imc/cas_count_read/"], []), (["UNC_M_CAS_COUNT.RD"], [])]
)
def test_a_virtual_machine_is_named_as_the_cause(tmp_path, model, wanted):
    with pytest.raises(UncoreError, match=r"(?s)virtual machine.*--simulate") as caught:
        select(Tree(tmp_path, model, flags="hypervisor").machine, *wanted)
    assert not isinstance(caught.value, UsageError)


@pytest.mark.shared_data
def test_ice_lake_means_twelve_channels_and_no_free_running_counter(tmp_path):
    assert opened(ice_lake(tmp_path).machine)["memory_read_bytes"] == [(f"uncore_imc_{n}", 0xF04) for n in range(12)]


@pytest.mark.shared_data
@pytest.mark.parametrize("known", [False, True])
def test_the_real_broadwell_tree_plans(tmp_path, known):
    root = unpack_sysfs("broadwell", tmp_path)
    if known:
        (root / "proc").mkdir(exist_ok=True)
        (root / "proc/cpuinfo").write_text("vendor_id : GenuineIntel\ncpu family : 6\nmodel : 79\n")
    else:
        (root / "proc/cpuinfo").unlink(missing_ok=True)
    plan = make_plan(Request(metrics=("memory,power,llc,interconnect",) if known else ()), discover(root))
    assert [(lane.package, {group.cpu for group in lane.groups}) for lane in plan.lanes] == [(0, {0}), (1, {10})]
    boxes = {one.name: (one.boxes, one.scale) for one in plan.lanes[1].series}
    assert boxes["memory_read_bytes"] == (5, 64) and boxes["power_package_joules"] == (1, Fraction(1, 2**32))
    if known:
        assert boxes["uncore_frequency_cycles"] == (10, Fraction(1, 10)) and boxes["interconnect_received_bytes"] == (
            2,
            8,
        )
        assert not any("take turns" in note for note in plan.notes)
