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


def page_of(trace, file=None, by=None):
    file = file or trace / f"{by or 'report'}.html"
    with file.open("wb") as out:
        write_html(Results(load(trace, Part()), settings=Settings(query=query_of(by))), out)
    return file


def column(page, number, table="#region-table"):
    return page.locator(f"{table} tbody tr:not([hidden]) td:nth-child({number})").all_text_contents()


def point(page, canvas, share, down=0.7):
    """Moves the mouse to a share of the time axis."""
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    page.mouse.move(box["x"] + GUTTER + share * (box["width"] - GUTTER - MARGIN), box["y"] + box["height"] * down)


def window(page):
    return [float(word) for word in page.inner_text("#window").split()[::3]]


def pixels(canvas, down):
    """Red, green, blue and alpha along the time axis, at a share of the canvas' height."""
    flat = canvas.evaluate(_ROW_OF_PIXELS, down)
    return [tuple(flat[at : at + 4]) for at in range(0, len(flat), 4)][GUTTER:-MARGIN]
