import re
import shutil

import pytest

from dxonnx.report import catalogue, write_report
from dxonnx.store.reader import RunFolder
from tests.report.runs import HOSTILE, findings, write_log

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
LINKS_LEAD_SOMEWHERE = """[...document.querySelectorAll("a[href^='#']:not([data-finding])")]
    .every(link => document.querySelector(link.hash))"""
DECODE_THE_FILES = (
    "Promise.all([...document.querySelectorAll('.from-folder img')].map(i => i.decode()))"
)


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
    page.wait_for_selector(".pager span:not(:empty)")
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert complaints == [] and page.title() != "1"
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate(LINKS_LEAD_SOMEWHERE)
    assert (HOSTILE in page.inner_text("header")) == (name in ("hostile", "heads"))
    for media, width in (("screen", 1280), ("screen", 760), ("screen", 375), ("print", A4_WIDTH)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OVERFLOW) == 0, (media, width)
    page.close()


def opened(browser, path, fragment="", **options):
    page = browser.new_page(**options)
    page.goto(path.as_uri() + fragment)
    return page


def shown(page, status):
    """The numbers on the cards, once the pager says `status`."""
    page.wait_for_selector(f".pager span:text-matches('^{status}')")
    return [int(n) for n in re.findall(r"Finding (\d+)", page.inner_text("#cards"))]


def test_every_finding_can_be_reached_and_filtered(browser, digits):
    page, found, seen = opened(browser, digits / "report.html"), findings(digits), []
    for start in range(1, len(found) + 1, 12):
        seen += shown(page, f"{start} to ")
        page.evaluate("document.querySelector('[data-step=\"1\"]').click()")
    assert sorted(seen) == list(range(1, len(found) + 1))

    wanted = [n for n, f in enumerate(found, 1) if f["seed"] == found[-1]["seed"]]
    page.fill("[name=seed]", str(found[-1]["seed"]))
    assert sorted(shown(page, f"1 to {len(wanted)} of {len(wanted)} that")) == wanted

    group = page.locator("a[data-filter=cause]").first
    group.click()
    members = [found[n - 1] for n in shown(page, f"1 to .* of {group.inner_text()} that")]
    assert len({(f["constraint"], f["dissenter"]) for f in members}) == 1
    page.close()


def test_later_pictures_come_from_the_folder_or_are_said_to_be_there(browser, run, monkeypatch):
    monkeypatch.setattr(catalogue, "_PICTURED_CARDS", 0)
    report = write_report(RunFolder(run))
    last = next(n for n in range(1, 99) if f'id="finding-{n}"' not in report.read_text())
    page = opened(browser, report, f"#finding-{last}")
    page.wait_for_selector(f"#finding-{last}.chosen .from-folder")
    page.evaluate(DECODE_THE_FILES)  # it raises if one of them cannot be shown
    page.goto(shutil.copy(report, run.parent / "mailed.html").as_uri() + f"#finding-{last}")
    page.wait_for_selector(f"#finding-{last} .notice:has-text('in the run folder')")
    page.close()


def test_text_stays_text_in_the_data_of_the_script(browser, hostile, tmp_path):
    run, name = shutil.copytree(hostile, tmp_path / "run"), f"</script><!--{HOSTILE}"
    model = findings(run)[0] | {"strongest": None, "file": "javascript:alert(1)"}
    records = [model | {"seed": n, "seed_name": f"{name}{n}"} for n in range(40)]
    write_log(run / "findings.jsonl", records)
    page = opened(browser, write_report(RunFolder(run)))
    page.fill("[name=seed]", f"{name}39")
    assert shown(page, "1 to 1 of 1 ") == [40] and f"{name}39" in page.inner_text("#cards")
    assert page.locator("img").count() == 0
    assert page.locator(".file a").evaluate("link => link.protocol") == "file:"
    page.close()


def test_it_reads_without_its_script_and_in_the_dark(browser, digits):
    page = opened(browser, digits / "report.html", java_script_enabled=False, color_scheme="dark")
    assert page.locator(".card:visible").count() == 24
    assert page.locator(".controls:visible").count() == 0
    assert page.locator("nav a").count() == page.locator("h2").count()
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 25, 31)"
    page.emulate_media(media="print")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert page.evaluate(
        "[...document.querySelectorAll('.long')].every(box => box.scrollHeight <= box.clientHeight)"
    )
    page.close()
