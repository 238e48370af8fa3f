import json
import subprocess
import sys
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from events_support import INTEL_EVENTS, PLAIN, Tree, event, paper
from support import uncore_trace, unpack_sysfs
from uncore_plugin import UncoreError, UsageError
from uncore_plugin.events.names import libpfm
from uncore_plugin.events.select import select, split_events
from uncore_plugin.events.spellings.resolve import resolve
from uncore_plugin.machine.machine import discover, simulate
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request

DRAM_READS = {
    "hswep_unc_imc0::UNC_M_CAS_COUNT:RD": (0,),
    "hswep_unc_imc*::UNC_M_CAS_COUNT:RD": None,
    "hswep_unc_imc::UNC_M_CAS_COUNT.RD": None,
    "hswep_unc_imc5::UNC_M_CAS_COUNT:0x3": (5,),
    "UNC_M_CAS_COUNT:RD": None,
    "UNC_M_CAS_COUNT.RD": None,
    "uncore_imc/event=0x04,umask=0x03/": None,
    "uncore_imc_4/ event = 4, umask = 3 /": (4,),
    "uncore_imc_*/config=0x304/": None,
    "uncore_imc_[0-1]/config=0x400304/": (0, 1),
    "imc/UNC_M_CAS_COUNT.RD/": None,
    "CAS_COUNT_RD:MBOX0C0": (0,),
    "CAS_COUNT_RD:MBOX5C3": (5,),
    "CAS_COUNT_RD:MBOX*C0": None,
}


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
@pytest.mark.parametrize("text", DRAM_READS)
def test_dram_reads_in_every_spelling(text, case):
    series = resolve(paper("haswell-ep"), case(text))
    (found,) = series.events
    assert (series.name, series.unit, series.scale) == (case(text), "events", 1)
    assert (found.pmu, found.box, found.config, found.control) == ("uncore_imc", "imc", 0x304, 0x304)
    assert found.instances == DRAM_READS[text]


@pytest.mark.parametrize("text", ["uncore_imc/cas_count_read/", "CAS_COUNT_READ", "imc_1/cas_count_read,name='a,b'/"])
def test_an_alias_comes_out_in_bytes(tmp_path, text):
    for machine in (Tree(tmp_path).channels([0, 1]).machine, simulate(discover(), "broadwell-ep")):
        (series,) = select(machine, [text], []).series
        assert (series.unit, series.scale, series.events[0].config) == ("B", 64, 0x304)
        assert series.name == ("a,b" if "name" in text else text)


def test_an_alias_loses_its_scale_when_terms_change_it():
    series = resolve(paper("haswell-ep"), "uncore_imc/cas_count_read,thresh=1/")
    assert (series.unit, series.scale, series.events[0].config) == ("events", 1, 0x1000304)
    assert "not in B" in series.events[0].notes[0]


def test_scales_are_exact(tmp_path):
    tree = (
        Tree(tmp_path).power("pkg").pmu("uncore_x", events={"port": ("event=0xff,umask=0x20", "3.814697266e-6", "MiB")})
    )
    energy, port, rapl = select(tree.machine, ["power/energy-pkg/,uncore_x/port/,rapl::RAPL_ENERGY_PKG"], []).series
    assert (energy.unit, energy.scale, rapl.scale) == ("J", Fraction(1, 2**32), Fraction(1, 2**32))
    assert (port.unit, port.scale) == ("B", 4)


@pytest.mark.parametrize(
    "text",
    [
        "UNC_C_TOR_INSERTS:MISS_OPCODE:OPC_DRD",
        "UNC_C_TOR_INSERTS.MISS_OPCODE:opc=0x182",
        "UNC_C_TOR_INSERTS.MISS_OPCODE:filter1=0x18200000",
        "uncore_cbox/event=0x35,umask=0x3,filter_opc=0x182/",
        "cbox/UNC_C_TOR_INSERTS.MISS_OPCODE,filter_opc=0x182/",
        "TOR_INSERTS_MISS_OPCODE:CBOX0C1:OPCODE=0x182",
    ],
)
def test_a_filter_in_every_spelling(text):
    found = event(text)
    assert (found.control, found.config1, found.filters) == (0x335, 0x182 << 52, {"filter1": 0x18200000})
    assert (found.filter_masks, found.perf_refusal) == ({"filter1": 0xDFF00000}, None)


