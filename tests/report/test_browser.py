import shutil

import pytest

from tests.report.runs import HOSTILE

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
A4_WIDTH = 688  # between the margins, in CSS pixels
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser
        browser.close()


@pytest.mark.parametrize("name", ["digits", "hostile", "steering", "alone", "heads"])
def test_it_is_one_offline_page_that_fits_a_phone_and_paper(browser, name, request):
    address = (request.getfixturevalue(name) / "report.html").as_uri()
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda each: requests.append(each.url))
    page.on("console", lambda each: complaints.append(each.text))
    page.goto(address)
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert complaints == [] and page.locator("script").count() == 0
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    assert (HOSTILE in page.inner_text("header")) == (name == "hostile")
    for media, width in (("screen", 1280), ("screen", 760), ("screen", 375), ("print", A4_WIDTH)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OVERFLOW) == 0, (media, width)
    page.close()
