"""The page of a run with `--objects`."""

import pytest

from browser_support import rows
from objects_support import PROGRAMS, with_objects
from stacks_support import built
from support import uncore_trace

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    with_objects(folder / "t", built(PROGRAMS / "arrays.c"), folder / "<b>mapped")
    return folder / "t"


@pytest.mark.parametrize("by", [(), ("--by", "object"), ("--by", "object,own-function")])
def test_objects_have_a_tab_with_their_sizes_and_first_touches(visit, trace, tmp_path, by):
    uncore_trace("report", trace, *by, "--html", tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert "arrays.c:38" in page.inner_text("[data-tab=Summary]")
    page.click("a[href='#Objects']")
    placed = rows(page.locator("[data-tab=Objects] table").last)
    assert (placed["table"]["size"], placed["table"]["first touched in"]) == ("12.29 MB", "touch at arrays.c:15")
    assert any(name.endswith("<b>mapped") for name in placed)
