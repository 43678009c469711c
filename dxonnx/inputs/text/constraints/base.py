"""What the constraints on text share: a few sites of the seed are each spelt another way."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from dxonnx.inputs.constraints.base import Change, Constraint
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.inputs.constraints.spec import Spec
from dxonnx.inputs.text.space import text_batch
from dxonnx.portable.arrays import Array

_MOST_EDITS = 100
_CONTEXT = 12  # characters at most, on either side of an edit that is not a word


@dataclass(frozen=True, order=True)
class Site:
    """A stretch of a seed, perhaps an empty one, with the spellings that may take its place."""

    start: int
    stop: int
    spellings: Callable[[], Sequence[str]] = field(compare=False)  # at least one; made on demand


Edits = Mapping[Site, str]


def edited(seed: str, edits: Edits) -> str:
    parts: list[str] = []
    done = 0
    for site in sorted(edits):
        parts += seed[done : site.start], edits[site]
        done = site.stop
    return "".join([*parts, seed[done:]])


class TextConstraint(Constraint):
    """Its point is the text itself. All but `max` of a seed's sites stay as they are, and so does
    everything between them."""

    default_edits: ClassVar[int]

    def __init__(self, spec: Spec, domain: Domain) -> None:
        super().__init__(spec, domain)
        self.limit = self.most = spec.whole("max", self.default_edits, most=_MOST_EDITS)

    @abstractmethod
    def sites(self, seed: str) -> list[Site]:
        """In order, and without overlaps."""

    def render(self, seeds: Array, points: Array) -> Array:
        return points

    def sample(self, seeds: Array, rng: np.random.Generator) -> Array:
        return text_batch(edited(s, random_edits(self.sites(s), self.most, rng)) for (s,) in seeds)

    def edits(self, seed: str, text: str) -> Edits | None:
        """The fewest edits that turn a seed into a text, or `None` if `max` of them cannot."""
        # By how much longer the text is so far, the fewest edits that match it so far.
        matches: dict[int, dict[Site, str]] = {0: {}}
        done = 0
        for site in self.sites(seed):
            gap, old = seed[done : site.start], seed[site.start : site.stop]
            following: dict[int, dict[Site, str]] = {}
            for shift, edits in matches.items():
                if not text.startswith(gap, done + shift):
                    continue
                for new in (old, *site.spellings()) if len(edits) < self.most else (old,):
                    if text.startswith(new, site.start + shift):
                        found = edits if new == old else edits | {site: new}
                        key = shift + len(new) - len(old)
                        following[key] = min(following.get(key, found), found, key=len)
            matches, done = following, site.stop
        return matches.get(len(text) - len(seed)) if text.endswith(seed[done:]) else None

    def _measure(
        self, seed: Array, candidate: Array, parameters: list[list[float]]
    ) -> Change | None:
        edits = self.edits(seed[0], candidate[0])
        if edits is None:
            return None
        described = (_described(seed[0], site, edits[site]) for site in sorted(edits))
        return Change(float(len(edits)), ", ".join(described))


def random_edits(sites: Sequence[Site], count: int, rng: np.random.Generator) -> Edits:
    edits = {}
    for at in rng.permutation(len(sites))[:count].tolist():
        spellings = sites[at].spellings()
        edits[sites[at]] = spellings[rng.integers(len(spellings))]
    return edits


def _described(seed: str, site: Site, new: str) -> str:
    """A space or a comma means little alone, so it comes with the words next to it."""
    old, before, after = seed[site.start : site.stop], "", ""
    if not any(map(str.isalpha, old)):
        before = seed[max(0, site.start - _CONTEXT) : site.start].rpartition(" ")[2]
        after = seed[site.stop : site.stop + _CONTEXT].partition(" ")[0]
    return f"{before + old + after!r} → {before + new + after!r}"
