"""Findings by what they have in common. The page lists these groups, and filters by them."""

import heapq
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

Facet = Literal["cause", "search", "level", "survival", "dissenter", "pattern", "place"]


class Cause(NamedTuple):
    """All that the findings of one group share."""

    constraint: str
    head: str | None
    dissenter: int | None
    pattern: str
    columns: str


class Entry(NamedTuple):
    """What is kept of every finding. Entries sort the highest level first, then the smallest."""

    rank: tuple[int, float, int, str]
    number: int
    seed: int
    seed_name: str
    size: float
    groups: tuple[int, ...]  # their ids


@dataclass
class Group:
    id: int
    key: Hashable
    title: str
    example: Entry  # its best finding
    change: str  # that of the example
    count: int = 0
    confident: int = 0


class Groups:
    def __init__(self) -> None:
        self._facets: defaultdict[Facet, dict[Hashable, Group]] = defaultdict(dict)
        self._made = 0

    def join(
        self,
        entry: Entry,
        keys: list[tuple[Facet, Hashable, str]],
        change: str,
        *,
        is_confident: bool,
    ) -> Entry:
        """Counts a finding in each group, given by facet, key and title, and notes their ids."""
        joined = []
        for facet, key, title in keys:
            if key not in self._facets[facet]:
                self._facets[facet][key] = Group(self._made, key, title, entry, change)
                self._made += 1
            joined.append(self._facets[facet][key])
        entry = entry._replace(groups=tuple(group.id for group in joined))
        for group in joined:
            group.count += 1
            group.confident += is_confident
            if entry.rank <= group.example.rank:
                group.example, group.change = entry, change
        return entry

    def of(self, facet: Facet) -> list[Group]:
        return list(self._facets[facet].values())

    def largest(self, facet: Facet, most: int) -> list[Group]:
        return heapq.nsmallest(most, self.of(facet), lambda each: (-each.count, each.example.rank))