@pytest.mark.parametrize(
    ("text", "control", "filters"),
    [
        ("UNC_C_LLC_LOOKUP:ANY:tf=0", 0x81134, {"filter0": 0xFE0000}),
        ("UNC_C_LLC_LOOKUP:READ:STATE_M", 0x2134, {"filter0": 0x100000}),
        ("LLC_LOOKUP_ANY:CBOX0C1:STATE=0x1", 0x1134, {"filter0": 0x20000}),
        ("UNC_C_TOR_INSERTS:NID_ALL:nf=0x100", 0x4835, {"filter1": 0x100}),
        ("UNC_C_CLOCKTICKS:t=1:i", 0x1800000, {}),
        ("UNC_C_TOR_OCCUPANCY.ALL:c1:e1", 0x1040836, {}),
        ("UNC_C_RING_AD_USED:UP:t=2", 0x200031B, {}),
        ("CAS_COUNT_RD:MBOX0C0:EDGEDETECT:THRESHOLD=0x2:INVERT", 0x2840304, {}),
        ("DRAM_CLOCKTICKS:MBOX0C0", 0, {}),
        ("LLC_VICTIMS_M:CBOX3C0", 0x137, {}),
        ("uncore_qpi/event=0x102,umask=0x8/", 0x200802, {}),
        (
            "UNC_H_ADDR_OPC_MATCH.FILT:addr_match=0x1234567880:opcode_match=3",
            0x320,
            {"addr_match0": 0x34567880, "addr_match1": 0x12, "opcode_match": 3},
        ),
    ],
)
def test_modifiers(text, control, filters):
    found = event(text)
    assert (found.control, found.filters, found.fixed) == (control, filters, False)


@pytest.mark.parametrize(
    "text", ["UNC_U_CLOCKTICKS", "UNCORE_CLOCK:UBOXFIX", "DRAM_CLOCKTICKS:MBOX1FIX", "imc/event=0xff/"]
)
def test_fixed_counters(text):
    found = event(text)
    assert (found.fixed, found.config, found.control, found.counters) == (True, 0xFF, 0, ())


@pytest.mark.parametrize(
    ("text", "dropped"),
    [
        ("UNC_P_FREQ_BAND0_CYCLES:ff=20", None),
        ("UNC_P_FREQ_BAND1_CYCLES:ff=20", "filter_band1"),
        ("uncore_pcu/event=0xe,filter_band3=20/", "filter_band3"),
        ("UNC_C_LLC_LOOKUP:NID:DATA_READ:nf=1", "filter_nid"),
        ("uncore_cbox/event=0x34,umask=0x41,filter_state=1,filter_nid=1/", "filter_nid"),
        ("UNC_C_LLC_VICTIMS:NID:STATE_M:nf=1", None),
        ("UNC_H_ADDR_OPC_MATCH.OPC:opcode_match=0", "opcode_match"),
        ("UNC_Q_CTO_COUNT:match0=0x1c00:mask0=0x1e00", None),
        ("UNC_Q_CTO_COUNT:tx_match0=0x1c00:tx_mask0=0x1e00", "tx_match0"),
    ],
)
def test_what_linux_would_drop_is_left_to_the_direct_route(text, dropped):
    found = event(text)
    assert found.direct_refusal is None
    if dropped:
        assert dropped in found.perf_refusal and "--backend direct" in found.perf_refusal
    else:
        assert found.perf_refusal is None


