"""Each chip of the emulator under Linux's own driver: injected lines, and every metric that it has the boxes for.

The controls are those of Intel's event files and of perf's tables for AMD, as Linux writes them.
"""

import json
import re
import shlex
from collections import defaultdict
from pathlib import Path

import pytest
from pytest import approx

from support import emulated_rate, xeon_vm

pytestmark = pytest.mark.xeon_vm

LINES = [(5003, 211), (70_001, 1999)]  # read and written, by package
ROUNDS = 200
NUMA = {"local_read": 1, "remote_read": 2, "local_write": 4, "remote_write": 8}


def xeon(cache, clock, llc, channels, pages, links, home="cha"):
    """By series: scale, box, its numbers, controls and filters."""
    controls, filters = llc
    return {
        "uncore_frequency_cycles": (1 / 2, cache, (0, 1), [clock], 0),
        **{
            f"llc_{name}": (1, cache, (0, 1), [control], filters)
            for name, control in zip(("lookups", "misses", "miss_cycles"), controls, strict=True)
        },
        **{
            f"numa_{name}_bytes": (64, home, (0, 1), [mask << 8 | (0x50 if home == "cha" else 0x01)], 0)
            for name, mask in NUMA.items()
        },
        "dram_pages_activations": (1, "imc", channels, [pages[0]], 0),
        "dram_pages_conflicts": (1, "imc", channels, [pages[1]], 0),
        **links,
    }


def upi(count):
    return {
        "interconnect_sent_bytes": (64 / 9, "upi", range(count), [0xF02], 0),
        "interconnect_received_bytes": (64 / 9, "upi", range(count), [0xF03], 0),
    }


def fabric(scale, first, count, *masks):
    events = [first + 0x40 * unit for unit in range(count)]
    controls = [e >> 8 << 32 | m >> 8 << 24 | (m & 0xFF) << 8 | e & 0xFF for e in events for m in masks]
    return (scale, "df", [0], controls, 0)


def epyc(all_threads, **links):
    return {
        "llc_lookups": (1, "l3", (0, 1), [all_threads | 0xFF04], 0),
        "llc_misses": (1, "l3", (0, 1), [all_threads | 0x0104], 0),
        **{f"interconnect_{way}_bytes": counted for way, counted in links.items()},
    }


QPI = {
    "interconnect_sent_bytes": (8, "qpi", (0, 1), [0x200], 0),
    "interconnect_received_bytes": (8, "qpi", (0, 1), [0x200802, 0x200403], 0),
}
SKYLAKE_LLC = ([0x3135, 0x2135, 0x2136], 0x40433 << 32)
LATER_LLC = ([0xC817FF_0000_0135, 0xC817FE_0000_0135, 0xC817FE_0000_0136], 0)
FAMILY_17H, FAMILY_19H = 0xFF0F << 48, 0x0300C0 << 40
HASWELL = xeon("cbo", 0, ([0x135, 0x335, 0x336], 0x182 << 52), (0, 1, 4, 5), (0xB01, 0x102), QPI, home="ha")
SAPPHIRE = xeon("cha", 1, LATER_LLC, range(8), (0xFF02, 0x3303), upi(4))
GRANITE = xeon("cha", 1, LATER_LLC, range(12), (0xF702, 0xF303), upi(4))
ZEN4 = epyc(FAMILY_19H, sent=fabric(64, 0xB5F, 8, 0xF3E))
MACHINES = {
    "haswell-ep": HASWELL,
    "broadwell-ep": HASWELL,
    "skylake-sp": xeon("cha", 0, SKYLAKE_LLC, range(6), (0xB01, 0x102), {}),
    "cascade-lake": xeon("cha", 0, SKYLAKE_LLC, range(6), (0xB01, 0x102), upi(3)),
    "icelake-sp": xeon("cha", 0, LATER_LLC, [n for n in range(12) if n % 3 != 2], (0xB01, 0xC02), {}),
    "sapphire-rapids": SAPPHIRE,
    "sapphire-rapids --kernel 6.12": SAPPHIRE | upi(1),
    "emerald-rapids": SAPPHIRE,
    "granite-rapids": GRANITE,
    "granite-rapids --kernel 6.1": {name: how for name, how in GRANITE.items() if not name.startswith("llc")},
    "zen2": epyc(FAMILY_17H, sent=fabric(32, 0x7C7, 4, 0x02)),
    "zen3": epyc(FAMILY_19H, sent=fabric(32, 0x7C7, 4, 0x02)),
    "zen4": ZEN4,
    "zen4 --kernel 6.1": ZEN4
    | {
        "memory_read_bytes": fabric(64, 0x1F, 12, 0x7FE, 0xBFE),
        "memory_write_bytes": fabric(64, 0x1F, 12, 0x7FF, 0xBFF),
    },
    "zen5": epyc(FAMILY_19H, sent=fabric(64, 0xD5F, 6, 0xF3E), received=fabric(64, 0xD5F, 6, 0xF3F)),
}
QUICK = ("granite-rapids --kernel 6.1", "zen3")
METRICS = ("uncore_frequency", "llc", "numa", "dram_pages", "interconnect", "memory")
NOT_EMULATED = {"pcie"}  # where Linux lists the IIO boxes, they read zero


def metrics_of(machine):
    found = [metric for metric in METRICS if any(name.startswith(metric) for name in MACHINES[machine])]
    return found + ["power"] * (not machine.startswith("granite"))


