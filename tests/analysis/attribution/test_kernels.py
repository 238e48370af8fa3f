"""Which threads are given a kernel, on made-up events."""

import numpy as np
import pytest

from uncore_plugin.analysis.evidence.kernels import with_workers
from uncore_plugin.trace.read.definitions import Location
from uncore_plugin.trace.read.reader import CONTINUED, ENTER, REGION_EVENT

NAMES = "abcK"


def events(picture):
    """A letter enters its region at its column's time, and `)` leaves the innermost."""
    stack, rows = [], []
    for time, mark in enumerate(picture):
        if mark != " ":
            region = stack.pop() if mark == ")" else NAMES.index(mark)
            flags = ENTER * (mark != ")")
            rows.append((time, region, stack[-1] if stack else -1, flags))
            stack += [region] * (mark != ")")
    return np.array(rows, REGION_EVENT)


def thread(number, process=0):
    return Location(number, f"thread {number}", "host", None, process, 1, 0)


@pytest.mark.parametrize(
    ("launcher", "worker", "expected"),
    [
        ("a K      ) K ) )",
         "    bb))        ",
         "a K bb)) )     )"),
        ("a  K   ) K )  ) ",
         " a           )  ",
         " a K   ) K ) )  "),
        ("a  c K     ) )  )",
         " a     b )     ) ",
         " a c K b ) ) ) ) "),
        ("a  K   ) K   )  )",
         " a         )     ",
         " a K   )   )     "),  # the second kernel does not nest with the worker's call
        ("   K     )    ",
         " b  c )     ) ",
         " b  c )     ) "),  # a thread with a task of its own
        ("K      )",
         "  K  )  ",
         "  K  )  "),
    ],
)  # fmt: skip
def test_a_worker_gets_the_calls_that_nest_with_its_own(launcher, worker, expected):
    threads = {thread(0): events(launcher), thread(1): events(worker), thread(2, process=1): events(worker)}
    found = with_workers(threads, {NAMES.index("K")})
    added = found[thread(1)]["flags"] & CONTINUED != 0
    assert found[thread(1)][~added]["time"].tolist() == events(worker)["time"].tolist()
    found[thread(1)]["flags"] &= ENTER
    wanted = (launcher, expected, worker)
    assert [each.tolist() for each in found.values()] == [events(picture).tolist() for picture in wanted]
