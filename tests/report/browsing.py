"""Ways to look at a report in the browser."""

CLIPPED = """[...document.querySelectorAll("html, .scroll, .long, .card, td, th")]
    .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.innerText.slice(0, 80))"""
BROKEN_WORDS = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
    while (walker.nextNode()) {
        const node = walker.currentNode, range = new Range();
        if (node.parentElement.closest("script, option")) continue;
        for (const word of node.data.matchAll(/(?<=^|\\s)[A-Za-z]{2,14}(?=[.,:;]?(\\s|$))/g)) {
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            const lines = new Set([...range.getClientRects()].map(each => each.top));
            if (lines.size > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


def opened(tab, path, fragment=""):
    tab.set_default_timeout(10_000)
    tab.goto(path.as_uri() + fragment)
    return tab


def words(page, selector):
    return " ".join(page.locator(selector).first.inner_text().split())


def assert_fits(page, widths=(360, 390)):
    """On a phone, nothing is cut off or must be scrolled sideways, and no word is split."""
    for width in widths:
        page.set_viewport_size({"width": width, "height": 800})
        faults = page.evaluate(CLIPPED) + page.evaluate(BROKEN_WORDS)
        assert not faults, (width, faults)
