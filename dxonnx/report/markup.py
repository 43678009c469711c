"""Finishing touches to the sections' own markup, which every template would otherwise repeat."""

import re

from markupsafe import Markup, escape

from dxonnx.core.words import plain

_TABLE = re.compile(r'(<table class="(?:figures|list|matrix)\b.*?</thead>)(.*?</table>)', re.DOTALL)
_HEADING = re.compile(r"<(t[hd])(?: [^>]*)?>(.*?)</\1>", re.DOTALL)
_CELL = re.compile(r"<(tr|th|td)(?=[ >])")
_SECTION = re.compile(r'<section id="[\w-]+"')
_JOINT = re.compile(r"(?<=[_/,:=])(?=[^\W_])")
_LABEL = 40  # characters of a heading that are repeated above each cell


def finished(html: str) -> Markup:
    """Sections take the focus from a link. Cells name their column, which a phone shows in place
    of the table's head. Other people's text is escaped by now, so no pattern can match in it."""
    return Markup(_TABLE.sub(_labelled, _SECTION.sub(r'\g<0> tabindex="-1"', html)))


def _labelled(table: re.Match[str]) -> str:
    head, body = table.groups()
    labels = [plain(Markup(each).striptags(), _LABEL) for _, each in _HEADING.findall(head)]
    left: list[str] = []

    def tag(found: re.Match[str]) -> str:
        if found[1] == "tr":
            left[:] = labels
        elif left and (label := left.pop(0)):
            return f'{found[0]} data-label="{escape(label)}"'
        return found[0]

    return head + _CELL.sub(tag, body)


def breakable(text: str) -> Markup:
    """A narrow page breaks a long name at its joints, and not within a word."""
    return Markup("<wbr>").join(_JOINT.split(plain(text)))
