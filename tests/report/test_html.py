"""The HTML report in a real browser."""

import pytest

from analysis_support import making, ours
from browser_support import GUTTER, MARGIN, column, point
from stacks_support import LIVES, OWN_FAULTS, built
from support import uncore_trace

AWKWARD = ["</script><script>document.title='run'</script>", "<img src=x onerror=alert(1)>", "=1+1", 'a,"b" {x}']
TALLEST_BLUE_COLUMN = """canvas => {
    const {data, width, height} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const counts = new Array(width).fill(0);
    for (let i = 0; i < data.length; i += 4) counts[i / 4 % width] += data[i + 2] - data[i] > 120 && data[i + 3] > 120;
    return [counts.indexOf(Math.max(...counts)), Math.max(...counts) / height];
}"""


@pytest.fixture(scope="module")
def report_file(tmp_path_factory):
    """Ten seconds at 1 MB/s, with one sample at 1 GB/s at 2.5 s. There are more samples than the page keeps."""
    folder = tmp_path_factory.mktemp("html") / "<b>trace"
    with making(folder) as maker:
        maker.thread(*zip(AWKWARD, (0, 1, 3, 6), (1, 3, 6, 10), strict=True))
        burst = [(tick / 5000, 200 * tick + 199_800 * (tick > 12_500)) for tick in range(50_001)]
        maker.series("bytes [package 0]", burst, about=ours(simulated=True))
        for box in range(2):
            maker.series(f"{AWKWARD[1]} [package 0, imc{box}]", [(time, time * (1 + box)) for time in range(11)])
    uncore_trace("report", folder, "--html", folder / "report.html")
    return folder / "report.html"


@pytest.fixture
def page(visit, report_file):
    return visit(report_file, "Timeline")


def test_names_stay_text(page):
    assert sorted(column(page, 1)) == sorted(AWKWARD)
    assert page.title() == "<b>trace - uncore-trace" and page.locator("img").count() == 0
    assert AWKWARD[1] in page.locator(".tables").text_content() and "Simulated" in page.locator("header").inner_text()


def test_sorting_goes_by_value(page):
    assert column(page, 3) == ["4.000 MB", "3.000 MB", "2.200 MB", "1.000 MB"]
    page.get_by_role("button", name="estimate").click()
    assert column(page, 1) == AWKWARD
    page.get_by_role("button", name="inclusive rate").click()
    assert (column(page, 1)[0], column(page, 7)[0]) == (AWKWARD[1], "1.100 MB/s")
    page.select_option("#ranking", index=1)
    page.get_by_role("button", name="inclusive", exact=True).click()
    assert [float(cell.removesuffix(" B")) for cell in column(page, 6)] == [12, 9, 6, 3]


def test_zooming_keeps_the_peak_in_its_place(page):
    canvas = page.locator("#charts canvas").first
    width = canvas.bounding_box()["width"] - GUTTER - MARGIN

    def peak():
        x, height = canvas.evaluate(TALLEST_BLUE_COLUMN)
        assert height > 0.7
        return pytest.approx((x - GUTTER) / width, abs=0.01)

    assert (page.inner_text("#window"), peak()) == ("0.0 s to 10.0 s", 0.25)
    point(page, canvas, 0.1)
    page.mouse.down()
    point(page, canvas, 0.3)
    page.mouse.up()
    assert [float(word) for word in page.inner_text("#window").split()[::3]] == pytest.approx([1, 3], abs=0.02)
    assert peak() == 0.75
    page.click("#zoom-out")
    assert peak() == 0.625
    page.click("#reset")
    assert (page.inner_text("#window"), peak()) == ("0.0 s to 10.0 s", 0.25)


def test_regions_and_the_heat_map_share_the_axis(page):
    point(page, page.locator("#pinned canvas").last, 0.45)
    assert "=1+1: 3 s" in page.inner_text("#tip")
    point(page, page.locator("#charts canvas").last, 0.45)
    assert "package 0, imc1: 2 B/s" in page.inner_text("#tip")


@pytest.mark.long
def test_each_node_has_a_view(visit, tmp_path):
    with making(tmp_path) as maker:
        for rate, host in enumerate(("n1", "n2"), 1):
            maker.series("x [package 0]", [(time + rate / 100, rate * time) for time in range(11)], host=host)
    for _ in range(2):  # an earlier report is replaced without --force
        uncore_trace("report", tmp_path, "--html", tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    point(page, page.locator("#charts canvas"), 0.5)
    assert "sum of all nodes: 3 B/s" in page.inner_text("#tip")
    page.select_option("#view", "n2")
    point(page, page.locator("#charts canvas"), 0.6)
    assert "package 0: 2 B/s" in page.inner_text("#tip") and "imbalance 33.3%" in page.text_content(".tables")


def test_the_flame_graph_of_a_profile(visit, tmp_path):
    """The function with the awkward name takes 0.3 s, and `in_parent` 0.2 s."""
    done = uncore_trace("profile", *OWN_FAULTS, "-o", tmp_path, "--", built(LIVES), "awkward")
    page = visit(tmp_path / "report.html", "Call-stacks")
    page.select_option("#measure", label="time")
    name = "<script>alert(1)</script>"
    frames = {each: page.locator("#flame").get_by_role("button", name=each, exact=True) for each in (name, "in_parent")}
    wide, narrow = (frame.bounding_box()["width"] for frame in frames.values())
    assert wide / narrow == pytest.approx(1.5, rel=0.25)
    frames[name].press("Enter")
    assert page.evaluate("document.activeElement.textContent") == name
    assert page.inner_text("#frame-value").endswith(name) and " ms (" in page.inner_text("#frame-value")
    line = LIVES.read_text().splitlines().index("BUSY(awkward)") + 1
    assert name in page.inner_text("#lines-title") and f"lives.c:{line}" in page.inner_text("#line-table")
    assert frames["in_parent"].count() == 0 and name in done.stderr
    page.get_by_role("link", name="Timeline").click()
    page.locator("#region-table tbody tr", has_text=name).click()
    assert page.inner_text("#marked-name") == name and page.inner_text("#marked-note") == ""
