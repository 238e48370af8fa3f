"""What the views of the HTML report show, and how they answer to mouse, keyboard and touch."""

import random
import re
import subprocess

import pytest
from playwright.sync_api import expect
from pytest import approx

from analysis_support import making, ours
from browser_support import column, page_of, pixels, point, window
from stacks_support import OWN_FAULTS
from support import SHARED_DATA, uncore_trace

pytestmark = pytest.mark.long

LONG_NAME = "a" + "_very_long" * 39 + "_its_end_"
PHONE = {"width": 380, "height": 800, "has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def phases(tmp_path_factory):
    """Ten seconds: `load` at 100 B/s up to 4 s, `solve` at 2 kB/s up to 8 s, then `store` at 30 B/s."""
    folder = tmp_path_factory.mktemp("phases")
    rates = [100] * 40 + [2000] * 40 + [30] * 20
    with making(folder) as maker:
        maker.thread(("load", 0, 4), ("solve", 4, 8), ("store", 8, 10))
        moved = [(tick / 10, sum(rates[:tick]) // 10) for tick in range(101)]
        maker.series("moved [package 0]", moved, about=ours(boxes=4))
        for name, rate in (("small", 900), ("large", 2_000_000), ("middle", 30_000)):
            maker.series(f"{name} [package 0]", [(time, rate * time) for time in range(11)], about=ours())
    return page_of(folder)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two nodes. Only the last of n1's 40 threads runs `rare`, from 2 s to 3 s; n2 runs it from 7 s to 8 s."""
    folder = tmp_path_factory.mktemp("cluster")
    with making(folder) as maker:
        for _ in range(39):
            maker.thread(("main", 0, 10))
        maker.thread(("main", 0, 10, ("rare", 2, 3)))
        maker.thread(("main", 0, 10, ("rare", 7, 8)), host="n2")
        for host in ("n1", "n2"):
            maker.series("x [package 0]", [(time, time) for time in range(11)], host=host)
    return folder


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """1,200 regions, one after the other for 10 ms each. The one with the long name gets a second."""
    folder = tmp_path_factory.mktemp("crowded")
    with making(folder) as maker:
        maker.thread(*[(f"kernel_{n}", n / 100, (n + 1) / 100) for n in range(1200)], (LONG_NAME, 12, 13))
        for name in (LONG_NAME, *(f"series_{n}" for n in range(8))):
            maker.series(name, [(time, 1000 * time) for time in range(14)])
    return page_of(folder)


def first_chart(page):
    return page.locator("#charts canvas").first


def marked_shares(canvas, down):
    """The stretches of the time axis that are painted at that height."""
    painted = "".join("x" if alpha else " " for *_, alpha in pixels(canvas, down))
    return [end / len(painted) for found in re.finditer("x+", painted) for end in found.span()]


def focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.textContent")


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_the_channel_with_the_most_traffic_is_the_hottest(visit, tmp_path):
    """For 30 s, imc0 carries 10 kB/s, and imc2 4 kB/s. imc1 carries 1.5 kB/s, in bursts of 30 kB/s for 5 ms."""
    with making(tmp_path) as maker:
        for box, total in enumerate((lambda tick: 50 * tick, lambda tick: 150 * (tick // 20), lambda tick: 20 * tick)):
            maker.series(f"x [package 0, imc{box}]", [(tick / 200, total(tick)) for tick in range(6001)], about=ours())
    page = visit(page_of(tmp_path))
    heat_map = page.locator("#charts canvas").last
    for scheme, background in (("light", 3 * 255), ("dark", 0x18 + 0x1F + 0x28)):
        page.emulate_media(color_scheme=scheme)
        page.evaluate("new Promise(requestAnimationFrame)")
        rows = [[abs(sum(colour[:3]) - background) for colour in pixels(heat_map, down)] for down in (0.2, 0.5, 0.8)]
        busy, bursty, middling = rows
        assert min(busy) > max(middling) and min(middling) > max(bursty) > 0
    point(page, heat_map, 0.5, down=0.5)
    assert "its mean in view: 1.5 kB/s" in page.inner_text("#tip") and "--per-box" not in page.inner_text("main")
    assert "10 kB/s or more" in page.inner_text("#charts")


def test_menus_agree_with_the_data_after_back(visit, cluster):
    page = visit(page_of(cluster), "Timeline")
    page.select_option("#view", "n2")
    page.select_option("#ranking", label="Regions by wall time, summed over threads")
    page.get_by_label("Search names").fill("rare")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_timeout(200)  # a browser restores its controls after the page has loaded
    by_time = "by time" in page.locator("#ranking option:checked").inner_text()
    assert by_time == ("estimate" not in page.inner_text("#region-table thead"))
    assert bool(page.get_by_label("Search names").input_value()) == ("main" not in column(page, 1))
    assert (page.input_value("#view") == "all nodes") == ("sum of all nodes" in page.inner_text("#charts"))


def test_the_tooltip_follows_panning_and_scrolling(visit, phases):
    page = visit(phases, "Timeline", height=600)
    tip = page.locator("#tip")
    page.click("#zoom-in")
    point(page, first_chart(page), 0.1, down=0.5)
    expect(tip).to_contain_text(re.compile(r"package 0: 100 B/s.*in load"))
    page.mouse.wheel(400, 0)
    expect(tip).to_contain_text(re.compile(r"package 0: 2 kB/s.*in solve"))
    second = page.locator("#charts canvas").nth(1).bounding_box()["y"] - first_chart(page).bounding_box()["y"]
    page.evaluate(f"scrollBy(0, {second})")
    expect(tip).to_contain_text(re.compile(r"package 0: 900 B/s.*in solve"))
    page.evaluate("scrollBy(0, 10000)")
    expect(tip).to_be_hidden()


def test_the_keyboard_alone(visit, phases):
    page = visit(phases, "Timeline")

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def tab_to(wanted):
        for _ in range(30):
            press("Tab")
            if focused(page).startswith(wanted):
                return
        pytest.fail(f"Tab does not reach {wanted}")

    tab_to("stage")
    press("ArrowDown")
    assert "2 kB/s" in page.inner_text("#tip") and page.is_visible("#key-help")
    press("+", "Shift+ArrowLeft")
    assert window(page) == [1.25, 6.25] and "100 B/s" in page.inner_text("#tip")
    press("Enter")
    assert page.inner_text("#marked-name") == "load"
    press("0", *["ArrowRight"] * 20)
    assert page.inner_text("#tip").split("\n") == ["9.000 s", "moved", "package 0: 30 B/s", "in store"]
    tab_to("region")
    press("Enter", "Enter")
    assert (focused(page), column(page, 1)[:2]) == ("region", ["store", "solve"])
    tab_to("store")
    press("ArrowDown", "Enter")
    assert focused(page).startswith("solve") and marked_shares(first_chart(page), 0.075) == approx([0.4, 0.8], abs=0.01)


@pytest.mark.parametrize("by", ["region", "path"])
def test_a_row_marks_its_calls_on_all_nodes_and_in_threads_that_are_not_drawn(visit, cluster, by):
    page = visit(page_of(cluster, by=by), "Timeline")
    strip = page.locator("#pinned canvas").nth(1)
    assert marked_shares(strip, 0.5) == marked_shares(first_chart(page), 0.075) == []
    page.locator("#region-table tbody tr", has_text="rare").click()
    for view, wanted in (("all nodes", [0.2, 0.3, 0.7, 0.8]), ("n1", [0.2, 0.3]), ("n2", [0.7, 0.8])):
        page.select_option("#view", view)
        assert marked_shares(strip, 0.5) == marked_shares(first_chart(page), 0.075) == approx(wanted, abs=0.01)
    page.select_option("#view", "all nodes")
    point(page, first_chart(page), 0.75)
    assert "in rare, 1 of 33 threads" in page.inner_text("#tip") and "8 threads that are not" in page.inner_text("#tip")
    page.click("#unmark")
    assert marked_shares(strip, 0.5) == []


def test_a_peak_of_all_is_no_lower_than_one_ranks(visit, tmp_path):
    """Two ranks count 100 B/s at times of their own. One also counts 1 kB within 1 ms."""
    with making(tmp_path) as maker:
        metric = maker.own_metric("x")
        steps = [(time, 100 * time + 1000 * (time > 5)) for time in range(11)]
        maker.counted(maker.thread(), metric, *steps[:6], (5.001, 1500), *steps[6:])
        maker.counted(maker.thread(), metric, *[(time + 0.5, 100 * time) for time in range(10)])
    page = visit(page_of(tmp_path))
    assert "peak 1.000 MB/s" in page.inner_text(".card") and "1.000 MB/s" in column(page, 5, ".tables")


def test_long_names_leave_the_figures_in_view(visit, crowded):
    page = visit(crowded, "Timeline", permissions=["clipboard-read", "clipboard-write"])
    row = page.locator("#region-table tbody tr", has_text="_its_end_")
    row.click()
    overflowing = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length"
    assert fits_the_window(page) and page.locator(".scroll").evaluate_all(overflowing) == 0
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == LONG_NAME and len(LONG_NAME) == 400
    page.set_viewport_size({"width": 380, "height": 800})
    page.evaluate("new Promise(requestAnimationFrame)")
    estimate = row.locator("td").nth(2).bounding_box()
    assert fits_the_window(page) and estimate["x"] + estimate["width"] < 380


def test_a_table_fades_where_the_window_cuts_its_figures(visit, phases):
    page = visit(phases, "Timeline", width=320)
    table = page.locator(".scroll:has(#region-table)")
    expect(table).to_have_css("mask-image", re.compile("gradient"))
    table.evaluate("table => table.scrollLeft = 1e4")
    expect(table).to_have_css("mask-image", "none")
    page.set_viewport_size({"width": 1400, "height": 800})
    expect(table).to_have_css("mask-image", "none")


def test_any_of_many_regions_can_be_found(visit, crowded):
    page = visit(crowded, "Timeline")
    page.click("#all-rows")
    assert set(column(page, 1)) >= {f"kernel_{n}" for n in range(1200)}
    page.get_by_label("Search names").fill("KERNEL 1199")
    assert column(page, 1) == ["kernel_1199"]
    page.select_option("#ranking", index=1)
    assert "its 1000 largest rows" in page.inner_text("#region-note")
    page.select_option("#ranking", label="Regions by wall time, summed over threads")
    assert (column(page, 1), column(page, 3)) == (["kernel_1199"], ["10.00 ms"])


def test_every_table_sorts_by_value(visit, phases):
    page = visit(phases, "Tables")
    total = page.locator(".tables").get_by_role("button", name="total")
    total.click()
    assert column(page, 3, ".tables") == ["20.00 MB", "300.0 kB", "9.000 kB", "8.460 kB"]
    total.click()
    assert column(page, 1, ".tables") == ["moved", "small", "middle", "large"]
    page.locator(".tables").get_by_role("button", name="series").click()
    assert column(page, 1, ".tables") == ["large", "middle", "moved", "small"]
    assert page.locator("th:not(:has(button))").count() == 0 and "Record with --per-box" in page.text_content("#note")


def test_many_series_have_a_filter_and_units(visit, tmp_path):
    with making(tmp_path) as maker:
        level = {"unit": "#", "mode": "ABSOLUTE_POINT"}
        for device in range(4):
            watts = [(time, (device + 1) * 125_000_000) for time in range(3)]
            maker.series(f"rocm_smi:::current_socket_power:device={device}", watts, **level)
            maker.series(f"rocm_smi:::busy_percent:device={device}", [(time, 0) for time in range(3)], unit="#")
        for number in range(21):
            maker.series(f"queue {number}", [(time, 500_000_000) for time in range(3)], **level)
    page = visit(page_of(tmp_path))
    assert page.locator("#charts canvas").count() == 23 and "--per-box" not in page.inner_text("main")
    for words, told in (
        ("queue 17", "queue 17: 500 M"),
        ("power:device=3", "device=3: 500 W"),
        ("busy", "device=3: 0 %"),
    ):
        page.get_by_label("Filter series").fill(words)
        point(page, page.locator("#charts canvas"), 0.5)
        assert page.inner_text("#tip").split("\n")[-1] == told
    page.get_by_role("link", name="Tables").click()
    page.get_by_label("Search rows").fill("power")
    assert column(page, 2, ".tables") == ["125.0 W", "250.0 W", "375.0 W", "500.0 W"]
    assert "no unit for 8 series" in page.text_content(".warnings")


@pytest.mark.shared_data
def test_the_units_of_the_mi300_trace(visit, tmp_path):
    """Three sensors measure the power of device 0, and agree on about 311 W."""
    page = visit(page_of(SHARED_DATA / "otf2" / "simple-mi300-example-run", tmp_path / "report.html"))
    assert page.locator("#charts canvas").count() == 8 and not re.search("#|--per-box|%/s", page.text_content("main"))
    page.get_by_role("link", name="Tables").click()
    for name in ("energy_count:device=0", "current_socket_power:device=0", "hwmon2:power1_input"):
        assert re.search(r"\b31[01]\.\d W", page.locator(".tables tr", has_text=name).inner_text())


def test_a_page_of_a_part_says_so(visit, phases, tmp_path):
    flags = "--series", "m*", "--series", "<b>*", "--start", "1.5s", "--mode", "middle=gauge"
    with making(tmp_path) as maker:
        for name in ("middle", "<b>x", "other"):
            maker.series(name, [(time, time) for time in range(5)])
    uncore_trace("report", tmp_path, *flags, "--html", tmp_path / "part.html")
    said = "Part of the trace: only the series m*, <b>*; only from 1.5 s. middle is read as a gauge."
    assert visit(tmp_path / "part.html").inner_text(".extent") == said
    assert "Part of the trace" not in phases.read_text()


def test_touch_in_a_narrow_window(visit, phases):
    page = visit(phases, "Timeline", **PHONE)
    assert fits_the_window(page) and page.is_visible("#touch-help")
    first_chart(page).scroll_into_view_if_needed()
    box, session = first_chart(page).bounding_box(), page.context.new_cdp_session(page)
    left, width, y = box["x"] + 64, box["width"] - 64 - 8, box["y"] + 50

    def gesture(*fingers):
        """Each finger goes from one share of the time axis to another."""
        for step in range(5):
            shares = [start + (end - start) * step / 4 for start, end in fingers]
            points = [{"x": left + share * width, "y": y, "id": at} for at, share in enumerate(shares)]
            session.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points}
            )
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    gesture((0.4, 0.1), (0.6, 0.9))
    assert width > 250 and window(page) == approx([3.75, 6.25], abs=0.05)
    gesture((0.1, 0.9))
    assert window(page) == approx([1.75, 4.25], abs=0.05)
    page.touchscreen.tap(left + width / 2, y)
    expect(page.locator("#tip")).to_contain_text(re.compile(r"100 B/s.*in load"))
    tip = page.locator("#tip").bounding_box()
    assert tip["x"] >= 0 and tip["x"] + tip["width"] <= 380
    page.tap("#later")
    assert window(page) == approx([2.375, 4.875], abs=0.05)


@pytest.mark.parametrize(("naming", "ranks"), [("event_{0} [package 0, imc{1}]", 32), ("event_{0}_{1} [package 0]", 1)])
def test_a_page_of_1000_regions_and_480_series_is_small(visit, tmp_path, naming, ranks):
    chance = random.Random(1)
    with making(tmp_path) as maker:
        names = [f"solver::kernel_{n}<double>(int, char const*)" for n in range(1000)]
        for rank in range(ranks):
            maker.thread(*[(names[(n + rank) % 1000], n / 100, (n + 1) / 100) for n in range(1000)])
        for number in range(480):
            samples = [(tick / 100, 10**6 * tick + chance.randrange(10**6)) for tick in range(1001)]
            maker.series(naming.format(*divmod(number, 24)), samples, about=ours())
    file = page_of(tmp_path)
    page = visit(file, "Timeline")
    page.get_by_label("Search names").fill("kernel_999<")
    assert file.stat().st_size < 5e6 and len(column(page, 1)) == 1


def test_a_function_is_marked_in_a_trace_that_also_has_regions(visit, tmp_path):
    """The marked region `second` is the time of the function `late`."""
    source = tmp_path / "both.c"
    source.write_text(
        "#include <time.h>\n#include <uncore_trace.h>\n"
        "#define BUSY(f) __attribute__((noipa)) void f(void) { clock_t end = clock() + CLOCKS_PER_SEC / 10;"
        " while (clock() < end) for (volatile int i = 0; i < 100000; i++); }\nBUSY(early) BUSY(late)\n"
        'int main(void) { early(); uncore_region_begin("second"); late(); uncore_region_end("second"); }\n'
    )
    flags = uncore_trace("config", "--cflags", "--libs").stdout.split()
    subprocess.run(["gcc", "-O1", "-g", source, "-o", tmp_path / "both", *flags], check=True)
    uncore_trace("profile", *OWN_FAULTS, "-o", tmp_path / "trace", "--", tmp_path / "both")
    page = visit(tmp_path / "trace" / "report.html", "Timeline")
    ends = []
    for kind, name in (("Regions by wall", "second"), ("Own functions by CPU", "late")):
        page.select_option("#ranking", label=f"{kind} time, summed over threads")
        page.locator("#region-table").get_by_text(name, exact=True).click()
        shares = marked_shares(page.locator("#pinned canvas").nth(1), 0.5)
        ends.append([shares[0], shares[-1]])
    assert page.inner_text("#marked-name") == "late" and ends[1] == approx(ends[0], abs=0.1)
