"""The order in which the edits of one text are tried. It asks for trials, and runs no model."""

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from dxonnx.inputs.text.constraints.base import Edits, Site, edited

_SITES = 24  # that take part; without weights, they are found by leaving stretches of the text out
_STRETCHES = 10  # per round of that; more tell the place more exactly, at a run of every model each
# The sites that are tried alone where there are weights, which rank the rest for free.
_HEAVIEST = 4
_CONTEXT = 8  # characters on either side of a site, since a tokenizer may join it to its neighbours
_FEWEST_TRIES = 16  # before the pace counts; fewer gives up seeds whose first sites were weak
# More of these search each round more widely, and leave tries for fewer rounds.
_PARTNERS = 4  # the sites that are tried next to the best edits, in each round
_RESPELLINGS = 3  # the other spellings that each of the best edits gets, in each round
_IDLE_ROUNDS = 3  # in a row with no new text to try, after which the spellings are used up


class Trial(NamedTuple):
    text: str
    is_allowed: bool = True  # by the constraint; any other text is run only to learn from it


class Outcome(NamedTuple):
    loss: float  # the oracle's margin, and negative where the models differ
    crossed: bool  # whether all the models left their answer on the seed together
    is_hit: bool


# It asks for several trials at a time, since one text's variants fill a batch well.
Steps = Generator[list[Trial], Sequence[Outcome], None]


class _Done(Exception):
    """The climb has what it wanted, or no try is left."""


