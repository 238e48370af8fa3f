"""Branch stacks, on records that follow the kernel's ABI. `perf script` decodes the same bytes."""

import random
import struct
import subprocess
from collections import Counter
from itertools import chain

import pytest

from analysis_support import report
from engine_support import recording_of
from stacks_support import LIVES, FilledRing, built, mapping_record, record_of, sample_record
from support import needs, uncore_trace
from uncore_plugin._native.sample_worker import Use
from uncore_plugin.plan.planner import make_plan
from uncore_plugin.plan.request import Request
from uncore_plugin.record.producers.stacks import SampleProducer
from uncore_plugin.record.stacks.events import Generator
from uncore_plugin.record.stacks.settings import SamplerSettings
from uncore_plugin.record.target import Target

PID, BASE, EVENT_ID, HEADER_ATTR = 4242, 0x555500000000, 1, 64
CONDITIONAL, CALL = 1 << 20, 4 << 20


def records_of(program):
    """The program mapped as a whole, and samples of a loop in `in_parent`, of a jump forward there, and of its call."""
    symbols = subprocess.check_output(["nm", program], text=True).splitlines()
    at = {line.split()[-1]: BASE + int(line.split()[0], 16) for line in symbols if line[0] != " "}
    function, chance = at["in_parent"], random.Random(3)
    branches = [(function + 40, function + 8, CONDITIONAL)] * 5
    branches += [(function + 12, function + 30, CONDITIONAL)] * 2 + [(at["main"] + 20, function, CALL)]
    yield mapping_record(PID, BASE, 1 << 20, program)
    for time in range(200):
        stack = [(*branch[:2], branch[2] | chance.choice([1, 2, 2, 2])) for branch in chance.choices(branches, k=16)]
        yield sample_record(EVENT_ID, PID, 10**6 * time, function, len(stack), *chain.from_iterable(stack))


def as_perf_reads(records):
    """Taken and mispredicted, by the offsets of source and target."""
    event, sample_id_all = Generator(None, 0, 1000, use=Use.BRANCHES), 1 << 18
    attributes = struct.pack("=IIQQQQQ24xQ32x", 0, 112, 0, 1000, event.contents, 0, sample_id_all, event.branch_filter)
    stream = (
        b"PERFILE2"
        + struct.pack("=Q", 16)
        + record_of(HEADER_ATTR, attributes + struct.pack("Q", EVENT_ID))
        + b"".join(records)
    )
    text = subprocess.check_output(["perf", "script", "-i", "-", "-F", "brstack"], input=stream).decode()
    entries = [word.split("/") for word in text.split() if word.startswith("0x")]
    keys = [(int(source, 16) - BASE, int(target, 16) - BASE, flag) for source, target, flag, *_ in entries]
    return {key: (count, keys.count((*key, "M"))) for key, count in Counter(key[:2] for key in keys).items()}


def record_branches(folder, records):
    """Nothing is followed, and the reader is given a ring with the records."""
    plan, filled = make_plan(Request(metrics=("memory",), simulate="haswell-ep")), FilledRing()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uncore_plugin.record.stacks.generators.try_out", lambda *arguments: None)
        producer = SampleProducer(plan, SamplerSettings(branches=True), Target())
    assert all(map(filled.write, records))
    producer.sampler.reader.add_event(EVENT_ID, producer.sampler.generators.branches)
    producer.sampler.reader.read([(filled.ring, None)], 2**63, False)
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
