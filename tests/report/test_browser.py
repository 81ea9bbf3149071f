"""The page in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from jaxids.report.run_page import write_run_report
from tests.report.support import FIFTEEN_CLASSES, give_classes


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("classes", [FIFTEEN_CLASSES[:2], FIFTEEN_CLASSES], ids=len)
def test_the_page_loads_alone_and_fits_the_screen(browser, run, tmp_path, classes):
    give_classes(run, classes)
    address = write_run_report(run).rename(tmp_path / "moved.html").as_uri()
    page, complaints, requests = browser.new_page(), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)

    assert page.locator(".confusion tbody th").all_inner_texts() == classes
    images = page.evaluate("[...document.images].map(image => image.naturalWidth && image.alt)")
    assert len(images) > 6
    assert all(images)
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert complaints == []
    assert requests == [address]
