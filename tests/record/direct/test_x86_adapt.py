"""The direct back end for a user who has x86_adapt and nothing else. Its devices are a stand-in."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from engine_support import samples
from events_support import Tree
from uncore_plugin._native.registers import Knobs
from uncore_plugin.doctor.checks import diagnose
from uncore_plugin.events.target import Target

COUNTER = 2**48 - 1
RECORD = """if True:
    import pathlib, sys, time
    from uncore_plugin.machine.machine import discover
    from uncore_plugin.plan.planner import make_plan
    from uncore_plugin.plan.request import Request
    from uncore_plugin.record.producers.counters import CounterProducer
    from uncore_plugin.record.recording import Recording
    from uncore_plugin.record.storage import Output
    root = pathlib.Path(sys.argv[1])
    plan = make_plan(Request(events=(sys.argv[2],), backend="direct"), discover(root))
    recording = Recording(plan, [CounterProducer(plan)], Output(root / "trace"))
    recording.start(); time.sleep(0.1); recording.stop()
"""
CBO = "uncore_cbox/event=0x35,umask=1,filter_opc=0x182,name=cbo/"
IMC = "uncore_imc/event=4,umask=3,name=imc/"


def box(name, counters=4, control=0x103, fixed=None, **filters):
    """Names and masks are those of the driver's knobs."""
    masks = {"STATUS": 0xF, **filters} | ({"BOX_CTL": control} if control else {})
    masks |= {"FIXED_CTL": fixed, "FIXED_CTR": COUNTER} if fixed else {}
    for number in range(counters):
        masks |= {f"CTL{number}": 0xFFD6FFFF, f"CTR{number}": COUNTER}
    return {f"{name}_PMON_{register}": mask for register, mask in masks.items()}


IN_PCI_SPACE = box("IMC0_CHAN0", fixed=0xD80000) | box("HA0") | box("IRP0", 2)
MASKS = {
    "RESET": 1,
    "GLOBAL_PMON_BOX_CTL": 0xE003FFFF,
    **box("U", 2, control=None, fixed=0x500000),
    **box("C0", FILTER0=0xFE003F, FILTER1=0xDFF0FFFF),
    **IN_PCI_SPACE,
}
NAMES = list(MASKS)


@pytest.fixture
def tree(tmp_path):
    tree = Tree(tmp_path, 0x3F).write("run/.keep", "").write("tmp/.keep", "")
    for package, bus in enumerate(("7f", "ff")):
        tree.write(f"sys/devices/system/node/node{package}/cpulist", package).write(f"dev/x86_adapt/node/{package}", "")
        for slot, device in {"10.5": 0x2F1E, "14.0": 0x2FB0, "12.1": 0x2F30, "05.6": 0x2F39}.items():
            folder = f"sys/bus/pci/devices/0000:{bus}:{slot}"
            tree.write(f"{folder}/vendor", "0x8086").write(f"{folder}/device", hex(device))
    define(tmp_path, NAMES)
    return tree


def define(root, names):
    entries = b"".join(
        struct.pack(f"=IBI{len(name)}sI4s", number, MASKS[name].bit_count(), len(name), name.encode(), 4, b"text")
        for number, name in enumerate(names)
    )
    (root / "dev/x86_adapt/node/definitions").write_bytes(struct.pack("=I", 4 + len(entries)) + entries)


@pytest.fixture
def record(tree):
    root = tree.root
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", root / "mock.so", Path(__file__).with_name("x86_adapt_mock.c")], check=True
    )
    controls = (NAMES.index(name.replace("CTR", "CTL")) if "CTR" in name else 0 for name in NAMES)
    lines = (f"{n} {MASKS[NAMES[n]]:x} {NAMES[n] in IN_PCI_SPACE:d} {control}" for n, control in enumerate(controls))
    tree.write("knobs", "\n".join(lines))

    def run(events, **variables):
        environment = {**os.environ, "LD_PRELOAD": str(root / "mock.so"), "KNOBS": str(root / "knobs"), **variables}
        return subprocess.run(
            [sys.executable, "-c", RECORD, root, events], env=environment, capture_output=True, text=True
        )

    return run


def test_it_counts_on_the_right_package_and_puts_everything_back(record, tree):
    done = record(f"{CBO},{IMC},uncore_ubox/event=0xff,name=clock/,uncore_irp/event=0x16,umask=1,name=irp/")
    assert done.returncode == 0, done.stderr
    writes = [(int(p), NAMES[int(knob)], int(value, 16)) for p, knob, value in map(str.split, done.stdout.splitlines())]
    found = samples(tree.root / "trace")
    for package in (0, 1):
        for name in ("cbo", "imc", "clock", "irp"):
            assert found[f"{name} [package {package}]"][1][1] == 1000 * (package + 1)
        programmed = {"C0_PMON_CTL0": 0x400135, "C0_PMON_FILTER1": 0x182 << 20, "IMC0_CHAN0_PMON_CTL0": 0x400304}
        assert {(package, *write) for write in (programmed | {"U_PMON_FIXED_CTL": 1 << 22}).items()} <= set(writes)
    assert not any(name == "RESET" for _, name, _ in writes)
    assert not any({(package, name): value for package, name, value in writes}.values())


def test_pci_boxes_that_the_driver_did_not_find_are_refused(record):
    assert "none of x86_adapt's nodes has the PCI boxes of package 0" in record(IMC, NO_PCI="1").stderr
    assert record(CBO, NO_PCI="1").returncode == 0


def test_what_has_no_knob_is_refused(record, tree):
    assert "x86_adapt has no knob for it" in record("uncore_pcu/event=9/").stderr
    define(tree.root, ["RESET"])
    assert "built without the uncore's knobs" in record(CBO).stderr
    (tree.root / "dev/x86_adapt/node/definitions").write_bytes(struct.pack("=I", 99))
    assert "the list is cut short" in record(CBO).stderr


def test_the_reset_knob_cannot_stand_for_a_register():
    with pytest.raises(ValueError, match="resets"):
        Knobs(-1, -1, [(0, 0x700, 0, 1, 1)])


def test_doctor_knows_it(tree):
    def direct():
        return next(finding for finding in diagnose(Target(tree.machine)) if finding.topic == "direct")

    assert direct().verdict == "ok" and "x86_adapt" in direct().text
    for node in (0, 1):
        (tree.root / f"dev/x86_adapt/node/{node}").unlink()
    assert direct().verdict == "note" and "x86_adapt is loaded" in direct().text
