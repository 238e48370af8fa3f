"""Chips and metrics that the emulator lacks. Codes are those of Intel's event files, perf's tables and the drivers."""

import json

import pytest

from events_support import INTEL_FOLDERS, PLAIN, Tree, event, intel_config, intel_rows, paper
from servers_support import LONG_MASK, arm, grace, graviton, kunpeng, planned, worth, xeon, yitian
from support import uncore_trace
from uncore_plugin import Counters, UncoreError, UsageError
from uncore_plugin.events.metrics.formula import parse_formula
from uncore_plugin.events.metrics.select import select_metric
from uncore_plugin.events.select import select
from uncore_plugin.machine.machine import simulate

FABRIC = {"event": "config:0-7,32-37", "umask": "config:8-15,24-27"}
UMC = {"event": "config:0-7", "rdwrmask": "config:8-9"}


def on(family, configs, size, numbers=(0, 1)):
    return {(f"{family}_{number}", config): size for number in numbers for config in configs}


def values(plan, **counts):
    return {one.name: parse_formula(one.formula).evaluate(counts) for one in plan.derived}


@pytest.mark.parametrize(
    ("model", "chip"), [(0xAF, "sierra-forest"), (0xDD, "clearwater-forest"), (0xB6, "grand-ridge")]
)
def test_e_core_xeons_count_both_schedulers(tmp_path, model, chip):
    tree = xeon(tmp_path, model)
    found = worth(planned(tree, "memory,llc"))
    assert tree.machine.chip.name == chip
    assert found["memory_read_bytes"] == on("uncore_imc", [0xCF05, 0xCF06], 64)
    assert found["memory_write_bytes"] == on("uncore_imc", [0xF005, 0xF006], 64)
    assert found["llc_lookups"] == on("uncore_cha", [0xC827FF_0000_0135], 1)
    assert found["llc_misses"] == on("uncore_cha", [0xC827FE_0000_0135], 1)
    assert found["llc_miss_cycles"] == on("uncore_cha", [0xC827FE_0000_0136], 1)
    assert "half the traffic" in planned(tree, events=("uncore_imc/cas_count_read/",)).notes[0]


def test_aliases_of_an_unknown_chip_are_called_unchecked(tmp_path):
    assert "unchecked" in planned(xeon(tmp_path / "unknown", 0xFE), "memory").notes[0]
    assert planned(xeon(tmp_path / "known", 0x8F), "memory").notes == ()


@pytest.mark.parametrize("name", ["uncore_hbm", "uncore_type_14"])
def test_hbm_is_measured_or_named(tmp_path, name):
    tree = xeon(tmp_path, 0x8F).pmu(f"{name}_0").pmu(f"{name}_1")
    found = worth(planned(tree))
    assert (found["hbm_read_bytes"], found["hbm_write_bytes"]) == (on(name, [0xCF05], 32), on(name, [0xF005], 32))
    assert any("Add -M hbm" in note for note in planned(tree, "memory").notes)
    assert not any("Add -M hbm" in note for note in planned(tree, "memory,hbm").notes)


def test_generic_names_keep_working_and_drop_no_bits(tmp_path):
    tree = Tree(tmp_path, 0xAD)
    for name in ("uncore_type_6_0", "uncore_type_6_1", "uncore_type_0_0", "uncore_type_1_0", "uncore_type_4"):
        tree.pmu(name)
    spellings = ("uncore_type_6_1/event=5,name=one/", "uncore_type_6/event=6,name=all/", "uncore_pcu/event=1,name=pcu/")
    assert worth(planned(tree, events=spellings)) == {
        "one": {("uncore_type_6_1", 5): 1},
        "all": on("uncore_type_6", [6], 1),
        "pcu": {("uncore_type_4", 1): 1},
    }
    for metric in ("llc", "pcie"):
        with pytest.raises(UncoreError, match="need a newer kernel"):
            planned(tree, metric)
    with pytest.raises(UncoreError, match="silently drop"):
        planned(tree, events=("uncore_iio/config=0x70ff000000483/",))


@pytest.mark.parametrize(("model", "chip"), [(0x30, "zen3"), (0x90, "mi300a")])
def test_trento_and_mi300a_are_known(tmp_path, model, chip):
    assert Tree(tmp_path, model, "AuthenticAMD", 25).machine.chip.name == chip