def job_for(machine):
    metrics = metrics_of(machine)
    runs = [[name for name in metrics if name not in ("numa", "memory")], *[["numa"]] * ("numa" in metrics)]
    inject = [{"metrics": name} for name in ("memory", "dram_pages") if name == "memory" or name in metrics]
    if machine in ("zen2", "zen3"):
        halves = ([f"amd_df/dram_channel_data_controller_{first + n}/" for n in range(4)] for first in (0, 4))
        inject = [{"events": half} for half in halves] + [{"metrics": "memory", "times": ROUNDS}] * (machine == "zen2")
    in_parts, shares = ["memory"] * ("memory" in metrics), [1, 0.5] * (machine == "emerald-rapids")
    return {"lines": LINES, "inject": inject, "runs": runs, "in_parts": in_parts, "shares": shares}


@pytest.fixture(scope="module")
def boot(tmp_path_factory, request):
    """One boot for a machine's tests. Rates take most of its time, so they are measured only if their test is run."""
    results, selected = {}, {item.name for item in request.session.items}

    def run(machine):
        if machine not in results:
            program = Path(__file__).with_name("every_metric_program.py")
            job = job_for(machine)
            if f"{test_every_metric_has_the_emulators_rate.__name__}[{machine}]" not in selected:
                job |= {"runs": [], "in_parts": []}
            script = shlex.join(["python", str(program), json.dumps(job)])
            out = xeon_vm(tmp_path_factory.mktemp("vm"), script, "--idle-memory", "--cpu", *machine.split()).out
            results[machine] = json.loads((out / "result.json").read_text())
        return results[machine]

    return run


def on(*machines):
    marked = [pytest.param(name, marks=[] if name in QUICK else [pytest.mark.long]) for name in machines]
    return pytest.mark.parametrize("machine", marked)


@on(*(name for name in MACHINES if name not in ("zen2", "zen3", "zen4 --kernel 6.1")))
def test_injected_lines_come_back_as_their_bytes(boot, machine):
    counts = {(name, package): value for name, package, value in boot(machine)["injected"]}
    for package, (read, written) in enumerate(LINES):
        assert (counts["memory_read_bytes", package], counts["memory_write_bytes", package]) == (
            64 * read,
            64 * written,
        )
        assert machine.startswith("zen") or counts["dram_pages_accesses", package] == read + written


@on("zen2", "zen3")
def test_the_fabrics_channels_are_exact_four_at_a_time(boot, machine):
    """Reads and writes each go round the channels, so the second injection starts where the first ended."""
    counts = [count for count in boot(machine)["injected"] if count[0] != "memory_bytes"]
    for package, lines in enumerate(LINES):
        expected = [sum(len(range((n - n // 4 * kind) % 8, kind, 8)) for kind in lines) for n in range(8)]
        assert [value for _, where, value in counts if where == package] == expected


@on("zen2")
def test_eight_channels_on_four_counters_give_an_estimate(boot, machine):
    counts = [value for name, _, value in boot(machine)["injected"] if name == "memory_bytes"]
    assert counts == approx([64 * ROUNDS * sum(lines) for lines in LINES], rel=0.1)
    assert any("approximate" in note for note in boot(machine)["notes"])


@pytest.mark.long
@on(*MACHINES)
def test_every_metric_has_the_emulators_rate(boot, machine):
    result, measured = boot(machine), defaultdict(float)
    assert set(result["offered"]) - NOT_EMULATED == {"memory", *metrics_of(machine)}
    for name, package, rate in result["rates"]:
        if name != "dram_pages_accesses":  # it counts injected lines
            measured[name, package] += rate
    expected = {}
    for package in (0, 1):
        for name, (scale, box, numbers, controls, filters) in MACHINES[machine].items():
            expected[name, package] = scale * sum(emulated_rate(package, box, numbers, c, filters) for c in controls)
        if "power" in metrics_of(machine):
            expected["power_package_joules", package] = 100 * (package + 1)
        if "power" in metrics_of(machine) and not machine.startswith("zen"):
            expected["power_dram_joules", package] = 10 * (package + 1)
    assert dict(measured) == approx(expected, rel=0.02)


@on("sapphire-rapids", "sapphire-rapids --kernel 6.12", "emerald-rapids")
def test_links_that_share_their_registers_are_found(boot, machine):
    result, faulty = boot(machine), "6.12" in machine
    assert any("only upi 0 is counted" in note for note in result["link_notes"]) == faulty
    assert any(finding[:2] == ["driver", "problem"] for finding in result["doctor"]) == faulty


@on("granite-rapids", "granite-rapids --kernel 6.1")
def test_xeon_6_is_known_and_sent_to_powercap(boot, machine):
    notes, doctor = " ".join(boot(machine)["notes"]), " ".join(text for _, _, text in boot(machine)["doctor"])
    assert "modprobe intel_rapl_tpmi" in notes and "tables: granite-rapids" in doctor
    assert ("older kernel" in notes) == ("older kernel" in doctor) == machine.endswith("6.1")


@on("zen3", "zen4", "zen4 --kernel 6.1")
def test_an_epyc_is_told_nothing_about_intel(boot, machine):
    said = " ".join([*boot(machine)["notes"], *(text for _, _, text in boot(machine)["doctor"])])
    assert not re.search(r"(?i)intel|haswell|uncore_imc|\b(imc|cha|cbo|upi)\b", said)
    assert ("no amd_umc" in said) == machine.endswith("6.1")


@on("emerald-rapids")
def test_the_self_test_passes_whole_counts_and_fails_half(boot, machine):
    whole, half = boot(machine)["self_test"]
    assert whole == "passed" and half.startswith("the self-test failed")