def test_the_planner_refuses_it_on_perf(tmp_path):
    machine = Tree(tmp_path, 0x3F).pmu("uncore_pcu").machine
    with pytest.raises(UsageError, match=r"filter_band1.*--backend direct"):
        make_plan(Request(events=("UNC_P_FREQ_BAND1_CYCLES:ff=20",)), machine)


def test_the_simulator_takes_the_match_registers(tmp_path):
    events = [
        "UNC_H_ADDR_OPC_MATCH.FILT:addr_match=0x1234567880:opcode_match=3",
        "UNC_Q_CTO_COUNT:match0=0x1c00:mask0=0x1e00:tx_match1=2:tx_mask1=3",
    ]
    uncore_trace("record", "--simulate", "haswell-ep", "-e", ",".join(events), "--duration=50ms", "-o", tmp_path / "t")
    series = json.loads(uncore_trace("report", "--json", tmp_path / "t").stdout)["series"]
    assert sorted(one["name"] for one in series if one["total"] > 0) == sorted(events * 2)
    assert event(events[1]).filters == {
        "rx_match0": 0x1C00,
        "rx_match1": 0,
        "rx_mask0": 0x1E00,
        "rx_mask1": 0,
        "tx_match0": 0,
        "tx_match1": 2,
        "tx_mask0": 0,
        "tx_mask1": 3,
    }


def test_irp_halves():
    assert "one half" in event("UNC_I_CLOCKTICKS").notes[0]
    second = event("IBOX_CLOCKTICKS:IBOX1C0")
    assert (second.counters, second.instances) == ((2, 3), None) and "--backend direct" in second.perf_refusal


def test_skylake_names_get_the_filters_without_which_they_count_nothing():
    assert event("UNC_CHA_TOR_INSERTS.IA_MISS", "skylake-sp").filters == {"filter1": 0x3B}
    assert event("UNC_C_TOR_INSERTS:IA_MISS:loc=1", "skylake-sp").filters == {"filter1": 0x3A}
    assert event("UNC_C_LLC_LOOKUP:ANY:STATE_CACHE_ANY", "skylake-sp").filters == {"filter0": 0xFF << 17}
    assert "may count nothing" in event("uncore_cbox/event=0x34,umask=0x11/").notes[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("UNC_M_CAS_CONT.RD", "Did you mean UNC_M_CAS_COUNT.RD"),
        ("UNC_M_CAS_COUNT.RDD", "Did you mean RD"),
        ("page-fault", "Did you mean page-faults"),
        ("CAS_COUNT_RDD:MBOX0C0", "Did you mean CAS_COUNT_RD"),
        ("uncore_imc/cas_count_raed/", "Did you mean cas_count_read"),
        ("uncore_icm/cas_count_read/", "Did you mean uncore_imc"),
        ("uncore_imc/event=4,umsk=3/", "Did you mean umask"),
        ("UNC_H_REQUESTS", "needs a unit mask. The choices: READS"),
        ("UNC_H_ADDR_OPC_MATCH", "needs a unit mask. The choices: ADDR"),
        ("CAS_COUNT:MBOX0C0", "needs a unit mask.*CAS_COUNT_RD"),
        ("UNC_M_RD_CAS_RANK0:BANK1:BANK12", "cannot be combined"),
        ("UNC_C_TOR_INSERTS:OPCODE", "filter_opc=VALUE"),
        ("bdx_unc_imc0::UNC_M_CAS_COUNT:RD", "belongs to broadwell-ep"),
        ("hswep_unc_imc9::UNC_M_CAS_COUNT:RD", "no uncore_imc_9"),
        ("hswep_unc_ha0::UNC_M_CAS_COUNT:RD", "unknown event for uncore_ha"),
        ("UNC_U_EVENT_MSG:DOORBELL_RCVD:t=200", "largest value is 31"),
        ("UNC_C_LLC_LOOKUP:ANY:cf=32", "largest value is 31"),
        ("uncore_imc/event=0x104/", "largest value is 255"),
        ("uncore_imc/event=-1/", "whole number"),
        ("uncore_imc/event=1,event=2/", "two values"),
        ("UNC_M_CAS_COUNT:RD:t=1:t=2", "two values"),
        ("UNC_C_TOR_INSERTS:ALL:OPC_DRD", "does not look at filter_opc"),
        ("uncore_cbox/event=0,filter_tid=1/", "tid_en=1"),
        ("uncore_imc/event=4,config1=1/", "does not look at"),
        ("UNC_H_ADDR_OPC_MATCH.ADDR:addr_match=0x41", "does not look at"),
        ("UNC_M_CLOCKTICKS:t=1", "fixed counter"),
        ("uncore_ha/event=0xff/", "has none"),
        ("uncore_imc/cas_count_read/u", "user mode"),
        ("UNC_M_CAS_COUNT.RD:k", "user mode"),
        ("uncore_imc/cas_count_read,cas_count_write/", "names both"),
        ("uncore_imc/cas_count_read", "two slashes"),
        ("uncore_imc//", "names no event"),
        ("CAS_COUNT_RD:MBOX0C7", "no counter MBOX0C7"),
        ("a\x1b[2J", "control character"),
        ("x" * 1001, "limit is 1,000"),
    ],
    ids=lambda value: value[:40],
)
def test_a_wrong_spelling_is_explained(text, words):
    with pytest.raises(UsageError, match=words):
        event(text)