def test_the_fabric_stands_in_for_the_umc_where_its_channels_are_known(tmp_path):
    plan = planned(Tree(tmp_path / "zen5", 2, "AuthenticAMD", 26).pmu("amd_df", FABRIC))
    channels = [0x1F, 0x5F, 0x9F, 0xDF]
    reads = {("amd_df", high << 32 | 0xF00FE00 | low): 64 for high in range(3) for low in channels}
    assert worth(plan)["memory_read_bytes"] == reads and "no amd_umc" in plan.notes[0]
    mi300a = Tree(tmp_path / "mi300a", 0x90, "AuthenticAMD", 25).pmu("amd_df", FABRIC).power("pkg")
    plan = planned(mi300a)
    assert list(worth(plan)) == ["power_package_joules"] and "no amd_umc PMU" in plan.notes[0]
    assert "unchecked" in planned(mi300a.pmu("amd_umc_0", UMC)).notes[0]


def test_an_unknown_amd_chip_is_told_nothing_about_intel(tmp_path):
    with pytest.raises(UncoreError, match="amd_umc") as caught:
        planned(Tree(tmp_path, 1, "AuthenticAMD", 99).pmu("amd_df", FABRIC))
    assert "imc" not in str(caught.value)


def test_grace(tmp_path):
    plan = planned(grace(tmp_path))
    assert worth(plan, 1) == {
        "memory_read_bytes": {("nvidia_scf_pmu_1", 0x1A5): 32},
        "memory_write_bytes": {("nvidia_scf_pmu_1", 0x1DB): 1},
    }
    assert plan.machine.chip.name == "grace" and not any("rapl" in note for note in plan.notes)


@pytest.mark.parametrize(
    ("part", "chip", "node"), [(0xD0C, "graviton2", 5), (0xD40, "graviton3", 5), (0xD4F, "graviton4", 0x200)]
)
def test_graviton_leaves_retries_out_of_the_bandwidth(tmp_path, part, chip, node):
    plan = planned(graviton(tmp_path, part))
    assert plan.machine.chip.name == chip
    # Graviton4 counts local and remote requesters apart, and only occupid 1 goes to this mesh's memory.
    requests, retries = ([0x80D, 0x83B], [0xC, 0x3A]) if chip == "graviton4" else ([0xD], [0xC])
    assert worth(plan, 1) == {
        "memory_bytes": {("arm_cmn_1", code << 16 | node): 64 for code in requests},
        "memory_retries": {("arm_cmn_1", code << 16 | node): 1 for code in retries},
    }
    assert values(plan, memory_bytes=6400, memory_retries=10, time=2) == {"memory_bandwidth": 2880}


def test_yitian_opens_no_groups(tmp_path):
    plan, channels = planned(yitian(tmp_path)), (21000, 21080, 40021000)
    assert worth(plan) == {
        "memory_read_bytes": on("ali_drw", [2], 64, channels),
        "memory_write_bytes": on("ali_drw", [1, 3], 64, channels),
    }
    assert [len(group.counters) for group in plan.lanes[0].groups] == [1] * 9
    assert not any("take turns" in note for note in plan.notes)


def test_kunpeng_adds_up_the_dies_of_a_package(tmp_path):
    tree = kunpeng(tmp_path)
    assert worth(planned(tree))["memory_read_bytes"] == {("hisi_sccl1_ddrc0", 1): 32, ("hisi_sccl3_ddrc0", 1): 32}
    assert worth(planned(tree), 1)["memory_write_bytes"] == {("hisi_sccl5_ddrc0", 0): 32}
    one = planned(tree, events=("hisi_sccl3_ddrc0/flux_rd,name=one/", "hisi_sccl1_l3c0/event=2,name=l3/"))
    assert worth(one) == {"one": {("hisi_sccl3_ddrc0", 1): 1}, "l3": {("hisi_sccl1_l3c0", 2): 1}}


def test_an_arm_server_without_its_driver_is_told_which(tmp_path):
    with pytest.raises(UncoreError, match=r"(?s)modprobe .*nvidia_cspmu.*virtual machine"):
        planned(arm(tmp_path, 0xD4F))


@pytest.mark.shared_data
@pytest.mark.parametrize(
    ("chip", "suffix", "requests"),
    [
        ("sapphire-rapids", "CXL_ACC", "IA_MISS_CRDMORPH IA_MISS_LLCPREFCODE"),
        (
            "emerald-rapids",
            "CXL_EXP_LOCAL",
            "RRQ_MISS_INVXTOM RRQ_MISS_RDCUR RRQ_MISS_RDCODE RRQ_MISS_RDDATA RRQ_MISS_RDINVOWN_OPT",
        ),
    ],
)
def test_cxl_before_xeon_6_is_counted_as_pcm_does(chip, suffix, requests):
    rows, (reads, writes) = intel_rows(chip), select_metric(paper(chip), "cxl").series
    both = [f"IA_MISS_{kind}" for kind in ("RFO", "DRD", "LLCPREFRFO", "RFO_PREF", "DRD_PREF", "LLCPREFDATA")]
    names = [f"UNC_CHA_TOR_INSERTS.{name}_{suffix}" for name in (*both, *requests.split())]
    assert sorted(one.config for one in reads.events) == sorted(intel_config(chip, rows[name]) for name in names)
    assert [one.config for one in writes.events] == [
        intel_config(chip, rows["UNC_CXLCM_TXC_PACK_BUF_INSERTS.MEM_DATA"])
    ]
    assert (reads.scale, writes.scale) == (64, 32)


