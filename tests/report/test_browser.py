import re
import shutil
from functools import partial

import pytest

from dxonnx.report import catalogue, write_report
from dxonnx.store.reader import RunFolder
from tests.report.browsing import assert_fits, opened, words
from tests.report.runs import HOSTILE, csv_rows, findings, write_log

A4_WIDTH = 688  # between the margins, in CSS pixels
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
LINKS_LEAD_SOMEWHERE = """[...document.querySelectorAll("a[href^='#']:not([data-finding])")]
    .every(link => document.querySelector(link.hash))"""
DECODE_THE_FILES = (
    "Promise.all([...document.querySelectorAll('.from-folder img')].map(i => i.decode()))"
)


@pytest.mark.parametrize("name", ["digits", "hostile", "steering", "alone", "heads"])
def test_it_is_one_offline_page_that_fits_a_phone_and_paper(tab, name, request):
    address = (request.getfixturevalue(name) / "report.html").as_uri()
    page, requests, complaints = tab, [], []
    listeners = {
        "request": lambda each: requests.append(each.url),
        "console": lambda each: complaints.append(each.text),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
        request.addfinalizer(partial(page.remove_listener, event, listener))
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
    page.emulate_media(media="screen")
    assert_fits(page)
    assert str(request.getfixturevalue(name).parent) not in page.content()


def shown(page, status):
    """The numbers on the cards, once the pager says `status`."""
    page.wait_for_selector(f".pager span:text-matches('^{status}')")
    return [int(n) for n in re.findall(r"Finding (\d+)", page.inner_text("#cards"))]


def test_every_finding_can_be_reached_and_filtered(tab, digits):
    page, found, seen = opened(tab, digits / "report.html"), findings(digits), []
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
    assert len({(f["constraint"], f["strongest"]["dissenter"]) for f in members}) == 1


def test_later_pictures_come_from_the_folder_or_are_said_to_be_there(tab, run, monkeypatch):
    monkeypatch.setattr(catalogue, "_PICTURED_CARDS", 0)
    report = write_report(RunFolder(run))
    last = next(n for n in range(1, 99) if f'id="finding-{n}"' not in report.read_text())
    page = opened(tab, report, f"#finding-{last}")
    page.wait_for_selector(f"#finding-{last}.chosen .from-folder")
    page.evaluate(DECODE_THE_FILES)  # it raises if one of them cannot be shown
    page.goto(shutil.copy(report, run.parent / "mailed.html").as_uri() + f"#finding-{last}")
    page.wait_for_selector(f"#finding-{last} .notice:has-text('in the run folder')")


def test_text_stays_text_in_the_data_of_the_script(tab, hostile, tmp_path):
    run, name = shutil.copytree(hostile, tmp_path / "run"), f"</script><!--{HOSTILE}"
    model = findings(run)[0] | {"strongest": None, "file": "javascript:alert(1)"}
    records = [model | {"seed": n, "seed_name": f"{name}{n}"} for n in range(40)]
    write_log(run / "findings.jsonl", records)
    page = opened(tab, write_report(RunFolder(run)))
    page.fill("[name=seed]", f"{name}39")
    assert shown(page, "1 to 1 of 1 ") == [40] and f"{name}39" in page.inner_text("#cards")
    assert page.locator("img").count() == 0
    assert page.locator(".file a").evaluate("link => link.protocol") == "file:"


def test_it_reads_without_its_script_and_in_the_dark(browser, digits):
    page = browser.new_page(java_script_enabled=False, color_scheme="dark")
    opened(page, digits / "report.html")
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


def focused(page, wanted):
    page.wait_for_function("id => document.activeElement.id === id", arg=wanted, timeout=5000)


def test_focus_follows_links_and_paging(tab, digits):
    page = opened(tab, digits / "report.html")
    page.click("nav a[href='#provenance']")
    focused(page, "provenance")
    link = page.locator("a[data-finding]").last
    link.click()
    focused(page, f"finding-{link.get_attribute('data-finding')}")
    page.locator(".pager input").first.fill("1")
    page.keyboard.press("Enter")
    shown(page, "1 to ")
    page.locator("[data-step='1']").last.press("Enter")
    focused(page, f"finding-{shown(page, '13 to ')[0]}")
    group = page.locator("a[data-filter=cause]").first
    group.click()
    focused(page, f"finding-{shown(page, f'1 to .* of {group.inner_text()} that')[0]}")


def test_back_restores_the_filters_and_applies_them(tab, digits):
    page, found = opened(tab, digits / "report.html"), findings(digits)
    page.select_option("[name=search]", index=1)
    page.click("[data-step='1']")
    before = shown(page, "13 to .* that match")
    other = next(
        n for n, f in enumerate(found, 1) if f["constraint"] != found[before[0] - 1]["constraint"]
    )
    page.fill("#jump input", str(other))
    page.keyboard.press("Enter")
    focused(page, f"finding-{other}")
    assert page.url.endswith(f"#finding-{other}") and not page.input_value("[name=search]")
    page.go_back()
    assert shown(page, "13 to .* that match") == before and page.input_value("[name=search]")
    page.goto("about:blank")
    page.go_back()
    assert shown(page, "13 to .* that match") == before and page.input_value("[name=search]")
    page.fill("#jump input", str(len(found) + 1))
    page.keyboard.press("Enter")
    assert page.locator("#jump input:invalid").count() and "#finding" not in page.url


def test_a_level_goes_to_the_model_that_dissents_in_the_split_that_has_it(tab, run):
    model = findings(run)[0]
    strongest = model["strongest"] | {"dissenter": 2, "margin": 9.0}
    model |= {"dissenter": 0, "level": "confident", "strongest": strongest}
    write_log(run / "findings.jsonl", [model | {"seed": seed} for seed in range(20)])
    page = opened(tab, write_report(RunFolder(run)))
    assert "m2 dissents most" in words(page, "#answer")
    assert "In the confident findings 0 0 20 0" in words(page, "#models")
    assert "In the smallest splits of all findings 20 0 0 0" in words(page, "#models")
    assert "m2" in words(page, "#groups tbody") and "m0" not in words(page, "#groups tbody")
    assert {(row["dissenter"], row["strongest dissenter"]) for row in csv_rows(run)} == {
        ("m0", "m2")
    }


def test_the_lowest_level_is_a_close_call(tab, run):
    close = {"level": "close", "margin": 0.01, "strongest": None}
    clear = close | {"level": "clear", "margin": 1.0}
    write_log(run / "findings.jsonl", [findings(run)[0] | close, findings(run)[1] | clear])
    page = opened(tab, write_report(RunFolder(run)))
    assert words(page, "#finding-1 .chip") == words(page, ".key.close") == "a close call"
    assert (
        "a close call (1)" in words(page, "[name=level]") and csv_rows(run)[0]["level"] == "close"
    )
