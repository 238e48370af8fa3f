"""Known traffic on the emulated Sapphire Rapids."""

import json

import pytest
from pytest import approx

from markers_support import build, config, estimates_of
from support import TESTS, xeon_vm
from uncore_plugin import read_trace

pytestmark = [pytest.mark.xeon_vm, pytest.mark.long]


def test_threads_get_the_bytes_that_they_injected(tmp_path):
    build(tmp_path, "cc", "traffic.c", "-O2", f"-I{TESTS / 'xeon-vm'}", *config("--cflags", "--libs"))
    script = "uncore-trace record -m -M memory -o t -- ./traffic >truth.json"
    xeon_vm(tmp_path, script, "--cpu", "sapphire-rapids", "--idle-memory")
    truth, report = json.loads((tmp_path / "truth.json").read_text()), read_trace(tmp_path / "t").report()
    for column, series in enumerate(("memory_read_bytes", "memory_write_bytes")):
        found, total = estimates_of(report, series), sum(both[column] for both in truth.values())
        for region, both in truth.items():
            assert found[region] == approx(both[column], abs=0.04 * (both[column] or total))
    ratios = {row["region"]: row["over_model"] for row in report["work"] if row["over_model"]}
    assert ratios == approx({"copy": 1, "scan": 1}, rel=0.04)