def test_packages_that_the_firmware_leaves_unnumbered_count_from_zero(tmp_path):
    tree = grace(tmp_path)
    for cpu, offset in enumerate((36, 2364)):
        tree.write(f"sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id", str(offset))
    assert [lane.package for lane in planned(tree).lanes] == [0, 1]


def test_a_likwid_group_is_listed_as_its_metrics():
    listed = json.loads(uncore_trace("list", "metrics", "mem_dp", "--chip", "icelake-sp", "--json").stdout)
    assert {entry["name"] for entry in listed} == {"memory", "flops"}


def test_pcie_and_cxl(tmp_path):
    tree = xeon(tmp_path, 0xAD).pmu("uncore_cxlcm_0", LONG_MASK).pmu("uncore_cxldp_0", LONG_MASK)
    plan = planned(tree, "pcie,cxl")
    codes = {"read": 0x483, "write": 0x183, "cpu_read": 0x4C0, "cpu_write": 0x1C0}
    assert plan.notes == () and worth(plan) == {
        **{f"pcie_{way}_bytes": on("uncore_iio", [0x70FF0 << 32 | code], 4) for way, code in codes.items()},
        "cxl_read_bytes": {("uncore_cxlcm_0", 0x1041): 64},
        "cxl_write_bytes": {("uncore_cxldp_0", 0x2002): 64},
    }


@pytest.mark.shared_data
@pytest.mark.parametrize("chip", list(INTEL_FOLDERS)[2:])
def test_pcie_cxl_and_hbm_count_intels_events(chip):
    rows, metrics = (
        intel_rows(chip),
        ["pcie", *["cxl"] * chip.startswith("granite"), *["hbm"] * chip.startswith("sapphire")],
    )
    names = {
        "pcie_read": "IIO_DATA_REQ_OF_CPU.MEM_READ.PART", "pcie_write": "IIO_DATA_REQ_OF_CPU.MEM_WRITE.PART",
        "pcie_cpu_read": "IIO_DATA_REQ_BY_CPU.MEM_READ.PART", "pcie_cpu_write": "IIO_DATA_REQ_BY_CPU.MEM_WRITE.PART",
        "cxl_read": "CXLCM_RXC_PACK_BUF_INSERTS.MEM_DATA", "cxl_write": "CXLDP_TXC_AGF_INSERTS.M2S_DATA",
        "hbm_read": "MCHBM_CAS_COUNT.RD", "hbm_write": "MCHBM_CAS_COUNT.WR",
    }  # fmt: skip
    for series in (series for metric in metrics for series in select_metric(paper(chip), metric).series):
        expected = 0
        for name, row in rows.items():
            if name.rstrip("01234567") == f"UNC_{names[series.name.removesuffix('_bytes')]}":
                expected |= intel_config(chip, row)
        assert [one.config for one in series.events] == [expected], series.name


@pytest.mark.parametrize(
    ("chip", "elements"),
    [
        ("broadwell-ep", {0x01: 1, 0x02: 1, 0x04: 2, 0x08: 4, 0x10: 4, 0x20: 8}),
        *(
            (chip, {0x01: 1, 0x02: 1, 0x04: 2, 0x08: 4, 0x10: 4, 0x20: 8, 0x40: 8, 0x80: 16})
            for chip in list(INTEL_FOLDERS)[2:]
        ),
    ],
)
def test_each_vector_width_counts_its_elements_once(chip, elements):
    """The unit masks are scalar, 128, 256 and 512 bits, each in double and then single precision."""
    (series,) = select_metric(paper(chip), "flops").series
    assert (series.name, series.unit, series.scale) == ("flops", "flop", 1)
    assert {one.config & 0xFF for one in series.events} == {0xC7}
    weights = {1 << bit: sum(one.weight for one in series.events if one.config >> 8 + bit & 1) for bit in range(8)}
    assert {mask: weight for mask, weight in weights.items() if weight} == elements


