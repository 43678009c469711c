"""Run a classifier on noisy copies of a seed, and certify the class that they vote for."""

from collections.abc import Callable

import numpy as np

from dxonnx.audit.certificates import radii
from dxonnx.audit.certificates.noise import check_takes_noise, with_gaussian, with_laplace
from dxonnx.core.errors import ModelError
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, is_broken
from dxonnx.store.certificates import Certificate, Certification, Vote

Noise = Callable[[Array, float, np.random.Generator], Array]
Bound = Callable[[float, float], float]  # from a share of the votes and the deviation

NO_CLASS = -1  # for NaN or infinity
_CHOOSING = 100  # copies that choose the class; a poor choice can only cause an abstention
_VALUES_AT_ONCE, _MOST_AT_ONCE = 2**19, 256  # of noisy copies, which then stay in the cache


class Voter:
    """Every copy has a call of the untouched model to itself. The bounds need independent votes,
    and no trial on some batches can show that a model never mixes the rows of one."""

    def __init__(self, ensemble: Ensemble, settings: Certification, random_seed: int) -> None:
        self._head, self._oracle = ensemble.heads[0], ensemble.oracle
        self._model, self._settings, self._random_seed = self._head.model, settings, random_seed
        self._at_once = int(np.clip(_VALUES_AT_ONCE // self._model.space.size, 1, _MOST_AT_ONCE))
        self._choosing = min(_CHOOSING, settings.samples)
        self.calls = 0
        check_takes_noise(self._model)
        if not self._head.is_repeatable:
            raise self._unsteady()

    @property
    def calls_per_seed(self) -> int:
        return 2 + (self._choosing + self._settings.samples) * (1 + self._settings.laplace)

    def classes(self, inputs: Array) -> Array:
        return self._classes_of(self._answers(inputs))

    def certify(self, index: int, seed: Array, tick: Callable[[], None]) -> Certificate:
        """The noise depends on `index` and the random seed alone. `tick` is called now and then."""
        before, laplace = self._answers(seed[None]), None
        rng = np.random.default_rng([self._random_seed, index])
        vote = self._vote(seed, with_gaussian, radii.tight_radius, rng, tick)
        if self._settings.laplace:
            laplace = self._vote(seed, with_laplace, radii.laplace_radius, rng, tick)
        if self._answers(seed[None]).tobytes() != before.tobytes():
            raise self._unsteady()
        clean, share = int(self._classes_of(before)[0]), self._share(vote.votes)
        return Certificate(
            **dict(vote),
            seed=index,
            pixeldp_radius=radii.pixeldp_radius(share, self._settings.sigma),
            clean_class=None if clean == NO_CLASS else clean,
            laplace=laplace,
        )

    def _vote(
        self,
        seed: Array,
        noise: Noise,
        bound: Bound,
        rng: np.random.Generator,
        tick: Callable[[], None],
    ) -> Vote:
        sigma, tallies = self._settings.sigma, np.zeros((2, self._head.decoder.width), int)
        for tally, count in zip(tallies, (self._choosing, self._settings.samples), strict=True):
            for start in range(0, count, self._at_once):
                copies = np.broadcast_to(seed, (min(self._at_once, count - start), *seed.shape))
                classes = self.classes(noise(copies, sigma, rng))
                if (classes == NO_CLASS).any():
                    return Vote(reason="the model gives NaN or infinity under the noise")
                tally += np.bincount(classes, minlength=len(tally))
                tick()
        chosen = int(tallies[0].argmax())
        votes = int(tallies[1, chosen])
        if (share := self._share(votes)) <= 0.5:
            return Vote(votes=votes, reason="no class has a sure majority")
        return Vote(chosen=chosen, radius=bound(share, sigma), votes=votes)

    def _share(self, votes: int) -> float:
        return radii.least_share(votes, self._settings.samples, self._settings.confidence)

    def _answers(self, inputs: Array) -> Answers:
        """Not by `Head.verdict`, which may remember an answer."""
        self.calls += len(inputs)
        return self._head.decode(self._model.run(inputs), inputs)

    def _classes_of(self, answers: Answers) -> Array:
        return np.where(is_broken(answers), NO_CLASS, self._oracle.predictions(answers))

    def _unsteady(self) -> ModelError:
        return ModelError(
            f"{self._model.file.path}: its output changes between identical calls, so its votes "
            "may depend on each other and nothing can be certified. Give a model without "
            "dropout, noise or a state of its own"
        )