class Climb:
    """Sites are ranked by the effect of their most disruptive spelling, which may be a hit
    itself. Then the best edits are combined, respelt and exchanged in turn."""

    def __init__(
        self,
        seed: str,
        sites: Sequence[Site],
        most: int,
        loss: float,
        tokenizers: Sequence[Callable[[str], list[int]]],
        rng: np.random.Generator,
    ) -> None:
        self.seed, self.sites, self._most, self._seed_loss = seed, list(sites), most, loss
        self._tokenizers, self._rng = tokenizers, rng
        self._known = {self._tokens(seed): Outcome(loss, False, False)}
        self._spellings: dict[Site, list[str]] = {}
        self.weights: Mapping[Site, float] | None = None  # of the sites, from a gradient

    def has_missed(self, text: str) -> bool:
        outcome = self._known.get(self._tokens(text))
        return outcome is not None and not outcome.is_hit

    def steps(
        self, tries: int, is_done: Callable[[int], bool], start: tuple[Edits, float] | None = None
    ) -> Steps:
        """Lower the loss until `is_done` says so of the count of tries, or the pace so far shows
        that `tries` will not bring a hit. `start` has some edits and their loss."""
        # Earlier steps' misses are not run again. Their hits are, so that the caller sees them.
        self._known = {tokens: each for tokens, each in self._known.items() if not each.is_hit}
        self._used: dict[Site, int] = {}  # how many of its spellings a site has had
        self._effect: dict[Site, float] = {}
        self._favourite: dict[Site, str] = {}
        self._best, self._best_loss = start or ({}, self._seed_loss)
        self._tried = 0
        self._tries, self._is_done, weights = tries, is_done, self.weights
        try:
            if weights is None:
                yield from self._narrow()
            yield from self._rank(weights)
            idle = 0
            while idle < _IDLE_ROUNDS:
                before = self._tried
                yield from self._extend()
                yield from self._respell()
                if not self._keeps_pace():
                    return
                yield from self._exchange()
                idle = idle + 1 if self._tried == before else 0
        except _Done:
            return

    def _keeps_pace(self) -> bool:
        effect = max([self._seed_loss - self._best_loss, *self._effect.values()])
        needed = self._seed_loss * self._tried / self._tries
        return effect >= needed or self._tried < _FEWEST_TRIES

    def spellings(self, site: Site) -> list[str]:
        """Those that some tokenizer can tell apart, with the ones first that keep the least of
        the word's tokens: "greatt" still starts with the token "great", and "graet" does not."""
        if site not in self._spellings:
            before = self.seed[max(0, site.start - _CONTEXT) : site.start]
            after = self.seed[site.stop : site.stop + _CONTEXT]
            old = self._tokens(before + self.seed[site.start : site.stop] + after)
            options = site.spellings()
            shuffled = [options[at] for at in self._rng.permutation(len(options)).tolist()]
            by_tokens = {self._tokens(before + new + after): new for new in shuffled}
            by_tokens.pop(old, None)
            order = sorted(by_tokens, key=lambda new: _shared(old, new))
            self._spellings[site] = [by_tokens[tokens] for tokens in order]
        return self._spellings[site]

    def _narrow(self) -> Steps:
        """The tries that this takes come on top of the others."""
        while len(self.sites) > _SITES:
            size = -(-len(self.sites) // _STRETCHES)
            stretches = [self.sites[at : at + size] for at in range(0, len(self.sites), size)]
            texts = [self.seed[: own[0].start] + self.seed[own[-1].stop :] for own in stretches]
            effects = np.full(len(texts), -math.inf)
            # What the models cut off anyway has no effect.
            if read := [at for at, t in enumerate(texts) if self._tokens(t) not in self._known]:
                outcomes = yield [Trial(texts[at], is_allowed=False) for at in read]
                effects[read] = list(map(self._effect_of, outcomes))
            ranked = np.argsort(-effects, kind="stable")
            kept = sorted(ranked[: max(2, _SITES // size)].tolist())
            self.sites = [site for at in kept for site in stretches[at]]

    def _rank(self, weights: Mapping[Site, float] | None) -> Steps:
        """With weights, only the heaviest sites are tried, and the others rank by their weights.
        Without, all are, and long words first, since those more often carry the sense."""
        for site, given in self._best.items():  # those that the climb started from
            self._effect[site], self._favourite[site], self._used[site] = 0, given, 0
        order = sorted(self.sites, key=lambda s: -weights[s] if weights else s.start - s.stop)
        fresh = ((site, new) for site in order if (new := self._fresh(site)) is not None)
        edits = list(islice(fresh, _SITES))
        for place, (site, new) in enumerate(edits):
            self._favourite[site], self._effect[site] = new, -1e-6 * place
        tried = len(edits) if weights is None else _HEAVIEST
        # The first goes alone, since it is often a hit.
        for start, stop in pairwise([0, 1, *range(_HEAVIEST, tried + _HEAVIEST, _HEAVIEST)]):
            some = edits[start:stop]
            outcomes = yield from self._try([dict([edit]) for edit in some])
            for (site, _), outcome in zip(some, outcomes, strict=True):
                self._effect[site] = self._effect_of(outcome)

    def _extend(self) -> Steps:
        while len(base := self._best) < self._most:
            partners = self._ranked(base)[:_PARTNERS]
            yield from self._try([{**base, site: self._favourite[site]} for site in partners])
            if self._best is base:
                return

    def _respell(self) -> Steps:
        for site in sorted(self._best, key=lambda site: -self._effect[site]):
            yield from self._try_fresh(self._best, [site] * _RESPELLINGS)

    def _exchange(self) -> Steps:
        """The weakest edit gives way to one at another site. Sites that have had many turns wait,
        since one slip tells only roughly what a word is worth."""
        ranked = self._ranked(self._best)
        places = {site: (at + 1) * self._used[site] for at, site in enumerate(ranked)}
        kept = sorted(self._best, key=lambda site: -self._effect[site])[: self._most - 1]
        base = {site: self._best[site] for site in kept}
        waiting = [site for site in ranked if self._used[site] < len(self.spellings(site))]
        yield from self._try_fresh(base, sorted(waiting, key=places.__getitem__)[:_PARTNERS])

    def _try_fresh(self, base: Edits, sites: Sequence[Site]) -> Steps:
        """Each site in turn gets a spelling that it has not had."""
        fresh = ((site, self._fresh(site)) for site in sites)
        yield from self._try([{**base, site: new} for site, new in fresh if new is not None])

    def _ranked(self, taken: Edits) -> list[Site]:
        return sorted(self._effect.keys() - taken.keys(), key=lambda s: (-self._effect[s], s))

    def _fresh(self, site: Site) -> str | None:
        used, spellings = self._used.get(site, 0), self.spellings(site)
        self._used[site] = used + 1
        return spellings[used] if used < len(spellings) else None

    def _try(
        self, choices: list[Edits]
    ) -> Generator[list[Trial], Sequence[Outcome], list[Outcome]]:
        """A text that every tokenizer reads like an earlier one is not run again."""
        texts = [edited(self.seed, edits) for edits in choices]
        keys = list(map(self._tokens, texts))
        unknown = {
            key: Trial(t) for key, t in zip(keys, texts, strict=True) if key not in self._known
        }
        if new := list(unknown)[: self._tries - self._tried]:
            self._known.update(zip(new, (yield [unknown[key] for key in new]), strict=True))
            self._tried += len(new)
            if self._tried >= self._tries or self._is_done(self._tried):
                raise _Done
        outcomes = [self._known[key] for key in keys]
        for edits, outcome in zip(choices, outcomes, strict=True):
            if outcome.loss < self._best_loss:
                self._best, self._best_loss = edits, outcome.loss
        return outcomes

    def _effect_of(self, outcome: Outcome) -> float:
        """An edit that takes all the models across at once has more effect than any that stops
        short, though it is no nearer to a split."""
        return self._seed_loss + (outcome.loss if outcome.crossed else -outcome.loss)

    def _tokens(self, text: str) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(ids(text)) for ids in self._tokenizers)


def _shared(old: Sequence[Sequence[int]], new: Sequence[Sequence[int]]) -> int:
    return sum(len(set(ours) & set(theirs)) for ours, theirs in zip(old, new, strict=True))