def test_flops_of_other_cores(tmp_path):
    def epyc(family, model):
        return Tree(tmp_path / f"{family}-{model}", model, "AuthenticAMD", family).pmu("cpu", PLAIN, cpumask=None)

    for tree, expected in [
        (xeon(tmp_path / "e-cores", 0xAF), {0x3C8: 1}),
        (epyc(23, 0x31), {0xFF03: 1}),
        (epyc(25, 0x11), {0x1F03: 1}),
        (epyc(26, 2), {0xF03: 1}),
        (arm(tmp_path / "v2", 0xD4F), {0x80C1: 1, 0x80C0: 1}),
        (arm(tmp_path / "v1", 0xD40), {0x80C1: 1, 0x80C0: 2}),
    ]:
        assert {config: size for (_, config), size in worth(planned(tree, "flops"))["flops"].items()} == expected
    with pytest.raises(UncoreError, match="no events for haswell-ep"):
        planned(Tree(tmp_path / "haswell", 0x3F), "flops")


def test_the_simulator_leaves_flops_to_the_real_cores(tmp_path):
    epyc = Tree(tmp_path, 0x11, "AuthenticAMD", 25).pmu("cpu", PLAIN, cpumask=None)
    selection = select(simulate(epyc.machine, "broadwell-ep"), [], ["MEM_DP"])
    assert [one.config for one in selection.series[-1].events] == [0x1F03]


def test_arithmetic_intensity_comes_with_memory(tmp_path):
    tree, counts = xeon(tmp_path / "xeon", 0x8F), {"flops": 600, "time": 2}
    assert values(planned(tree, "flops"), **counts) == {"flop_rate": 300}
    both = values(planned(tree, "flops", "memory"), memory_read_bytes=100, memory_write_bytes=50, **counts)
    assert both["arithmetic_intensity"] == 4
    both = values(planned(graviton(tmp_path / "arm", 0xD40), "MEM_DP"), memory_bytes=364, memory_retries=1, **counts)
    assert both["arithmetic_intensity"] == 2


def test_a_weight_multiplies_real_counts(tmp_path):
    path = tmp_path / "weighted.toml"
    path.write_text('[series.once]\nevents = "page-faults:u"\n[series.thrice]\nevents = "3 * page-faults:u"\n')
    with Counters(metrics=str(path)) as counters:
        counters.start()
        bytearray(b"x" * (64 << 20))
        reading = counters.read()
    assert reading["thrice"] == 3 * reading["once"] > 0
    path.write_text('[series.many]\nevents = "65 * page-faults"\n')
    with pytest.raises(UsageError, match="from 1 to 64"):
        select_metric(paper("zen4"), str(path))


@pytest.mark.parametrize(
    ("group", "ours"),
    [
        ("MEM", "memory"),
        ("mem_sp", "memory,flops"),
        ("ENERGY", "power"),
        ("UPI", "interconnect"),
        ("FLOPS_DP", "flops"),
    ],
)
def test_likwids_names_select_our_metrics(tmp_path, group, ours):
    machine = xeon(tmp_path, 0xAD).pmu("uncore_upi_0", LONG_MASK).power("pkg", "ram").machine
    theirs, expected = select(machine, [], [group]), select(machine, [], [ours])
    assert (theirs.series, theirs.derived) == (expected.series, expected.derived)
    assert any("single and double" in note for note in theirs.notes) == ("flops" in ours)


@pytest.mark.shared_data
def test_ice_lakes_likwid_names_need_no_event_files():
    rows = intel_rows("icelake-sp")
    for counter, names in {
        "CBOX0C0": "CHA_TOR_INSERTS.IA_DRD CHA_TOR_INSERTS.IA_MISS_DRD CHA_TOR_OCCUPANCY.IA_MISS_DRD "
        "CHA_REQUESTS.READS_LOCAL CHA_REQUESTS.READS_REMOTE CHA_REQUESTS.WRITES_LOCAL CHA_REQUESTS.WRITES_REMOTE",
        "MBOX0C0": "M_CAS_COUNT.RD M_CAS_COUNT.WR M_CAS_COUNT.ALL M_ACT_COUNT.ALL M_PRE_COUNT.PAGE_MISS",
        "QBOX0C0": "UPI_TXL_FLITS.ALL_DATA UPI_RXL_FLITS.ALL_DATA",
    }.items():
        for name in names.split():
            spelling = f"{name.partition('_')[2].replace('.', '_')}:{counter}"
            assert event(spelling, "icelake-sp").config == intel_config("icelake-sp", rows[f"UNC_{name}"])


def test_formulas_are_listed_for_a_chip_that_is_not_here():
    text = uncore_trace("list", "metrics", "--chip", "graviton3").stdout
    assert "sum(r80c1 + 2 * r80c0)" in text and "= flops / (memory_bytes - 64 * memory_retries)" in text
    (entry,) = json.loads(uncore_trace("list", "metrics", "hbm", "--chip", "sapphire-rapids", "--json").stdout)
    assert entry["supported"] and entry["series"][0]["scale"] == "32"