PIECES = [
    *("uncore_imc", "cbox_0", "hswep_unc_cbo0", "UNC_C_LLC_LOOKUP", "UNC_M_CAS_COUNT", "UNC_P_FREQ_BAND1_CYCLES"),
    *(
        "CAS_COUNT_RD",
        "MBOX0C0",
        "WBOX0FIX",
        "PWR0",
        "RD",
        "NID",
        "STATE_M",
        "event",
        "config1",
        "name",
        "t",
        "ff",
        "u",
    ),
    *("0x34", "1", "page-faults", "cas_count_read", "perf", "é", "²", "::", *"/:.,='*[] "),
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=7).map("".join), min_size=3, max_size=3))
def test_any_text_is_an_event_or_a_clear_error(parts):
    for text in (
        parts[0],
        f"uncore_cbox/{parts[1]}/",
        f"UNC_C_LLC_LOOKUP:{parts[2]}",
        f"CAS_COUNT_RD:MBOX0C0:{parts[2]}",
    ):
        try:
            assert resolve(paper("haswell-ep"), text).events
        except UncoreError as error:
            assert str(error).startswith("cannot count")


def test_comma_lists():
    items = [" a, uncore_imc/event=1,umask=2/ ,,b:u", "{c,d/e,name='x/y,z'/}"]
    assert split_events(items) == ["a", "uncore_imc/event=1,umask=2/", "b:u", "c", "d/e,name='x/y,z'/"]
    assert len(split_events(["x/" + "'" * 500])) == 1
    with pytest.raises(UsageError, match="limit is 4,096"):
        split_events(["a," * 4097])


def test_one_name_cannot_mean_two_series():
    machine = simulate(discover(), "haswell-ep")
    assert len(select(machine, ["page-faults", "page-faults"], []).series) == 1
    with pytest.raises(UsageError, match="both called x"):
        select(machine, ["imc/event=1,name=x/,imc/event=2,name=x/"], [])


@pytest.mark.shared_data
def test_the_real_broadwell_tree(tmp_path):
    root = unpack_sysfs("broadwell", tmp_path)
    Tree(root, 0x4F)
    texts = "uncore_qpi/event=0x103,umask=4/,uncore_pcu/event=0x80,occ_sel=2,occ_edge=1/,bdx_unc_ha0::UNC_H_CLOCKTICKS"
    qpi, pcu, ha = (series.events[0] for series in select(discover(root), [texts], []).series)
    assert (qpi.config, pcu.config, pcu.counters, ha.instances) == (0x200403, 0x80008080, (1, 2, 3), (0,))
    for text, words in [("UNC_I_CLOCKTICKS", "no uncore_irp PMU"), ("msr/cpu_thermal_margin/", "temperature")]:
        with pytest.raises(UncoreError, match=words):
            select(discover(root), [text], [])


