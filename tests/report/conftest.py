import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Debian's chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page at a tab. The test fails if that has an error, or asks for anything but a file that was opened."""
    pages, opened, trouble = [], set(), []

    def open_page(file, tab="", width=1200, height=1000, **options):
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        pages.append(page)
        opened.add(file.as_uri())
        page.set_default_timeout(15_000)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: message.type != "error" or trouble.append(message.text))
        page.on("request", lambda request: request.url.partition("#")[0] in opened or trouble.append(request.url))
        page.goto(f"{file.as_uri()}#{tab}")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []
