import os
import platform
import re
import subprocess
import sys

import pytest

from events_support import Tree
from uncore_plugin import UncoreError, UsageError
from uncore_plugin.events.catalog import supported_events, supported_metrics
from uncore_plugin.events.names import libpfm
from uncore_plugin.events.select import select
from uncore_plugin.events.spellings.core import builtin_events


def events(machine, text):
    return [series.events[0] for series in select(machine, [text], []).series]


@pytest.fixture
def with_core(tmp_path):
    return Tree(tmp_path).pmu("cpu", cpumask=None, number=4)


def test_builtin_numbers_are_those_that_libpfm_gives():
    perf, compared = libpfm.pfm_pmus()["perf"], 0
    for name, expected in builtin_events().items():
        if name.upper() in perf.events:
            attributes = perf.perf_attributes(name)
            assert (attributes.type, attributes.config) == expected, name
            compared += 1
    assert compared > 40


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("page-faults", (1, 2, False, False)),
        ("Page_Faults:u", (1, 2, False, True)),
        ("perf::PAGE-FAULTS", (1, 2, False, False)),
        ("perf::PERF_COUNT_SW_CPU_CLOCK:k", (1, 0, True, False)),
        ("cycles:k", (0, 0, True, False)),
        ("instructions:uk", (0, 1, False, False)),
        ("l1d_misses:u", (3, 0x10000, False, True)),
        ("r01c2", (4, 0x1C2, False, False)),
        ("cpu/event=0xc2,umask=1/u", (None, 0x1C2, False, True)),
    ],
)
def test_modes(with_core, text, expected):
    (found,) = events(with_core.machine, text)
    assert (found.perf_type, found.config, found.exclude_user, found.exclude_kernel) == expected
    assert found.scope.value == ("cpu" if expected[0] == 1 else "core")


def test_without_a_core_pmu_they_are_unsupported(tmp_path):
    machine = Tree(tmp_path).machine
    for text in ("cycles", "loads:u", "dtlb-misses"):
        with pytest.raises(UncoreError, match="unsupported") as caught:
            events(machine, text)
        assert not isinstance(caught.value, UsageError)
    assert "page-faults" in supported_events(machine) and "cycles" not in supported_events(machine)
    assert supported_metrics(machine) == []


def test_arm_events_come_from_sysfs(tmp_path):
    aliases = {"ld_retired": ("event=0x0006",), "l2d_cache_refill": ("event=0x0017",), "dtlb_walk": ("event=0x0034",)}
    tree = Tree(tmp_path, vendor="").pmu("armv8_pmuv3_0", {"event": "config:0-15"}, aliases, cpumask=None)
    tree.write("sys/bus/event_source/devices/armv8_pmuv3_0/cpus", "0-1")
    found = events(tree.machine, "loads,l2-misses,page-walks")
    assert [(one.pmu, one.perf_type, one.config) for one in found] == [
        ("armv8_pmuv3_0", None, n) for n in (6, 0x17, 0x34)
    ]


# Codes from Intel's and AMD's manuals, as perf's own tables have them.
EXPECTED = {
    "hsw_ep": "loads=0x81d0 stores=0x82d0 l2-misses=0x3f24 llc-misses=0x412e page-walks=0xe08 bank-conflicts=none",
    "skx": "loads=0x81d0 l2-misses=0x3f24 vector-instructions=0xfcc7 stalls=0x40004a3",
    "spr": "stores=0x82d0 l2-misses=0x2724 page-walks=0xe12 vector-instructions=0xfcc7",
    "snb_ep": "bank-conflicts=0x5bf",
    "amd64_fam19h_zen4": "loads=0x129 stores=0x229 l2-misses=0x964 llc-misses=0x5c44 vector-instructions=0x4cb",
}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="libpfm has only its own architecture's tables")
@pytest.mark.parametrize("core", EXPECTED)
def test_portable_names_through_libpfm(with_core, core):
    script = """
import pathlib, sys
from uncore_plugin.events.select import select
from uncore_plugin.machine.machine import discover
for name in sys.argv[2:]:
    try:
        code = hex(select(discover(pathlib.Path(sys.argv[1])), [name], []).series[0].events[0].config)
    except Exception as error:
        code = "none" if "unsupported" in str(error) else error
    print(f"{name}={code}")
"""
    command = [sys.executable, "-c", script, with_core.root, *re.findall(r"(\S+)=", EXPECTED[core])]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "LIBPFM_FORCE_PMU": core})
    assert done.stdout.split() == EXPECTED[core].split(), done.stderr


def test_core_metrics(with_core):
    machine = with_core.channels([0]).machine
    selection = select(machine, ["instructions"], ["ipc,bytes_per_instruction"])
    assert [one.name for one in selection.series] == [
        "instructions",
        "cycles",
        "memory_read_bytes",
        "memory_write_bytes",
    ]
    formulas = {derived.name: derived.formula for derived in selection.derived}
    assert formulas["instructions_per_cycle"] == "instructions / cycles"
    assert formulas["bytes_per_instruction"] == "(memory_read_bytes + memory_write_bytes) / instructions"


def test_an_uncore_that_only_libpfm_knows(tmp_path, monkeypatch):
    class IvyBridge:
        name, present = "ivbep_unc_imc1", True

        def perf_attributes(self, name):
            return libpfm.PerfAttributes(type=11, config=0x304, config2="NID" in name)

    monkeypatch.setattr(libpfm, "pfm_pmus", lambda: {"ivbep_unc_imc1": IvyBridge()})
    machine = Tree(tmp_path, 0x3E).channels([0, 1]).machine
    one, every = events(machine, "ivbep_unc_imc1::UNC_M_CAS_COUNT:RD,UNC_M_CAS_COUNT:RD")
    assert (one.pmu, one.instances, one.config, every.instances) == ("uncore_imc", (1,), 0x304, None)
    with pytest.raises(UsageError, match="where Linux does not look"):
        events(machine, "UNC_C_LLC_VICTIMS:NID")


def test_tracepoints(tmp_path):
    machine = Tree(tmp_path).write("sys/kernel/tracing/events/sched/sched_switch/id", 316).machine
    assert [(one.perf_type, one.config) for one in events(machine, "sched:sched_switch")] == [(2, 316)]


def test_loading_libpfm_leaves_the_environment_alone():
    assert libpfm.full_name("page-faults").startswith("perf::PERF_COUNT_SW_PAGE_FAULTS")
    assert "LIBPFM_ENCODE_INACTIVE" not in os.environ
