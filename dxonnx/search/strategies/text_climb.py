"""The order in which the edits of one text are tried. It asks for trials, and runs no model."""

import math
from collections.abc import Callable, Generator, Mapping, Sequence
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
        self._used: dict[Site, int] = {}  # how many of its spellings a site has had
        self._effect: dict[Site, float] = {}
        self._favourite: dict[Site, str] = {}
        self._best: Edits = {}
        self._best_loss, self._tried, self._tries = loss, 0, 0

    def steps(
        self,
        tries: int,
        weights: Mapping[Site, float] | None,
        is_done: Callable[[int, Outcome], bool],
        start: Edits | None = None,
    ) -> Generator[Trial, Outcome, None]:
        """Lower the loss until `is_done` says so of the count of tries and the latest outcome, or
        the pace so far shows that `tries` will not bring a hit."""
        self._tries, self._is_done = tries, is_done
        try:
            if start:
                yield from self._try(start)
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

    def _narrow(self) -> Generator[Trial, Outcome, None]:
        """The tries that this takes come on top of the others."""
        while len(self.sites) > _SITES:
            size = -(-len(self.sites) // _STRETCHES)
            stretches = [self.sites[at : at + size] for at in range(0, len(self.sites), size)]
            effects = []
            for sites in stretches:
                text = self.seed[: sites[0].start] + self.seed[sites[-1].stop :]
                is_read = self._tokens(text) not in self._known  # and not cut off anyway
                outcome = (yield Trial(text, is_allowed=False)) if is_read else None
                effects.append(self._effect_of(outcome) if outcome else -math.inf)
            ranked = np.argsort(-np.array(effects), kind="stable")
            kept = sorted(ranked[: max(2, _SITES // size)].tolist())
            self.sites = [site for at in kept for site in stretches[at]]

    def _rank(self, weights: Mapping[Site, float] | None) -> Generator[Trial, Outcome, None]:
        """With weights, only the heaviest sites are tried, and the others rank by their weights.
        Without, all are, and long words first, since those more often carry the sense."""
        for site, given in self._best.items():  # those that the climb started from
            self._effect[site], self._favourite[site], self._used[site] = 0, given, 0
        order = sorted(self.sites, key=lambda s: -weights[s] if weights else s.start - s.stop)
        ranked = 0
        for site in order:
            if ranked < _SITES and (new := self._fresh(site)) is not None:
                self._favourite[site], self._effect[site] = new, -1e-6 * ranked
                if weights is None or ranked < _HEAVIEST:
                    self._effect[site] = self._effect_of((yield from self._try({site: new})))
                ranked += 1

    def _extend(self) -> Generator[Trial, Outcome, None]:
        while len(base := self._best) < self._most:
            for site in self._ranked(base)[:_PARTNERS]:
                yield from self._try({**base, site: self._favourite[site]})
            if self._best is base:
                return

    def _respell(self) -> Generator[Trial, Outcome, None]:
        for site in sorted(self._best, key=lambda site: -self._effect[site]):
            for _ in range(_RESPELLINGS):
                if (new := self._fresh(site)) is not None:
                    yield from self._try({**self._best, site: new})

    def _exchange(self) -> Generator[Trial, Outcome, None]:
        """The weakest edit gives way to one at another site. Sites that have had many turns wait,
        since one slip tells only roughly what a word is worth."""
        ranked = self._ranked(self._best)
        places = {site: (at + 1) * self._used[site] for at, site in enumerate(ranked)}
        kept = sorted(self._best, key=lambda site: -self._effect[site])[: self._most - 1]
        base = {site: self._best[site] for site in kept}
        waiting = [site for site in ranked if self._used[site] < len(self.spellings(site))]
        for site in sorted(waiting, key=places.__getitem__)[:_PARTNERS]:
            if (new := self._fresh(site)) is not None:
                yield from self._try({**base, site: new})

    def _ranked(self, taken: Edits) -> list[Site]:
        return sorted(self._effect.keys() - taken.keys(), key=lambda s: (-self._effect[s], s))

    def _fresh(self, site: Site) -> str | None:
        used, spellings = self._used.get(site, 0), self.spellings(site)
        self._used[site] = used + 1
        return spellings[used] if used < len(spellings) else None

    def _try(self, edits: Edits) -> Generator[Trial, Outcome, Outcome]:
        """A text that every tokenizer reads like an earlier one is not run again."""
        text = edited(self.seed, edits)
        if (tokens := self._tokens(text)) not in self._known:
            self._known[tokens] = outcome = yield Trial(text)
            self._tried += 1
            if self._tried >= self._tries or self._is_done(self._tried, outcome):
                raise _Done
        outcome = self._known[tokens]
        if outcome.loss < self._best_loss:
            self._best, self._best_loss = edits, outcome.loss
        return outcome

    def _effect_of(self, outcome: Outcome) -> float:
        """An edit that takes all the models across at once has more effect than any that stops
        short, though it is no nearer to a split."""
        return self._seed_loss + (outcome.loss if outcome.crossed else -outcome.loss)

    def _tokens(self, text: str) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(ids(text)) for ids in self._tokenizers)


def _shared(old: Sequence[Sequence[int]], new: Sequence[Sequence[int]]) -> int:
    return sum(len(set(ours) & set(theirs)) for ours, theirs in zip(old, new, strict=True))