def test_a_kernel_with_a_narrower_unit_mask_refuses_the_event(tmp_path):
    machine = Tree(tmp_path, 0x8F).pmu("uncore_cha_0", PLAIN | {"umask": "config:8-15,32-55"}).machine
    with pytest.raises(UsageError, match="silently drop"):
        select(machine, ["cha/config=0x10c8868200000136/"], [])


def test_without_intels_files_the_error_says_how_to_get_them(tmp_path):
    if "spr_unc_imc0" in libpfm.pfm_pmus():
        pytest.skip("this libpfm knows the chip")
    words = ("encode", "--chip", "sapphire-rapids", "UNC_M_CAS_COUNT.RD")
    assert "github.com/intel/perfmon" in uncore_trace(*words, status=2).stderr
    assert "has no sapphirerapids_uncore.json" in uncore_trace(*words, "--event-dir", tmp_path, status=2).stderr
    assert "not a folder" in uncore_trace(*words, "--event-dir", tmp_path / "absent", status=2).stderr
    (tmp_path / "sapphirerapids_uncore.json").write_text("{\n<html>")
    assert "uncore.json:2: " in uncore_trace(*words, "--event-dir", tmp_path, status=2).stderr


@pytest.mark.shared_data
@pytest.mark.parametrize("folder", ["", "SPR", "SPR/events"])
def test_the_event_folder_may_come_from_the_environment(folder):
    words = ("encode", "--json", "--chip", "sapphire-rapids", "unc_m_cas_count.rd,CAS_COUNT_RD:MBOX3C0")
    encoded = json.loads(uncore_trace(*words, env={"UNCORE_EVENT_DIR": str(INTEL_EVENTS / folder)}).stdout)
    assert [entry["control"] for entry in encoded] == ["0xcf05", "0xcf05"]


def test_intels_index_names_the_files_of_a_cpu_that_the_tables_lack(tmp_path):
    tree = Tree(tmp_path / "root", 0xFE).channels([0])
    row = {"Unit": "iMC", "EventName": "UNC_M_NEW.X", "EventCode": "0x12", "UMask": "0x34"}
    tree.write("events/mapfile.csv", "GenuineIntel-6-FE,V1,/NEW/events/new.json,uncore,,,")
    tree.write("events/NEW/events/new.json", json.dumps({"Events": [row]}))
    (series,) = select(tree.machine, ["UNC_M_NEW.X"], [], event_dir=tree.root / "events").series
    assert (series.events[0].pmu, series.events[0].config) == ("uncore_imc", 0x3412)


def test_metrics_and_perf_spellings_work_without_libpfm():
    script = """
import sys
from uncore_plugin.events.select import select
from uncore_plugin.machine.machine import discover, simulate
machine = simulate(discover(), "haswell-ep")
select(machine, ["page-faults,uncore_imc/cas_count_read/"], ["memory,llc"])
assert "uncore_plugin.events.names.libpfm" not in sys.modules
from uncore_plugin.events.names import libpfm
libpfm._SONAME = "libpfm-absent.so"
select(machine, ["UNC_U_CLOCKTICKS"], [])
for text in sys.argv[1:]:
    try:
        select(machine, [text], [])
    except ValueError as error:
        print("apt install libpfm4" in str(error))
"""
    texts = ["UNC_M_CAS_COUNT.RD", "hswep_unc_ha0::UNC_H_REQUESTS:READS", "CAS_COUNT_RD:MBOX0C0", "UNC_M_CAS_COUNT"]
    done = subprocess.run([sys.executable, "-c", script, *texts], capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * len(texts), done.stderr
