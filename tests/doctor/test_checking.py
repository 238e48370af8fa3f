"""`doctor --json` and `--check`, as a job's prologue uses them."""

import json

import pytest

from support import uncore_trace


def test_the_json_has_what_the_text_has():
    findings = json.loads(uncore_trace("doctor", "--json").stdout)["findings"]
    lines = [line.split()[0] for line in uncore_trace("doctor").stdout.splitlines() if not line.startswith(" ")]
    assert [each["verdict"] for each in findings] == lines and findings[0]["topic"] == "you can get"


@pytest.mark.parametrize(
    ("selection", "status", "said"),
    [
        ("-M memory --simulate haswell-ep", 0, "memory_read_bytes, memory_write_bytes on the simulator"),
        ("memory,page-faults:u --simulate haswell-ep --command-only", 0, "page-faults:u"),
        ("power --simulate haswell-ep", 1, "power"),
        ("-e page-fault", 1, "page-faults"),
    ],
)
def test_the_status_says_whether_a_selection_can_be_counted(selection, status, said):
    (first, *_) = json.loads(uncore_trace("doctor", "--json", "--check", *selection.split(), status=status).stdout)[
        "findings"
    ]
    assert first["verdict"] == ("problem" if status else "ok") and said in first["text"]
