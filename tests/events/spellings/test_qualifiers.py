"""What users bring along from PAPI, libpfm, perf and Intel's metric files."""

import json

import pytest

from events_support import Tree, event, paper
from support import uncore_trace
from uncore_plugin import UncoreError, UsageError
from uncore_plugin.events.select import split_events
from uncore_plugin.events.spellings.resolve import resolve
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request

STAT = "stat", "--simulate", "haswell-ep", "--json"


@pytest.mark.parametrize(
    "text",
    [
        "hswep_unc_imc0::UNC_M_CAS_COUNT:RD:e=0:i=0:t=0:period=0:freq=0:excl=0:pinned=1:u=1:k=1:h=0:mg=0:mh=1",
        "perf_event_uncore:::hswep_unc_imc0::UNC_M_CAS_COUNT:cpu=0:RD",
        "uncore_imc/event=4,umask=3/S",
        "uncore_imc/event=4,umask=3/:DWpppukh",
        "uncore_imc/event=4,umask=3/e",
        "uncore_imc/event=4,umask=3/:cpu=0",
        "uncore_imc/event=4,umask=3,period=1000,call-graph=no,metric-id=m,cpu=1/",
        "uncore_imc/r0304/",
        "uncore_imc/event=cas_count_read/",
        "unc_m_cas_count.rd:S",
        "UNC_M_CAS_COUNT.RD:percore",
        "unc_m_cas_count.rd/period=5/D",
        "cas_count_read:W",
        "llc_misses.mem_read",
        "uncore_imc_0/LLC_MISSES.MEM_READ/",
    ],
)
def test_what_does_not_change_dram_reads(text):
    series = resolve(paper("haswell-ep"), text)
    (found,) = series.events
    assert (series.name, found.pmu, found.config) == (text, "uncore_imc", 0x304)
    assert not (found.exclude_user or found.exclude_kernel)


@pytest.mark.parametrize(
    ("chip", "text", "config", "config1", "scale"),
    [  # Linux's tools/perf/pmu-events
        ("broadwell-ep", "LLC_MISSES.MEM_WRITE", 0xC04, 0, 64),
        ("broadwell-ep", "llc_misses.data_read", 0x335, 0x182 << 52, 64),
        ("haswell-ep", "llc_misses.mmio_read", 0x335, 0x187 << 52 | 1 << 62, 64),
        ("haswell-ep", "qpi_data_bandwidth_tx", 0x200, 0, 8),
        ("cascade-lake", "upi_data_bandwidth_tx", 0xF02, 0, 7.11),
        ("zen4", "umc_cas_cmd.wr", 0x20A, 0, 1),
        ("zen5", "l3_lookup_state.l3_miss", 0x104, 0, 1),
        ("zen3", "dram_channel_data_controller_7", 0x1000038C7, 0, 1),
    ],
)
def test_perfs_own_names(chip, text, config, config1, scale):
    series = resolve(paper(chip), text)
    assert (series.events[0].config, series.events[0].config1) == (config, config1)
    assert float(series.scale) == pytest.approx(scale, abs=0.01)


@pytest.mark.parametrize(
    ("text", "excluded"),
    [
        ("page-faults:u=1:k=0", (False, True)),
        ("page-faults:SUP", (True, False)),
        ("page-faults:USER", (False, True)),
        ("page-faults:uppp", (False, True)),
        ("page-faults:e", (False, False)),
        ("page-faults/period=1,name=x/k", (True, False)),
        ("perf::PERF_COUNT_SW_PAGE_FAULTS:u=1:period=3", (False, True)),
    ],
)
def test_modes(text, excluded):
    found = event(text)
    assert (found.config, (found.exclude_user, found.exclude_kernel)) == (2, excluded)


def test_what_changes_the_count_is_applied():
    assert event("UNC_C_CLOCKTICKS:one_unit").instances == (0,)
    assert event("unc_m_cas_count.rd/cmask=2/").config == event("cas_count_read/thresh=2/").config == 0x2000304
    edge = event("unc_m_cas_count.rd:e")
    assert edge.config == 0x40304 and "edge detection" in edge.notes[0]
    assert split_events(["a,{b,c/d,e/}:uS,{f,g}:W"]) == ["a", "b:u", "c/d,e/:u", "f", "g"]
    for items in (["{a", "b}:u"], ["{a,b}:I"]):
        with pytest.raises(UsageError, match="each of its events"):
            split_events(items)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("UNC_M_CAS_COUNT:RD:u=1:k=0", "cannot tell user mode"),
        ("uncore_imc/cas_count_read/h", "cannot tell user mode"),
        ("uncore_imc/cas_count_read/I", "idle time"),
        ("uncore_imc/cas_count_read/G", "host cannot be left out"),
        ("uncore_imc/cas_count_read/z", "no modifier 'z'"),
        ("page-faults:k=0", "both user and kernel"),
        ("page-faults:mg=1", "host cannot be left out"),
        ("page-faults/no-inherit/", "children"),
        ("UNC_M_CAS_COUNT:RD:cpu=0:cpu=1", "two values"),
        ("UNC_M_CAS_COUNT:RD:cpu=all", "whole number"),
        ("UNC_C_LLC_LOOKUP:DATA_READ:S", "no unit mask 'S'"),
        ("rapl:::DRAM_ENERGY:PACKAGE0", "power/energy-ram/"),
        ("PAPI_TOT_INS", "Write instructions"),
        ("duration_time", "its duration"),
        ("imc@cas_count_read@", "Write slashes"),
        ("upi_data_bandwidth_tx", "-M interconnect"),
    ],
)
def test_the_rest_is_refused_with_advice(text, words):
    with pytest.raises(UsageError, match=words):
        event(text)


def test_cpu_picks_the_package_the_die_or_the_cpu(tmp_path):
    tree = Tree(tmp_path).channels([0]).pmu("uncore_die", cpumask="0,1,3").pmu("uncore_first", cpumask="0")
    for cpu in (2, 3, 4):
        tree.write(f"sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id", 1)
        tree.write(f"sys/devices/system/cpu/cpu{cpu}/topology/die_id", int(cpu > 2))

    def opened(text):
        plan = make_plan(Request(events=(text,), follow=("cpu",)), tree.machine)
        assert "counts only" in plan.notes[0]
        return [(lane.package, group.cpu) for lane in plan.lanes for group in lane.groups]

    assert opened("cas_count_read:cpu=0") == [(0, 0)]
    assert opened("uncore_imc/event=4,cpu=4/") == [(1, 1)]
    assert opened("uncore_die/event=4,cpu=4/") == [(1, 3)]
    assert opened("page-faults:cpu=2") == [(1, 2)]
    for text, words in [("cas_count_read:cpu=9", "not online"), ("uncore_first/event=1,cpu=1/", "not in the package")]:
        with pytest.raises(UncoreError, match=words):
            opened(text)


def test_perf_stats_flags():
    words = (
        "-aA",
        "--per-socket",
        "-B",
        "--interval-print",
        "50",
        "--pfm-events",
        "hswep_unc_ha::UNC_H_CLOCKTICKS:cpu=0",
    )
    series = json.loads(uncore_trace(*STAT, *words, "--", "true").stdout)["series"]
    assert [(one["package"], one["box"]) for one in series] == [(0, "ha0"), (0, "ha1")]


@pytest.mark.parametrize(("flag", "words"), [("-x,", "--json"), ("-C0", ":cpu=N"), ("--timeout=10", "--duration")])
def test_perf_stats_other_flags_name_ours(flag, words):
    assert words in uncore_trace(*STAT, flag, "--", "true", status=2).stderr
