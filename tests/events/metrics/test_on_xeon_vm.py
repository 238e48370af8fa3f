"""Metrics and spellings against Linux's own driver, on the emulated Xeon."""

import json
from functools import cache

import pytest

from engine_support import steady_rate
from support import emulated_rate, xeon_vm
from uncore_plugin import read_trace

pytestmark = [pytest.mark.xeon_vm, pytest.mark.long]

# Channels, the controls of reads and writes, and the cache box.
CPUS = {
    "haswell-ep": ((0, 1, 4, 5), 0x304, 0xC04, "cbo"),
    "broadwell-ep": ((0, 1, 4, 5), 0x304, 0xC04, "cbo"),
    "skylake-sp": (range(6), 0x304, 0xC04, "cha"),
    "icelake-sp": ([n for n in range(12) if n % 3 != 2], 0xF04, 0x3004, "cha"),
}
LIKWID_READS = [f"CAS_COUNT_RD:MBOX{n}C0" for n in (0, 1, 4, 5)]
BYTES_A_COUNT = {"uncore_imc/cas_count_read/": 1, "UNC_M_CAS_COUNT.RD": 64, "hswep_unc_imc*::UNC_M_CAS_COUNT:RD": 64}
SPELLINGS = ",".join([*BYTES_A_COUNT, *LIKWID_READS])
# A busy host delays readings, which a longer run makes up for. The time that the boot took tells how busy it is.
DURATION = "seconds=$((3 * $(cut -d. -f1 /proc/uptime) - 8)); seconds=$((seconds < 3 ? 3 : seconds > 7 ? 7 : seconds))"
METRICS = "uncore-trace record -o trace -I 100ms --duration ${seconds}s -M memory,power,uncore_frequency"
MORE = {
    "haswell-ep": f""" -I 250ms --duration $((2 * seconds))s -M llc,numa,interconnect -e '{SPELLINGS}'
        uncore-trace list boxes --json > boxes.json
        uncore-trace doctor --self-test > doctor.txt 2>&1 || echo $? > doctor.status""",
    "skylake-sp": " -I 200ms -M llc",
}


@pytest.fixture(scope="module")
def boot(tmp_path_factory):
    @cache
    def run(cpu, *options):
        script = f"{DURATION}; {METRICS}{'' if options else MORE.get(cpu, '')}"
        return xeon_vm(tmp_path_factory.mktemp(cpu), script, "--cpu", cpu, *options).out

    return run


def rates(out, package):
    """By series, in its unit a second."""
    series = read_trace(out / "trace").series
    assert {one.package for one in series} == {0, 1}
    return {
        one.name: steady_rate(list(zip(one.time, one.values, strict=True))) for one in series if one.package == package
    }


@pytest.mark.parametrize("machine", [*CPUS, "broadwell-ep --cluster-on-die", "icelake-sp --cluster-on-die"])
def test_memory_power_and_frequency(boot, machine):
    cpu, *options = machine.split()
    channels, read, write, cache_box = CPUS[cpu]
    out = boot(cpu, *options)
    report = read_trace(out / "trace").report()
    for package in (0, 1):
        expected = {
            ("memory_read_bytes", "memory_read_bandwidth"): 64 * emulated_rate(package, "imc", channels, read),
            ("memory_write_bytes", "memory_write_bandwidth"): 64 * emulated_rate(package, "imc", channels, write),
            ("power_package_joules", "power_package"): 100 * (package + 1),
            ("power_dram_joules", "power_dram"): 10 * (package + 1),
            ("uncore_frequency_cycles", "uncore_frequency"): emulated_rate(package, cache_box, (0, 1), 0) / 2,
        }
        measured = rates(out, package)
        means = {one["name"]: one["mean_rate"] for one in report["series"] if one["package"] == package}
        values = {one["name"]: one["value"] for one in report["metrics"] if one["package"] == package}
        for (series, derived), rate in expected.items():
            assert measured[series] == pytest.approx(rate, rel=0.02), series
            assert values[derived] == pytest.approx(means[series]), derived


def test_dram_reads_agree_under_every_spelling(boot):
    measured = rates(boot("haswell-ep"), 1)
    reads = [measured[name] * size for name, size in BYTES_A_COUNT.items()]
    reads += [measured["memory_read_bytes"], 64 * sum(measured[name] for name in LIKWID_READS)]
    assert reads == pytest.approx([64 * emulated_rate(1, "imc", (0, 1, 4, 5), 0x304)] * 5, rel=0.02)


def test_filters_and_links_reach_the_registers(boot):
    haswell, skylake = rates(boot("haswell-ep"), 0), rates(boot("skylake-sp"), 0)
    pairs = [
        (haswell["llc_misses"], emulated_rate(0, "cbo", (0, 1), 0x335, 0x182 << 52)),
        (haswell["llc_miss_cycles"], emulated_rate(0, "cbo", (0, 1), 0x336, 0x182 << 52)),
        (haswell["numa_remote_read_bytes"], 64 * emulated_rate(0, "ha", (0, 1), 0x201)),
        (
            haswell["interconnect_received_bytes"],
            sum(8 * emulated_rate(0, "qpi", (0, 1), c) for c in (0x200802, 0x200403)),
        ),
        (skylake["llc_lookups"], emulated_rate(0, "cha", (0, 1), 0x3135, 0x40433 << 32)),
    ]
    assert [measured for measured, _ in pairs] == pytest.approx([expected for _, expected in pairs], rel=0.02)


def test_boxes_are_listed_with_both_routes(boot):
    boxes = json.loads((boot("haswell-ep") / "boxes.json").read_text())
    names = "ubox pcu cbo0 cbo1 sbox0 sbox1 sbox2 sbox3 ha0 ha1 imc0 imc1 imc4 imc5 irp qpi0 qpi1 r2pcie r3qpi0 r3qpi1"
    for package in (0, 1):
        both = [box["name"] for box in boxes if box["package"] == package and box["routes"] == ["perf", "direct"]]
        assert both == names.split()


def test_the_self_test_fails_on_invented_counts(boot):
    out = boot("haswell-ep")
    assert (out / "doctor.status").read_text() == "1\n"
    assert "problem self-test    memory_read_bytes: moved" in (out / "doctor.txt").read_text()
