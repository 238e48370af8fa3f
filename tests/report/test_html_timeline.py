"""The page's timeline at any zoom, its filter and its limit, and a chosen row's figures by rank."""

import random
import re
from bisect import bisect

import pytest
from playwright.sync_api import expect
from pytest import approx

from analysis_support import making, ours
from browser_support import column, page_of, pixels, point, rows, tip, window, zoom_to

pytestmark = pytest.mark.long

NAMES = ("assemble", "solve", "exchange")


def track(page, number):
    """The axis and the strip of the marked region come before the tracks."""
    return page.locator("#pinned canvas").nth(2 + number)


def test_a_minute_of_16_threads_names_the_region_that_ran(visit, tmp_path):
    chance, starts = random.Random(1), []
    with making(tmp_path) as maker:
        for _ in range(16):
            starts.append(times := [0])
            while times[-1] < 60:
                times.append(times[-1] + chance.uniform(0.007, 0.013))
            maker.thread(*((NAMES[at % 3], *times[at : at + 2]) for at in range(len(times) - 1)))
    page = visit(page_of(tmp_path), "Timeline")
    zoom_to(page, 30, 30.1)
    first, last = window(page)
    for number, times in enumerate(starts):
        at = bisect(times, 30.05) - 1
        point(page, track(page, number), ((times[at] + times[at + 1]) / 2 - first) / (last - first), down=0.4)
        name, milliseconds = re.fullmatch(r"(\w+): ([\d.]+) ms", tip(page)[-1]).groups()
        assert (name, float(milliseconds)) == (NAMES[at % 3], approx(1000 * (times[at + 1] - times[at]), abs=0.01))


