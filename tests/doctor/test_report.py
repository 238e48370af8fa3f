"""`doctor --report`, and `--replay`."""

import getpass
import gzip
import io
import json
import os
import tarfile
import time

import pytest

from events_support import Tree
from servers_support import grace, kunpeng, powercap, xeon
from support import TESTS, uncore_trace, unpack_sysfs
from uncore_plugin import UsageError
from uncore_plugin.doctor.checks import diagnose
from uncore_plugin.doctor.report import packed_report, replay
from uncore_plugin.events.catalog import list_metrics
from uncore_plugin.events.inventory import found_boxes
from uncore_plugin.events.target import Target
from uncore_plugin.machine.machine import discover

STORED = TESTS / "stored/reports/format-1.tar.gz"
PMU = "sys/bus/event_source/devices/uncore_imc_0"
SMALLEST = {
    "report.json": '{"format": 1, "findings": []}',
    "sys/devices/system/cpu/cpu0/topology/physical_package_id": "0",
}


def seen(target):
    boxes = [(box.name, box.package, box.pmu, box.routes, box.address) for box in found_boxes(target)]
    return boxes, list(list_metrics(target))


def broadwell(root):
    tree = Tree(unpack_sysfs("broadwell", root), 0x4F)
    tree.write("sys/devices/system/cpu/cpu1/topology/physical_package_id", 0)
    for slot, device in {"10.5": "0x6f1e", "14.0": "0x6fb0"}.items():
        folder = f"sys/bus/pci/devices/0000:7f:{slot}"
        tree.write(f"{folder}/vendor", "0x8086").write(f"{folder}/device", device)
        (tree.root / folder / "config").write_bytes(bytes(0x54) + (0o76543201).to_bytes(4, "little") + b"secret" * 28)
    return tree


@pytest.mark.parametrize(
    "make",
    [grace, kunpeng, lambda root: powercap(xeon(root, 0xAF)), pytest.param(broadwell, marks=pytest.mark.shared_data)],
)
def test_a_replay_shows_what_the_machine_did(tmp_path, make):
    (tmp_path / "root").mkdir()
    target = Target(make(tmp_path / "root").machine)
    findings = diagnose(target)
    (tmp_path / "report").write_bytes(packed_report(target.machine, findings))
    assert b"secret" not in gzip.decompress((tmp_path / "report").read_bytes())
    with replay(tmp_path / "report") as (machine, recorded):
        assert (seen(Target(machine)), diagnose(Target(machine), recorded)) == (seen(target), findings)
    assert not machine.root.exists()


def test_a_report_names_no_host_and_no_user(tmp_path):
    tree = xeon(tmp_path / "alice", 0x8F).write("proc/sys/kernel/osrelease", "6.8.0-node17")
    tree.write("proc/cpuinfo", "vendor_id : GenuineIntel\nSerial : 4711").write(f"{PMU}/events/odd", "node17!")
    (tmp_path / "made").write_bytes(packed_report(tree.machine, diagnose(Target(tree.machine))))
    made = gzip.decompress((tmp_path / "made").read_bytes())
    assert b"6.8.0\n" in made and not any(word in made for word in (b"node17", b"alice", b"4711"))
    here = uncore_trace("doctor", "--report", tmp_path / "here.tar.gz").stdout
    with tarfile.open(tmp_path / "here.tar.gz") as archive:
        assert {(member.uid, member.uname, member.gname) for member in archive} == {(0, "", "")}
        words = {word for member in archive for word in archive.extractfile(member).read().decode("latin-1").split()}
        assert json.load(archive.extractfile("report.json"))["left_out"] == []
    assert not {os.uname().nodename, getpass.getuser()} - {"root"} & words
    assert uncore_trace("doctor", "--replay", tmp_path / "here.tar.gz").stdout == here
    with replay(tmp_path / "here.tar.gz") as (machine, _):
        assert machine.topology == discover().topology


def test_the_stored_report_replays():
    """It is of the emulated Granite Rapids under Linux 6.1."""
    boxes = json.loads(uncore_trace("list", "boxes", "imc", "--json", "--replay", STORED).stdout)
    assert [(box["package"], box["pmu"]) for box in boxes] == [
        (p, f"uncore_type_6_{n}") for p in (0, 1) for n in range(12)
    ]
    (entry,) = json.loads(uncore_trace("encode", "--json", "--replay", STORED, "CAS_COUNT_SCH1_RD:MBOX3C0").stdout)
    assert (entry["perf"]["config"], list(entry["perf"]["types"])) == ("0xcf06", ["uncore_type_6_3"])
    text = uncore_trace("doctor", "--replay", STORED).stdout
    assert "tables: granite-rapids" in text and "kernel.perf_event_paranoid is 3" in text
    assert "Give one" in uncore_trace("list", "--replay", STORED, "--chip", "zen4", status=2).stderr
    assert "the machine itself" in uncore_trace("doctor", "--replay", STORED, "--self-test", status=2).stderr


def packed(files, kind=tarfile.REGTYPE):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, text in (SMALLEST | files).items():
            header = tarfile.TarInfo(name)
            header.size, header.type = len(text), kind
            archive.addfile(header, io.BytesIO(text.encode()))
    return gzip.compress(data.getvalue(), 1)


def finding(**changes):
    entry = {"topic": "direct", "verdict": "ok", "text": "Fine."} | changes
    return {"report.json": json.dumps({"format": 1, "findings": [entry]})}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "not an archive that"),
        (lambda: b"PK\3\4" * 999, "not an archive that"),
        (lambda: packed({})[:-20], "cut short"),
        (lambda: b"\x1f\x8b" + bytes(99), "damaged"),
        (lambda: gzip.compress(bytes(33 << 20), 1), "limit of 32 MiB"),
        (lambda: packed({"report.json": '{"format": 2}'}), "format is 2"),
        (lambda: packed({"report.json": "[" * 50_000}), "report.json is damaged"),
        (lambda: packed(finding(text="\x1b[2J")), "report.json is damaged"),
        (lambda: packed(finding(topic=[])), "report.json is damaged"),
        (lambda: packed({"../escaped": "0"}), "not a file of a report"),
        (lambda: packed({"sys/bus/event_source/devices/../type": "0"}), "not a file of a report"),
        (lambda: packed({}, tarfile.SYMTYPE), "not a plain file"),
        (lambda: packed({f"{PMU}/type": "x"}), "does not hold what Linux"),
        (lambda: packed({f"{PMU}/cpumask": "0-99999999999"}), "does not hold what Linux"),
        (lambda: packed({f"{PMU}/cpumask": ",".join(["0-9999"] * 101)}), "limit of 1,000,000"),
        (lambda: packed({f"{PMU}/type": "1" * 70_000}), "limit of 64 KiB"),
        (lambda: gzip.compress(tarfile.TarInfo("x").tobuf() * 20_001, 1), "limit of 20,000"),
        (lambda: packed({"sys/devices/system/cpu/online": "7"}), "lists no CPU"),
    ],
)
def test_a_bad_archive_is_refused_quickly(tmp_path, make, cause):
    (tmp_path / "bad").write_bytes(make())
    start = time.process_time()
    with pytest.raises(UsageError, match=f"cannot replay .*{cause}"), replay(tmp_path / "bad"):
        pass
    assert time.process_time() - start < 3


def test_an_archive_may_have_lost_its_compression(tmp_path):
    (tmp_path / "plain.tar").write_bytes(gzip.decompress(STORED.read_bytes()))
    with replay(tmp_path / "plain.tar") as (machine, _):
        assert machine.chip.name == "granite-rapids"
