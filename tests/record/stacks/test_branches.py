"""Branch stacks, on records that follow the kernel's ABI. `perf script` decodes the same bytes."""

import random
import struct
import subprocess
from collections import Counter

import pytest

from analysis_support import report
from engine_support import recording_of
from stacks_support import LIVES, built
from support import needs, uncore_trace
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.producers.stacks import StackProducer
from uncore_plugin.record.stacks.rings import Rings
from uncore_plugin.record.stacks.settings import StackSettings
from uncore_plugin.record.target import Target

PID, BASE = 4242, 0x555500000000
SETTINGS = StackSettings(branches=True)
MMAP2, SAMPLE, HEADER_ATTR, USER_MODE = 10, 9, 64, 2
CONDITIONAL, CALL = 1 << 20, 4 << 20


def record(kind, body):
    body += bytes(-len(body) % 8)
    return struct.pack("=IHH", kind, USER_MODE, 8 + len(body)) + body


def records_of(program):
    """The program mapped as a whole, and samples of a loop in `in_parent`, of a jump forward there, and of its call."""
    symbols = subprocess.check_output(["nm", program], text=True).splitlines()
    at = {line.split()[-1]: BASE + int(line.split()[0], 16) for line in symbols if line[0] != " "}
    function, chance = at["in_parent"], random.Random(3)
    branches = [(function + 40, function + 8, CONDITIONAL)] * 5
    branches += [(function + 12, function + 30, CONDITIONAL)] * 2 + [(at["main"] + 20, function, CALL)]
    yield record(MMAP2, struct.pack("=IIQQQ24xII", PID, PID, BASE, 1 << 20, 0, 5, 2) + bytes(program) + b"\0")
    for time in range(200):
        stack = [(*branch[:2], branch[2] | chance.choice([1, 2, 2, 2])) for branch in chance.choices(branches, k=16)]
        head = struct.pack("=QIIQQQQ", function, PID, PID, 10**6 * time, 1, function, len(stack))
        yield record(SAMPLE, head + b"".join(struct.pack("=QQQ", *entry) for entry in stack))


def as_perf_reads(records):
    """Taken and mispredicted, by the offsets of source and target."""
    attributes = struct.pack("=IIQQQQQ24xQ32x", 0, 112, 0, 1000, SETTINGS.sample_type, 0, 0, SETTINGS.branch_filter)
    stream = b"PERFILE2" + struct.pack("=Q", 16) + record(HEADER_ATTR, attributes + bytes(8)) + b"".join(records)
    text = subprocess.check_output(["perf", "script", "-i", "-", "-F", "brstack"], input=stream).decode()
    entries = [word.split("/") for word in text.split() if word.startswith("0x")]
    keys = [(int(source, 16) - BASE, int(target, 16) - BASE, flag) for source, target, flag, *_ in entries]
    return {key: (count, keys.count((*key, "M"))) for key, count in Counter(key[:2] for key in keys).items()}


def record_branches(folder, records):
    """The kernel's rings stay empty, and the reader is given the records."""
    plan = make_plan(Request(metrics=("memory",), simulate="haswell-ep"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Rings, "_choose_for_branches", lambda rings: setattr(rings, "event", plan.series[0]))
        patch.setattr(StackProducer, "_warnings", lambda producer: ())
        producer = StackProducer(plan.machine, SETTINGS, Target())
        for each in records:
            producer._reader.feed(each, 0)
        recording = recording_of(plan, folder, others=[producer])
        recording.start()
        recording.stop()


@needs("perf")
def test_the_report_has_the_branches_that_perf_decodes(tmp_path):
    records = list(records_of(built(LIVES)))
    record_branches(tmp_path, records)
    rows = report(tmp_path, "--by", "branch")["branches"]["branches"]
    found = {(row["source"]["offset"], row["target"]["offset"]): (row["taken"], row["mispredicted"]) for row in rows}
    assert found == as_perf_reads(records) and len(found) == 3
    assert [row["loop"] for row in rows] == [True, False, False] and rows[2]["target"]["function"] == "in_parent"
    assert "Hottest loops" in uncore_trace("report", tmp_path, "--by", "branch").stdout
