"""Points whose flops and bytes are known, in the JSON, the plot and the page."""

import math
import re
import sys
from itertools import accumulate, combinations

import pytest
from pytest import approx

from analysis_support import making, ours, report
from browser_support import page_of, rows
from engine_support import simulated_rate
from support import uncore_trace

LIMIT = {"source": "measured", "bandwidth": 100e9, "flops": 1e12}
PHASES = {"stream": (90e9, 9e9), "<b>gemm": (10e9, 800e9)}
"""Bytes and flops a second, for 2 s each."""


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roof")
    with making(folder) as maker:
        maker.thread(*((name, 2 * at, 2 * at + 2) for at, name in enumerate(PHASES)))
        for kind, (name, unit) in enumerate((("memory_bytes", "B"), ("flops", "flop"))):
            first, second = (rates[kind] for rates in PHASES.values())
            values = [(t / 100, round((first * min(t, 200) + second * max(t - 200, 0)) / 100)) for t in range(401)]
            maker.series(f"{name} [package 0]", values, unit=unit, about=ours(limit=LIMIT))
    return folder


def test_points_from_the_flop_counter(trace):
    points = {each["region"]: (each["intensity"], each["flop_rate"]) for each in report(trace)["roofline"]}
    assert points == {name: approx((flops / moved, flops), rel=0.01) for name, (moved, flops) in PHASES.items()}
    shown = uncore_trace("report", trace, "--all").stdout.partition("under the roofline")[2]
    assert re.search(r"stream .* 90%", shown) and re.search(r"gemm .* 80%", shown)


@pytest.fixture(scope="module")
def declared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("declared")
    program = """if True:
        import time, uncore_plugin
        with uncore_plugin.region("solve"):
            time.sleep(0.2)
            uncore_plugin.region_work("solve", 5, "GFLOP")
    """
    uncore_trace("record", "-m", "--simulate", "haswell-ep", "-o", folder, "--", sys.executable, "-c", program)
    return folder


def test_points_from_declared_work(declared):
    found = report(declared)
    (point,), (time,) = found["roofline"], found["region_times"]
    all_rate = sum(64 * simulated_rate(p, control, (0, 1, 4, 5)) for p in (0, 1) for control in (0x304, 0xC04))
    assert (point["flops"], point["flop_rate"]) == approx((5e9, 5e9 / time["active_s"]))
    assert point["intensity"] >= 0.99 * 5e9 / (all_rate * time["active_s"])  # what is background is not the region's


@pytest.mark.long
def test_the_page_and_the_plot(trace, tmp_path):
    uncore_trace("report", trace, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    (left, _), (ridge, top), _ = (
        map(float, each.split(",")) for each in re.findall(r'points="(.*?)"', page)[0].split()
    )
    x, y = map(float, re.findall(r"<title>&lt;b&gt;gemm.*?cx=(\S+) cy=(\S+) ", page)[0])
    assert (x - ridge) / (ridge - left) == approx(math.log10(80 / 10) / math.log10(10 / 0.01), abs=0.01) and y > top
    assert "<li>stream is bound by memory bandwidth" in page and "<b>gemm" not in page
    uncore_trace("plot", trace, "--roofline", "-o", tmp_path / "roof.svg")
    assert "100.0 GB/s (measured), 1.000 Tflop/s" in (tmp_path / "roof.svg").read_text()


def test_without_flops_it_says_what_is_needed(trace, tmp_path):
    done = uncore_trace("plot", trace, "--series", "memory*", "--roofline", "-o", tmp_path / "roof.png", status=1)
    assert (
        "choose it with --series too" in done.stderr
        and "-M memory,flops" in done.stderr
        and not list(tmp_path.iterdir())
    )
    uncore_trace("report", trace, "--series", "memory*", "--html", tmp_path / "page.html")
    assert "needs each region" in (tmp_path / "page.html").read_text()


@pytest.mark.long
@pytest.mark.parametrize("width", [1200, 400])
def test_each_of_14_labels_stands_at_its_point(visit, tmp_path, width):
    """Six regions lie close together under the memory's roof. All names differ only at their ends."""
    rates = [(90e9 - 2e9 * n, 9e9) for n in range(6)] + [(20e9, 4e9 * 2**n) for n in range(7)] + [(10e9, 800e9)]
    names = [f"ocean::detail::advection_kernel<double, {number}>" for number in range(14)]
    with making(tmp_path) as maker:
        maker.thread(*((name, at, at + 1) for at, name in enumerate([*names, "no_flops"])))
        for kind, (name, unit) in enumerate((("memory_bytes", "B"), ("flops", "flop"))):
            steps = accumulate((each[kind] / 20 for each in [*rates, (1e9, 0)] for _ in range(20)), initial=0)
            values = [(tick / 20, round(total)) for tick, total in enumerate(steps)]
            maker.series(f"{name} [package 0]", values, unit=unit, about=ours(limit=LIMIT))
    page = visit(page_of(tmp_path), "Roofline", width=width)
    points = page.locator("svg:visible .point").all()
    page.add_style_tag(content="text { stroke: none !important }")  # the halo would count as part of a label
    labels, circles = ([each.locator(tag).bounding_box() for each in points] for tag in ("text", "circle"))

    def gap(first, second):
        sides = (("x", "width"), ("y", "height"))
        return max(
            max(first[at] - second[at] - second[size], second[at] - first[at] - first[size]) for at, size in sides
        )

    assert len(points) == 14 and max(map(gap, labels, circles)) < 40
    assert min(gap(*pair) for pair in combinations(labels, 2)) > -1
    texts = [each.locator("text").text_content().partition(" ")[2] for each in points]
    assert len(set(filter(None, texts))) == len(list(filter(None, texts))) >= (8 if width > 400 else 4)
    table = {name.partition(" ")[2]: row["bound by"] for name, row in rows(page.locator("table:visible")).items()}
    assert [table[name].removeprefix("probably ") for name in names] == ["memory bandwidth"] * 6 + [
        "neither limit"
    ] * 7 + ["flop rate"]
    assert "for want of flops or counted bytes: no_flops" in page.inner_text("#roofline")


@pytest.mark.long
def test_the_page_does_not_advise_what_was_done(visit, declared):
    simulated = visit(page_of(declared), "Roofline").inner_text("#roofline")
    assert "as the machine is simulated" in simulated and "calibrate" not in simulated
    by_thread = visit(page_of(declared, by="thread"), "Tables").inner_text("main")
    assert "leave out --by" in by_thread and "uncore_region_work" not in by_thread
