"""The page of `diff`."""

from dataclasses import replace

import pytest

from analysis_support import making
from browser_support import rows
from uncore_plugin.analysis.compare.difference import compare
from uncore_plugin.analysis.compare.repeats import runs_of
from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.series.loading import load
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.report.html.difference import write_difference

pytestmark = pytest.mark.long

IDLE = {f"idle_{number}": 0 for number in range(6)}
BEFORE = {"shrinks": 1986e6, "grows": 100e6, "same": 300e6, "small": 465e3} | IDLE
AFTER = BEFORE | {"shrinks": 993e6, "grows": 200e6, "same": 303e6}


def summary_of(folder, moved, factor):
    """Regions of a second each, on a thread's own counter."""
    with making(folder) as maker:
        thread, metric, total = maker.thread(), maker.own_metric("bytes"), 0
        for second, (region, amount) in enumerate(moved.items()):
            first, total = total, total + round(factor * amount)
            maker.counted(thread, metric, (second, first, "enter", region), (second + 1, total, "leave", region))
    return Results(load(folder, Part())).summary


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three runs a side, with a standard deviation of 1%."""
    return [
        [summary_of(tmp_path_factory.mktemp("run"), moved, factor) for factor in (1, 0.99, 1.01)]
        for moved in (BEFORE, AFTER)
    ]


@pytest.fixture
def diff_page(visit, tmp_path):
    def open_page(before, after, fail_above=None):
        with (tmp_path / "diff.html").open("wb") as out:
            write_difference(compare(runs_of(before), runs_of(after), fail_above), "a to b", out)
        return visit(tmp_path / "diff.html")

    return open_page


def by_region(page):
    return page.locator("section", has_text="Regions by the change in bytes")


def test_figures_with_a_spread_sort_by_value(diff_page, runs):
    table = by_region(diff_page(*runs))
    table.get_by_role("button", name="before", exact=True).click()
    assert list(rows(table)) == ["shrinks", "same", "grows", "small"]
    assert rows(table)["shrinks"]["before"] == "1.986 GB \N{PLUS-MINUS SIGN}1.0%"
    table.get_by_role("button", name="difference").click()
    assert list(rows(table)) == ["grows", "same", "small", "shrinks"]


def test_the_verdict_comes_first_and_rows_tell_better_from_worse(diff_page, runs):
    page = diff_page(*runs)
    verdict = page.locator("section").first.inner_text()
    assert verdict.startswith("Better\n") and "bytes -37.3%" in verdict and "The margin is" in verdict
    found = rows(table := by_region(page))
    assert {name: row["outcome"] for name, row in found.items()} == {
        "shrinks": "better",
        "grows": "worse",
        "same": "within the margin",
        "small": "within the margin",
    }
    assert found["grows"]["margin"] == "4.472 MB"  # twice 1 MB and twice 2 MB, in quadrature
    colours = table.locator("tbody td:last-child").evaluate_all("cells => cells.map(e => getComputedStyle(e).color)")
    assert len(set(colours)) == 3 and "with nothing of their own in either run" in table.inner_text()


def test_other_verdicts(diff_page, runs):
    before, after = runs

    def verdict(*arguments):
        return diff_page(*arguments).inner_text("#verdict")

    single = verdict(after[:1], before[:1])
    assert single.startswith("Worse, in this pair of runs") and "record -r 5 measures" in single
    assert verdict(before, before).startswith("No total changed")
    assert "Failed\n\nOver --fail-above: bytes +100.0% in shrinks" in verdict(after, before, 0.8)
    page = diff_page(before, [replace(each, simulated=True) for each in after])
    assert page.inner_text("#verdict h2") == "No verdict" and page.locator(".better, .worse").count() == 0
