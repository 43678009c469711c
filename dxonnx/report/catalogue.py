"""Every finding's card, packed for the page's script, with an index to filter them by.

One template makes all the cards, so the script builds no markup from anyone's text. The cards are
compressed in small batches, and the browser unpacks only those that it is about to show.
"""

import base64
import gzip
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from dxonnx.core.records.findings import Finding
from dxonnx.core.words import plain
from dxonnx.report.gallery import EXAMPLES, Card, CardMaker, in_order
from dxonnx.report.groups import Facet, Group
from dxonnx.report.tally import Tally
from dxonnx.store.reader import RunFolder

_BATCH = 100
_CHOICES = 200  # in one filter
_FILTERS: tuple[Facet, ...] = (
    "search", "level", "survival", "dissenter", "pattern", "place", "cause",
)  # fmt: skip

# Pictures are embedded until one of these runs out. Later cards show the run folder's own files.
_PICTURED_CARDS = 240
_PICTURED_VALUES = 20_000_000  # in the inputs, which are slow to decode
_PICTURED_CHARACTERS = 6_000_000  # of those cards, before they are compressed

Render = Callable[[Card, bool], str]  # takes a card, and whether to keep its pictures small


@dataclass(frozen=True)
class Catalogue:
    examples: dict[int, str]  # the cards that stand in the page itself, by number
    filters: dict[Facet, list[Group]]
    data: dict[str, Any]  # for the script


def catalogue(folder: RunFolder, tally: Tally, render: Render) -> Catalogue:
    order, maker = in_order(tally), CardMaker(folder, tally)
    affordable = min(_PICTURED_CARDS, _PICTURED_VALUES // max(folder.space.size, 1))
    first = [entry.number for entry in order[: max(affordable, EXAMPLES)]]
    pictured = _with_pictures(folder, first, maker, render)
    examples = {number: pictured[number] for number in first[:EXAMPLES]}

    def later() -> Iterator[str]:
        for number, finding in enumerate(islice(folder.records(Finding), len(order)), 1):
            if number in pictured:
                yield "" if number in examples else pictured[number]
            else:
                yield render(maker.card(number, finding, pictures=False), True)

    filters = {facet: tally.groups.largest(facet, _CHOICES) for facet in _FILTERS}
    offered = {group.id for groups in filters.values() for group in groups}
    index = [
        [each.number, each.seed, plain(each.seed_name), [*offered.intersection(each.groups)]]
        for each in order
    ]
    data = {"index": index, "batch": _BATCH, "cards": _packed(later())}
    return Catalogue(examples, filters, data)


def _with_pictures(
    folder: RunFolder, numbers: list[int], maker: CardMaker, render: Render
) -> dict[int, str]:
    wanted = set(numbers)
    findings = islice(enumerate(folder.records(Finding), 1), max(numbers, default=0))
    found = {number: finding for number, finding in findings if number in wanted}
    cards: dict[int, str] = {}
    room = _PICTURED_CHARACTERS
    for number in numbers:
        is_later = len(cards) >= EXAMPLES
        cards[number] = render(maker.card(number, found[number], pictures=True), is_later)
        room -= len(cards[number]) * is_later
        if room < 0:
            break
    return cards


def _packed(cards: Iterable[str]) -> list[str]:
    waiting, packed = iter(cards), []
    while batch := list(islice(waiting, _BATCH)):
        content = gzip.compress(json.dumps(batch).encode(), compresslevel=6, mtime=0)
        packed.append(base64.b64encode(content).decode())
    return packed
