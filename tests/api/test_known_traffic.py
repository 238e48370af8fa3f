"""A threaded program's regions get the bytes that it injected into the emulated memory controllers."""

import json
from pathlib import Path

import pytest

from analysis_support import report
from scenarios import misplaced, summed
from support import xeon_vm


@pytest.mark.xeon_vm
@pytest.mark.long
def test_each_region_gets_its_bytes(tmp_path):
    program = Path(__file__).with_name("injecting_program.py")
    truth = json.loads(xeon_vm(tmp_path, f"python {program}", "--cpu", "haswell-ep", "--idle-memory").stdout)
    reports = (report(tmp_path / "trace", "--attribution", method) for method in ("fitted", "equal"))
    estimate, equal = (summed(each["regions"], "estimate") for each in reports)
    assert {name: estimate[name] for name in truth} == pytest.approx(truth, rel=0.04)
    assert misplaced(truth, estimate) < 0.04 < misplaced(truth, equal)
