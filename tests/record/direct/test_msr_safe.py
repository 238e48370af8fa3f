"""The direct back end on a sysfs tree whose msr-safe devices are a mock."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from engine_support import samples
from support import uncore_trace

EVENTS = "uncore_cbox_0/event=0x35,umask=1,filter_opc=0x182,name=cbo/,uncore_ubox/event=0xff,name=clock/"
RECORD = f"""if True:
    import pathlib, sys, time
    from uncore_plugin.machine.machine import discover
    from uncore_plugin.plan.planner import make_plan
    from uncore_plugin.plan.request import Request
    from uncore_plugin.record.producers.counters import CounterProducer
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.record.storage import Output
    root = pathlib.Path(sys.argv[1])
    plan = make_plan(Request(events=({EVENTS!r},), freeze=True), discover(root))
    recording = Recording(plan, [CounterProducer(plan)], Output(root / "trace"))
    recording.start(); time.sleep(0.1); recording.pause(); recording.resume(); recording.stop()
"""


@pytest.fixture
def record(tmp_path):
    files = {
        "proc/cpuinfo": "vendor_id : GenuineIntel\ncpu family : 6\nmodel : 63\n",
        "sys/devices/system/cpu/cpu0/topology/physical_package_id": "0",
        **dict.fromkeys(("dev/cpu/0/msr_safe", "dev/cpu/msr_batch", "run/.keep", "tmp/.keep"), ""),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    mock = tmp_path / "mock.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", mock, Path(__file__).with_name("msr_safe_mock.c")], check=True)
    allowlist = uncore_trace("allowlist", "--simulate", "haswell-ep", "--freeze", "-e", EVENTS).stdout

    def run(version="1.8", edit=lambda text: text):
        (tmp_path / "dev/cpu/msr_safe_version").write_text(version)
        (tmp_path / "allowlist").write_text(edit(allowlist))
        environment = {**os.environ, "LD_PRELOAD": str(mock), "ALLOWLIST": str(tmp_path / "allowlist")}
        return subprocess.run([sys.executable, "-c", RECORD, tmp_path], env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(("version", "batched"), [("1.8", True), ("2.0", False)])
def test_the_printed_allowlist_is_enough(record, tmp_path, version, batched):
    done = record(version)
    assert done.returncode == 0, done.stderr
    assert (int(done.stdout.split()[-1]) > 0) == batched
    found = samples(tmp_path / "trace")
    assert found["cbo [package 0]"][1][1] == found["clock [package 0]"][1][1] == 1000


def test_a_missing_entry_is_named(record):
    message = record(edit=lambda text: text.replace("0x00000E06", "#")).stderr
    assert "MSR 0xe06" in message and "uncore-trace allowlist" in message


def test_a_narrow_write_mask_is_noticed(record):
    message = record(edit=lambda text: text.replace("0x00000000DFF0FFFF", "0x000000000000FFFF")).stderr
    assert "register 0xe06 reads 0x0" in message


def test_pci_boxes_are_beyond_it():
    assert "imc are PCI boxes" in uncore_trace("allowlist", "--simulate", "haswell-ep", status=2).stderr


CLOCK = "allowlist", "--simulate", "haswell-ep", "-e", "uncore_ubox/event=0xff/"
GLOBAL_CONTROL, UNFREEZE, CLOCK_CONTROL = 0x700, 1 << 29, 0x703  # Intel's uncore manual


def test_the_sites_entries_are_kept_and_none_comes_twice(tmp_path):
    site = '# ours\n0x00000010 0x0000000000000000 # "TSC"\n\n1792 010 # 0x700, with an octal mask\n0x611 0xff'
    (tmp_path / "site").write_text(site)
    text = uncore_trace(*CLOCK, "--merge", tmp_path / "site").stdout
    entries = [[int(word, 16) for word in line.split()[:2]] for line in text.splitlines() if line[:1] not in "#"]
    masks = dict(entries)
    assert len(masks) == len(entries) and CLOCK_CONTROL in masks
    assert (masks[0x10], masks[0x611], masks[GLOBAL_CONTROL]) == (0, 0xFF, UNFREEZE | 8)
    assert text.startswith('# ours\n0x00000010 0x0000000000000000 # "TSC"\n')
    (tmp_path / "site").write_text(text)
    assert uncore_trace(*CLOCK, "--merge", tmp_path / "site").stdout == text


@pytest.mark.parametrize(
    ("site", "words"), [("0x10 0\n16 1\n", "site:2: MSR 0x10 comes twice"), ("0x10\n", "site:1: "), ("", "is empty")]
)
def test_a_list_that_cannot_be_merged_gives_no_output(tmp_path, site, words):
    (tmp_path / "site").write_text(site)
    done = uncore_trace(*CLOCK, "--merge", tmp_path / "site", status=2)
    assert words in done.stderr and done.stdout == ""


@pytest.mark.skipif(os.path.exists("/dev/cpu/msr_allowlist"), reason="this machine has msr-safe")
def test_a_list_without_the_sites_entries_says_so():
    done = uncore_trace(*CLOCK)
    assert "would remove them" in done.stderr and "would remove them" in done.stdout.splitlines()[-1]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_counters_that_likwids_lock_reserves_for_another_user_are_refused(record, tmp_path):
    lock = tmp_path / "var/run/likwid.lock"
    lock.parent.mkdir(parents=True)
    lock.touch()
    os.chown(lock, 4242, 4242)
    assert "reserved for user 4242" in record().stderr and not (tmp_path / "trace").exists()
    os.chown(lock, 0, 0)
    assert record().returncode == 0
