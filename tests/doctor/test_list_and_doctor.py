import json
import re
import time
from collections import Counter

import pytest

from events_support import INTEL_EVENTS, Tree, ice_lake
from support import TESTS, uncore_trace, unpack_sysfs
from uncore_plugin import UncoreError
from uncore_plugin.cli import replaying
from uncore_plugin.cli.main import main
from uncore_plugin.doctor import checks as diagnosis
from uncore_plugin.doctor import self_test
from uncore_plugin.events.target import Target
from uncore_plugin.machine import access
from uncore_plugin.machine.chips import CpuIdentity, chip_names, identify_chip
from uncore_plugin.machine.machine import discover

ROOT, PERFMON = "000001ffffffffff", "0000004000000000"


@pytest.fixture
def listed(monkeypatch, capsys):
    def run(machine, *words):
        monkeypatch.setattr(replaying, "discover", lambda: machine)
        assert main(["list", *map(str, words)]) == 0
        output = capsys.readouterr().out
        return json.loads(output) if "--json" in words else output

    return run


@pytest.mark.shared_data
def test_each_event_is_listed_once_for_its_box_type(tmp_path, listed):
    machine = ice_lake(tmp_path).machine
    entries = listed(machine, "--json", "--event-dir", INTEL_EVENTS)
    names = Counter(entry["name"] for entry in entries if entry["kind"] == "event")
    assert len(names) > 3900 and max(names.values()) == 1
    assert {"uncore_imc/cas_count_read/", "uncore_imc_free_running/read/", "UNC_M_CAS_COUNT.RD"} <= names.keys()
    assert len({entry["pmu"] for entry in entries if entry["kind"] == "box"}) == 88
    assert ["imc", "0-11", "0,1", "4", "+", "fixed", "perf", "uncore_imc"] in map(
        str.split, listed(machine, "boxes").splitlines()
    )


@pytest.mark.shared_data
def test_only_the_boxes_that_exist_are_listed(tmp_path, listed):
    root = unpack_sysfs("broadwell", tmp_path)
    Tree(root, 0x4F)
    boxes = {entry["box"] for entry in listed(discover(root), "events", "unc_", "--json")}
    assert boxes == {"cbo", "ha", "imc", "pcu", "qpi", "r2pcie", "r3qpi", "ubox"}


@pytest.mark.parametrize("chip", chip_names())
def test_any_chip_can_be_listed(chip, listed):
    entries = listed(discover(), "--chip", chip, "--json")
    metrics = {entry["name"] for entry in entries if entry.get("supported")}
    page = (TESTS.parent / "docs/support.md").read_text().partition("## Metrics by chip")[2]
    heading, _, *rows = (re.findall(r"[^|]+", line) for line in page.split("\n\n")[1].splitlines())
    (row,) = (row for row in rows if f"`{chip}`" in row[0])
    documented = {name.strip(" `") for name, cell in zip(heading[1:], row[1:], strict=True) if cell.strip()}
    assert metrics - {"ipc", "bytes_per_instruction"} == documented


def test_patterns_and_formulas():
    text = uncore_trace("list", "metrics", "MEM", "--chip", "icelake-sp").stdout
    assert "64 * sum(uncore_imc/event=0x04,umask=0x0f/)" in text and "memory_read_bytes / time" in text
    events = json.loads(uncore_trace("list", "unc_m_cas_count:?d", "--chip", "haswell-ep", "--json").stdout)
    assert [entry["name"] for entry in events] == ["UNC_M_CAS_COUNT.RD"]
    assert "Did you mean events" in uncore_trace("list", "evnts", "x", status=2).stderr
    assert "haswell-ep" in uncore_trace("list", "--chip", "haswel", status=2).stderr


@pytest.mark.parametrize(
    ("identity", "chip"),
    [
        (("GenuineIntel", 6, 0x55, 4), "skylake-sp"),
        (("GenuineIntel", 6, 0x55, 7), "cascade-lake"),
        (("GenuineIntel", 6, 0xAD, 1), "granite-rapids"),
        (("AuthenticAMD", 23, 0x31, 0), "zen2"),
        (("AuthenticAMD", 25, 0x01, 1), "zen3"),
        (("AuthenticAMD", 25, 0xA0, 2), "zen4"),
        (("AuthenticAMD", 26, 0x02, 1), "zen5"),
        (("AuthenticAMD", 6, 0x55, 4), None),
    ],
)
def test_chips_are_identified(identity, chip):
    assert getattr(identify_chip(CpuIdentity(*identity)), "name", None) == chip


def haswell(root, paranoid=2, capabilities="0", **options):
    tree = Tree(root, 0x3F, **options).write("proc/sys/kernel/perf_event_paranoid", paranoid)
    return tree.write("proc/self/status", f"CapEff:\t{capabilities}\nSeccomp:\t0")


def finding(tree, topic):
    return next(found for found in diagnosis.diagnose(Target(tree.machine)) if found.topic == topic)


