"""The tutorial's program maps a list for each of its 128 cells. Its tuned form maps one for each thread and step."""

import re
import resource

import pytest
from pytest import approx

from analysis_support import report
from objects_support import DOCS, findings_in, with_objects
from stacks_support import built


def cost_s(tmp_path, *flags):
    """The finding, its seconds, and the system time that the recorder and the program have taken."""
    program, before = built(DOCS / "tutorial.c", *flags), resource.getrusage(resource.RUSAGE_CHILDREN).ru_stime
    with_objects(tmp_path, program, env={"OMP_NUM_THREADS": "2"})
    system_s = resource.getrusage(resource.RUSAGE_CHILDREN).ru_stime - before
    text = findings_in(report(tmp_path), "reallocation").get("tutorial.c:24", "")
    found = re.search(r"take about ([\d.]+) (m?)s", text)
    return text, float(found[1]) / (1000 if found[2] else 1) if found else 0, system_s


@pytest.mark.alone
def test_the_tutorial_reallocates_and_its_tuned_form_less(tmp_path):
    text, seconds, system_s = cost_s(tmp_path / "before")
    assert "allocated 128 times" in text and "tutorial.c:45" in text and "gather at tutorial.c:11" in text
    assert seconds == approx(system_s, rel=0.6)
    assert cost_s(tmp_path / "after", "-DTUNED")[1] < seconds / 2
