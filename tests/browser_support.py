"""Makes HTML reports, and reads them in a browser."""

from uncore_plugin.analysis.hosts.results import Results
from uncore_plugin.analysis.hosts.series_results import Settings
from uncore_plugin.analysis.series.loading import load
from uncore_plugin.analysis.series.selection import Part
from uncore_plugin.analysis.summary.query import query_of
from uncore_plugin.report.html.page import write_html

GUTTER, MARGIN = 110, 8
_ROW_OF_PIXELS = """(canvas, share) =>
    [...canvas.getContext("2d").getImageData(0, Math.floor(share * canvas.height), canvas.width, 1).data]"""


def page_of(trace, file=None, by=None, peak=None):
    file = file or trace / f"{by or 'report'}.html"
    with file.open("wb") as out:
        write_html(Results(load(trace, Part()), settings=Settings(query=query_of(by), peak=peak)), out)
    return file


def column(page, number, table="#region-table"):
    return page.locator(f"{table} tbody tr:not([hidden]) td:nth-child({number})").all_text_contents()


def point(page, canvas, share, down=0.7):
    """Moves the mouse to a share of the time axis."""
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    page.mouse.move(box["x"] + GUTTER + share * (box["width"] - GUTTER - MARGIN), box["y"] + box["height"] * down)


def zoom_to(page, start, end):
    """Drags over the first chart, as often as it takes to get the ends right."""
    canvas = page.locator("#pinned canvas").first
    for margin in (20 * (end - start), 0):
        first, last = window(page)
        point(page, canvas, (max(first, start - margin) - first) / (last - first))
        page.mouse.down()
        point(page, canvas, (min(last, end + margin) - first) / (last - first))
        page.mouse.up()


def tip(page):
    return page.inner_text("#tip").split("\n")


def rows(table):
    """By the first cell, the others by their headings."""
    heads = table.locator("th").all_text_contents()
    cells = table.locator("tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
    return {row[0]: dict(zip(heads[1:], row[1:], strict=False)) for row in cells}


def window(page):
    return [float(word) for word in page.inner_text("#window").split()[::3]]


def pixels(canvas, down):
    """Red, green, blue and alpha along the time axis, at a share of the canvas' height."""
    flat = canvas.evaluate(_ROW_OF_PIXELS, down)
    return [tuple(flat[at : at + 4]) for at in range(0, len(flat), 4)][GUTTER:-MARGIN]