@pytest.mark.parametrize(
    ("paranoid", "capabilities", "words"),
    [(0, "0", None), (-1, "0", None), (2, PERFMON, None), (4, ROOT, None), (2, "0", "CAP_PERFMON"), (3, "0", "Debian"),
     (4, PERFMON, "Debian")],
)  # fmt: skip
def test_permissions(tmp_path, paranoid, capabilities, words):
    found = finding(haswell(tmp_path, paranoid, capabilities), "permissions")
    assert found.verdict == ("problem" if words else "ok") and f"is {paranoid}" in found.text
    assert not words or (words in found.text and "sysctl kernel.perf_event_paranoid=0" in found.text)


def test_root_in_a_container_has_no_privilege(tmp_path):
    tree = haswell(tmp_path, 2, ROOT).write("proc/self/uid_map", "0 100000 65536")
    assert finding(tree, "permissions").verdict == "problem"


def test_advice_after_a_refusal(tmp_path):
    tree = haswell(tmp_path)
    assert "Add :u" in access.perf_permission_advice(tmp_path, system_wide=False)
    tree.write("proc/self/status", f"CapEff:\t{ROOT}\nSeccomp:\t2")
    assert "seccomp" in access.perf_permission_advice(tmp_path, system_wide=True)


def test_why_there_is_no_uncore(tmp_path):
    assert "virtual machine" in finding(haswell(tmp_path / "guest", flags="fpu hypervisor"), "uncore").text
    tree = haswell(tmp_path / "bare")
    assert all(
        words in finding(tree, "uncore").text for words in ("modprobe intel_uncore", "--backend direct", "--simulate")
    )
    assert "older than this CPU" in finding(tree.write("sys/module/intel_uncore/refcnt", 0), "uncore").text
    assert finding(tree.channels([0, 1]), "uncore") == ("uncore", "ok", "The kernel offers 2 imc.")


def test_direct_obstacles(tmp_path):
    tree = haswell(tmp_path, 2, ROOT)
    assert "modprobe msr" in finding(tree, "direct").text
    assert finding(tree.write("dev/cpu/0/msr", ""), "direct").verdict == "ok"
    assert "allow_writes" in finding(tree.write("sys/module/msr/parameters/allow_writes", "off"), "direct").text
    tree.write("dev/cpu/0/msr_safe", "")
    assert access.msr_obstacles(tmp_path) == []
    tree.write("sys/kernel/security/lockdown", "none [integrity] confidentiality")
    assert "lockdown (integrity)" in finding(tree, "direct").text


def test_open_file_limit_and_libpfm(tmp_path, monkeypatch):
    tree = haswell(tmp_path).channels(range(8))
    assert finding(tree.write("proc/self/limits", "Max open files  64  1024  files"), "open files").verdict == "ok"
    low = finding(tree.write("proc/self/limits", "Max open files  64  100  files"), "open files")
    assert low.verdict == "problem" and f"ulimit -Hn {8 * 2 * 4 + 64}" in low.text
    monkeypatch.setattr(diagnosis, "pfm_pmus", dict)
    assert "apt install libpfm4" in finding(tree, "libpfm").text


def test_the_command_runs_here():
    topics = {line[8:21].strip() for line in uncore_trace("doctor").stdout.splitlines()}
    assert {"cpu", "uncore", "permissions", "direct", "libpfm", "open files", "metrics"} <= topics


@pytest.mark.parametrize(
    ("share", "background", "passed"),
    [(1, 4e3, True), (0.5, 4e3, False), (2, 0, False), (0, 0, False), (1, 1e6, False)],
)
def test_the_self_test_tells_right_counters_from_wrong(monkeypatch, share, background, passed):
    """The counters see `share` of what the buffer moves, and a steady background."""
    clock, moved = [0.0], Counter()

    class Buffer:
        def sum(self):
            moved["memory_read_bytes"] += 4096
            clock[0] += 0.3

        def fill(self, value):
            moved.update(memory_read_bytes=4096, memory_write_bytes=4096)
            clock[0] += 0.4

    def totals():
        return {
            name: share * moved[name] + background * clock[0] for name in ("memory_read_bytes", "memory_write_bytes")
        }

    monkeypatch.setattr(self_test.np, "ones", lambda *_: Buffer())
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    comparisons = self_test.compare(totals, 4096)
    assert [(one.ratio, one.passed) for one in comparisons] == [(pytest.approx(share, abs=1e-6), passed)] * 2


def test_the_self_tests_buffer_outgrows_the_cache(tmp_path):
    tree = Tree(tmp_path).write("sys/devices/system/cpu/cpu0/cache/index3/size", "46080K")
    assert self_test.buffer_size(tmp_path) == 450 << 20
    with pytest.raises(UncoreError, match="free memory"):
        self_test.buffer_size(tree.write("proc/meminfo", "MemAvailable:     500000 kB").root)
