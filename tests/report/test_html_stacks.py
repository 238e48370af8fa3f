"""The page of a trace with call stacks: its summary, its flame graph and its source."""

import pytest
from pytest import approx

from analysis_support import making
from browser_support import rows
from sampled_support import add_samples
from stacks_support import OWN_FAULTS, built
from support import TESTS, uncore_trace

FORCE = "LAMMPS_NS::PairLJCut<double>::compute(int, int)"
SECRET = "secret<i>[n] = 1;"
MAIN = ("main", 1)
STACKS = [
    *[(MAIN, ("step", 2), ("walk", 3), ("walk", 3), ("kernel", 14))] * 1200,
    *[(MAIN, ("step", 2), (FORCE, 5))] * 160,
    *[(MAIN, ("output", 6), ("walk", 3))] * 600,
    *[(MAIN, (f"tiny_{number}", 7)) for number in range(40)],
]
"""2 s in all."""


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """The counter runs at 1 kB/s for the 2 s of the samples, stands still for 1 s, and then moves 500 B more."""
    folder = tmp_path_factory.mktemp("stacks")
    (folder / "app.c").write_text("\n" * 13 + f"{SECRET}\n")
    with making(folder / "trace") as maker:
        add_samples(maker, maker.thread(("phase", 0, 2)), STACKS, folder / "app.c")
        maker.series("moved", [(ms / 1000, min(ms, 2000) + 500 * (ms > 3000)) for ms in range(0, 3011, 10)])
    uncore_trace("report", folder / "trace", "--html", folder / "trace" / "report.html")
    return folder / "trace"


@pytest.fixture
def page(visit, trace):
    page = visit(trace / "report.html", "Call-stacks")
    page.select_option("#measure", label="time")
    return page


def frame(page, name):
    return page.locator("#flame").get_by_role("button", name=name, exact=True)


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel")


def test_the_page_opens_on_the_answer_with_own_code_first(visit, trace):
    page = visit(trace / "report.html", height=900)
    assert page.locator("h2:visible").all_inner_texts() == ["Own functions by moved", "Regions by moved"]
    own = page.locator("section:visible").first
    assert rows(own)["kernel"]["CPU time"] == "1.200 s" and "Basis: a fit of the count" in own.inner_text()
    assert own.bounding_box()["y"] + own.bounding_box()["height"] < 900 and page.is_hidden("#stage")
    page.get_by_role("link", name="Call stacks").click()
    assert page.is_visible("#flame") and page.locator(".top-rows:visible").count() == 0
    page.go_back()
    page.wait_for_selector(".top-rows")


def test_the_source_is_there_only_when_it_is_asked_for(visit, trace, tmp_path):
    assert "secret" not in (trace / "report.html").read_text()
    assert "without --html" in uncore_trace("report", trace, "--source", status=2).stderr
    uncore_trace("report", trace, "--source", "--html", tmp_path / "page.html")
    page = visit(tmp_path / "page.html", "Source")
    line = rows(page.locator("table.source").first)["14"]
    assert (line[""], line["CPU time"]) == (SECRET, "1.200 s") and "has no digest" in page.inner_text(
        ".warnings:visible"
    )


@pytest.mark.long
def test_profile_lists_only_the_programs_own_functions(visit, tmp_path):
    program = built(TESTS.parent / "docs" / "tutorial.c")
    uncore_trace("profile", *OWN_FAULTS, "--source", "-o", tmp_path, "--", program)
    page = visit(tmp_path / "report.html", "Source")
    titles = page.locator("h2:visible").all_inner_texts()
    assert titles and all(title.endswith("tutorial.c") for title in titles)
    assert "list[i] = i;" in page.locator("tr.hot", has_text="k events").first.inner_text()


@pytest.mark.long
def test_a_search_marks_frames_and_counts_nested_ones_once(page):
    page.get_by_label("Search functions").fill("walk")
    assert page.inner_text("#flame-found") == "3 frames, with callees 1.8 s (90.0%)"
    assert page.locator(".frame.found").all_inner_texts() == ["walk"] * 3
    colours = {
        frame(page, name).first.evaluate("e => getComputedStyle(e).backgroundColor")
        for name in ("walk", "step", "kernel")
    }
    assert len(colours) == 2
    page.get_by_label("Search functions").fill("tiny_7")
    assert page.inner_text("#flame-found") == "1 frame, with callees 1 ms (0.1%)"
    assert page.locator(".frame.found").get_attribute("aria-label") == "40 narrow frames"


@pytest.mark.long
def test_no_frame_vanishes_and_labels_keep_the_functions_own_name(page):
    narrow = frame(page, "40 narrow frames")
    assert narrow.bounding_box()["width"] / frame(page, "all").bounding_box()["width"] == approx(0.02, abs=0.001)
    assert frame(page, FORCE).inner_text() == "compute" and "too narrow" in page.inner_text("#flame-note")
    narrow.click()
    assert page.locator(".frame[aria-label^=tiny_]").count() == 40


@pytest.mark.long
def test_all_includes_what_no_stack_has(page):
    page.select_option("#measure", label="moved")
    assert frame(page, "all").get_attribute("title") == "2.5 kB (100.0%): all"
    assert frame(page, "(unattributed)").bounding_box()["width"] / frame(page, "all").bounding_box()["width"] == approx(
        0.2, abs=0.01
    )


@pytest.mark.long
def test_the_keyboard_follows_calls_and_finds_the_way_back(page):
    page.get_by_label("Search functions").press("Tab")
    if page.evaluate("!document.activeElement.nodes"):  # a box that scrolls is a stop too
        page.keyboard.press("Tab")
    visited = [focused(page)]
    for key in ("Up", "Up", "Right", "Up", "Right", "Down", "Up"):
        page.keyboard.press(f"Arrow{key}")
        visited.append(focused(page))
    assert visited == ["kernel", "walk", "walk", FORCE, "step", "output", "walk", "output"]
    assert page.is_disabled("#flame-back")
    for key in ("Enter", "ArrowDown", "Enter", "Escape"):
        page.keyboard.press(key)
    assert frame(page, "step").count() == 0 and focused(page) == "walk"
    page.click("#flame-back")
    assert frame(page, "step").count() == 1 and page.is_disabled("#flame-back")