def colour_shares(canvas):
    """Of the height of the first row, in the middle of the time axis, the largest first."""
    middles = [line[len(line) // 2] for line in (pixels(canvas, (y + 0.5) / 21) for y in range(18))]
    return sorted((middles.count(colour) / 18 for colour in set(middles)), reverse=True)


@pytest.mark.parametrize("rounds", [5000, 15000])
def test_short_calls_are_drawn_and_described_as_a_mix(visit, tmp_path, rounds):
    """Each 10 ms, `first` takes 2 ms, `longest` 5 ms and `last` 3 ms. A track holds 15,000 calls, and not 45,000."""
    spans = {"first": (0, 2), "longest": (2, 7), "last": (7, 10)}
    with making(tmp_path) as maker:
        maker.thread(
            *((k, (10 * n + a) / 1000, (10 * n + b) / 1000) for n in range(rounds) for k, (a, b) in spans.items())
        )
        maker.series("x", [(0, 0), (rounds / 100, 1)])
    page = visit(page_of(tmp_path), "Timeline")
    assert colour_shares(track(page, 0))[:3] == approx([0.5, 0.3, 0.2], abs=0.12)
    zoom_to(page, 20, 20.2)
    first, last = window(page)
    told = []
    for time in (20.101, 20.1045, 20.1085):
        point(page, track(page, 0), (time - first) / (last - first), down=0.4)
        told.append(tip(page)[2:])
    if rounds == 5000:
        assert told == [["first: 2 ms"], ["longest: 5 ms"], ["last: 3 ms"]]
        return
    for heading, *parts in told:
        length = float(re.match(r"A mix of short calls in (\d+) ms", heading)[1])
        found = [re.fullmatch(r"(\w+): (\d+)% of the time, (\d+) calls?", part).groups() for part in parts]
        assert len(found) == 3 and sum(int(share) for _, share, _ in found) == approx(100, abs=1)
        for name, share, calls in found:
            assert int(share) == approx(100 * int(calls) * (spans[name][1] - spans[name][0]) / length, abs=0.6)
    point(page, page.locator("#charts canvas"), 0.5)
    assert tip(page)[-1] == "in a mix of short calls"


def test_a_mix_inside_a_long_call_says_where_the_rest_went(visit, tmp_path):
    with making(tmp_path) as maker:
        maker.thread(("outer", 0, 45, *(("inner", n / 1000, (n + 0.25) / 1000) for n in range(45_000))))
    page = visit(page_of(tmp_path), "Timeline")
    point(page, track(page, 0), 0.5, down=0.7)
    inner, outer = (re.fullmatch(r"(.*): (\d+)%.*", line).groups() for line in tip(page)[-2:])
    assert (inner[0], outer[0], int(inner[1]) + int(outer[1])) == ("inner", "in outer itself", 100)


@pytest.fixture(scope="module")
def sockets(tmp_path_factory):
    """One thread on package 0 runs `triad` from 1 s to 4 s of 10 s, at 36 GB/s. Package 1 moves 1 GB/s.

    Each has two channels of `cas`, and those of package 1 count a thousand times as much.
    """
    folder = tmp_path_factory.mktemp("sockets")
    with making(folder) as maker:
        maker.thread(("setup", 0, 1), ("triad", 1, 4), ("rest", 4, 10), package=0)
        for name, rate in (("read", 24e9), ("write", 12e9)):
            busy = [(tick / 100, round(rate * min(max(tick - 100, 0), 300) / 100)) for tick in range(1001)]
            maker.series(f"memory_{name}_bytes [package 0]", busy, about=ours())
            maker.series(
                f"memory_{name}_bytes [package 1]", [(t / 100, 5 * 10**6 * t) for t in range(1001)], about=ours()
            )
        for package, box in ((0, 0), (0, 1), (1, 0), (1, 1)):
            samples = [(time, 1000 ** (1 + package) * time) for time in range(11)]
            maker.series(f"cas [package {package}, imc{box}]", samples, about=ours())
    return page_of(folder, peak=40e9)


def chart(page, title):
    return page.locator(f"#charts canvas[aria-label='{title}']")


def test_the_filter_takes_a_number_with_its_word(visit, sockets):
    page = visit(sockets, "Timeline")
    page.get_by_label("Filter series").fill("package 0")
    assert "package 1" not in page.inner_text("#charts") and "1 kB/s or more" in page.inner_text("#charts")
    for down, box in ((0.3, 0), (0.7, 1)):
        point(page, chart(page, "cas, by box"), 0.5, down)
        assert f"package 0, imc{box}: 1 kB/s" in tip(page)


def test_a_tooltip_says_which_package(visit, sockets):
    page = visit(sockets, "Timeline")
    point(page, chart(page, "memory, package 1"), 0.25)
    assert tip(page)[1:3] == ["memory, package 1", "memory_read_bytes: 500 MB/s"]


def test_a_finding_can_be_checked_against_the_table_and_the_drawn_limit(visit, sockets):
    page = visit(sockets)
    finding = page.locator(".findings li", has_text="triad is bound")
    for words in (
        "above 80% of the given limit of 40.00 GB/s",
        "Package 0 did so for 3.000 s, at a mean of 36.00 GB/s (90%)",
    ):
        assert words in finding.inner_text()
    limits = rows(page.locator("section", has_text="Memory bandwidth and its limit"))
    assert list(limits["package 0"].values())[1:] == [
        "32.00 GB/s (80%)",
        "3.000 s",
        "36.00 GB/s (90%)",
        "10.80 GB/s (27%)",
    ]
    share = rows(page.locator(".top-rows"))["triad"]["of limit"]
    assert share == "45%" and f"is {share} of the limit of all 2 packages" in finding.inner_text()
    finding.get_by_role("link").click()
    assert page.inner_text("#marked-name") == "triad" and "given limit, 40.00 GB/s" in page.inner_text("#charts")
    canvas = chart(page, "memory reads plus writes")
    lines = [pixels(canvas, (y + 0.5) / 104) for y in range(104)]
    dark = [sum(sum(each[:3]) < 150 and each[3] > 200 for each in line) / len(line) for line in lines]
    limit, threshold = (y for y, share in enumerate(dark) if share > 0.4)
    curve = max(range(90), key=lambda y: (at := lines[y][len(lines[y]) // 4])[3] * (at[2] - at[0]))
    assert dark[limit] > 0.95 and dark[threshold] < 0.7 and curve == approx((limit + threshold) / 2, abs=1.5)


def test_a_region_marked_by_keyboard_is_the_one_that_is_copied(visit, sockets):
    page = visit(sockets, "Timeline", permissions=["clipboard-read", "clipboard-write"])
    page.locator("#region-table tbody tr", has_text="triad").click()
    page.locator("#stage").press("Enter")
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.inner_text("#marked-name") == "rest"
    page.click("#unmark")
    assert page.is_hidden("#copy")


@pytest.mark.parametrize(("scheme", "card"), [("light", 255), ("dark", 0x1F)])
def test_labels_stay_readable_beside_a_marked_region(visit, sockets, scheme, card):
    page = visit(sockets, "Timeline", color_scheme=scheme)
    page.locator("#region-table tbody tr", has_text="triad").click()
    line = pixels(track(page, 0), 0.45)
    for start in (0.1, 0.4):  # where `triad` and `rest` have their labels
        near = line[int(start * len(line)) + 2 :][:40]
        greens = [(green * alpha + card * (255 - alpha)) / 255 for _, green, _, alpha in near]
        assert max(greens) - min(greens) > 110


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """Rank n of 32 is in `solve` for n + 1 tenths of a second, where it counts (n + 1) kB, and then in `MPI_Wait`."""
    folder = tmp_path_factory.mktemp("ranks")
    with making(folder) as maker:
        metric = maker.own_metric("moved")
        for n in range(1, 33):
            solve = (0, 0, "enter", "solve"), (n / 10, 1000 * n, "leave", "solve")
            wait = (n / 10, 1000 * n, "enter", "MPI_Wait"), (4, 1000 * n, "leave", "MPI_Wait")
            maker.counted(maker.thread(host=f"n{n % 2}"), metric, *solve, *wait)
    return page_of(folder)


def test_a_row_shows_its_figures_by_rank(visit, ranks):
    page = visit(ranks)
    page.locator(".top-rows").get_by_role("link", name="solve").click()
    expect(page.locator("#by-rank-title")).to_be_in_viewport()
    found = rows(page.locator("#rank-table"))
    assert list(found) == [f"rank {n}" for n in range(32)]
    assert [each["estimate"] for each in found.values()] == [f"{n} kB" for n in range(1, 33)]
    assert found["rank 11"] == {"calls": "1", "estimate": "12 kB", "bounds": "exact", "wall time": "1.2 s"}
    assert "each thread's own counter" in page.inner_text("#basis")
    page.locator("#region-table tbody tr", has_text="MPI_Wait").click()
    page.locator("#rank-table").get_by_role("button", name="wall time").click()
    assert column(page, 1, "#rank-table")[:2] == ["rank 0", "rank 1"]
    assert rows(page.locator("#rank-table"))["rank 31"]["wall time"] == "800 ms"


def test_activity_by_rank(visit, ranks):
    page = visit(ranks, "Ranks")
    assert rows(page.locator(".activity"))["rank 9"] == {"compute": "1.000 s (25%)", "MPI": "3.000 s (75%)"}
    compute, waiting = (each.bounding_box()["width"] for each in page.locator(".stack").nth(9).locator("span").all())
    assert waiting / compute == approx(3, rel=0.02)


def test_a_rank_that_was_not_counted_has_no_zero(visit, tmp_path):
    """The counter of n1 stops before its second rank enters `solve`, and n2 has none."""
    with making(tmp_path) as maker:
        maker.thread(("solve", 0, 1))
        maker.thread(("solve", 3, 4))
        maker.thread(("solve", 0, 1), host="n2")
        maker.series("moved", [(tick / 100, 10 * min(tick, 100)) for tick in range(201)])
    page = visit(page_of(tmp_path), "Timeline")
    page.locator("#region-table tbody tr", has_text="solve").click()
    assert [each["estimate"] for each in rows(page.locator("#rank-table")).values()] == ["1 kB", *["not counted"] * 2]


@pytest.mark.parametrize("tab", ["Summary", "Timeline", "Tables"])
def test_names_stay_beside_their_figures_in_a_narrow_window(visit, sockets, tab):
    page = visit(sockets, tab, width=400)
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    boxes = page.locator(".scroll:visible").all()
    assert any([box.evaluate("box => { box.scrollLeft = 10000; return box.scrollLeft; }") for box in boxes])  # noqa: C419
    for box in boxes:
        cells = box.locator("tbody tr").first.locator("td")
        name, last = cells.first.bounding_box(), cells.last.bounding_box()
        assert name["x"] >= 0 and name["x"] + name["width"] <= last["x"] + 1 and last["x"] + last["width"] <= 400
    if tab == "Tables":
        assert "package 0" in page.locator(".tables td").first.evaluate(
            "cell => getComputedStyle(cell, '::after').content"
        )
