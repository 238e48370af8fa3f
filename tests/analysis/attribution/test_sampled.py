"""Call-stack samples that another tool wrote, as functions, lines and paths."""

import pytest
from otf2.enums import Base, InterruptGeneratorMode
from pytest import approx

from analysis_support import making, report
from stacks_support import seconds
from support import uncore_trace

STACKS = {"hot": (("main", 1), ("solve", 20), ("hot", 30)), "cold": (("main", 2), ("cold;x", 40))}


def write_samples(maker, thread, stacks):
    """One every millisecond."""
    define = maker.definitions
    timer = define.interrupt_generator("timer", InterruptGeneratorMode.TIME, Base.DECIMAL, -3, 1)
    for number, stack in enumerate(stacks):
        context = None
        for function, line in stack:
            context = define.calling_context(define.region(function), define.source_code_location("a.c", line), context)
        maker.events[thread].append(((number + 0.5) / 1000, "calling_context_sample", context, 2, timer))


@pytest.fixture(scope="module", params=["samples", "samples and regions"])
def trace(request, tmp_path_factory):
    """`hot` moves 9 B in each millisecond of the first 0.4 s, and `cold` 1 B in each of the next 0.6 s."""
    folder = tmp_path_factory.mktemp("sampled") / request.param
    with making(folder) as maker:
        thread = maker.thread(*[("marked", 0, 1)] * ("regions" in request.param))
        write_samples(maker, thread, [STACKS["hot"]] * 400 + [STACKS["cold"]] * 600)
        maker.series("moved", [(ms / 1000, 9 * min(ms, 400) + max(0, ms - 400)) for ms in range(1001)])
    return folder


def estimates(found, figure="estimate"):
    return {row["region"]: row[figure] for row in found["regions"] if row[figure] > 1}


def test_functions_lines_and_paths(trace):
    by_function = report(trace, "--by", "function")
    assert estimates(by_function) == approx({"hot": 3600, "cold;x": 600}, rel=0.01)
    assert estimates(by_function, "estimate_inclusive")["solve"] == approx(3600, rel=0.01)
    assert seconds(by_function, "inclusive_s") == approx({"main": 1, "solve": 0.4, "hot": 0.4, "cold;x": 0.6})
    assert set(estimates(report(trace, "--by", "line"))) == {"hot at a.c:30", "cold;x at a.c:40"}
    assert set(estimates(report(trace, "--by", "path"))) == {"main > solve > hot", "main > cold;x"}


def test_marked_regions_stay_the_default_and_both_are_shown(trace):
    marked, shown = "regions" in trace.name, uncore_trace("report", trace).stdout
    assert set(estimates(report(trace))) == ({"marked"} if marked else {"hot", "cold;x"})
    assert "Own functions by moved" in shown and ("Regions by moved" in shown) == marked


def test_a_window_keeps_its_samples_only(trace):
    assert estimates(report(trace, "--by", "function", "--start", "500ms")) == approx({"cold;x": 500}, rel=0.01)


def test_folded_stacks(trace):
    def folded(*words):
        lines = uncore_trace("export", trace, "--format", "folded", *words).stdout.splitlines()
        return {stack: int(weight) for stack, weight in map(str.split, lines)}

    assert folded() == approx({"main;solve;hot": 3600, "main;cold:x": 600}, rel=0.01)
    assert folded("--by-time") == {"main;solve;hot": 400_000, "main;cold:x": 600_000}
    assert "samples are left out" in uncore_trace("export", trace, "--format", "csv").stderr


def test_a_view_of_samples_is_refused_without_any(tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("marked", 0, 1))
    assert "Record it with -g" in uncore_trace("report", tmp_path, "--by", "line", status=2).stderr
    assert "Record it with -b" in uncore_trace("report", tmp_path, "--by", "branch", status=2).stderr
