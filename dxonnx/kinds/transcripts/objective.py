"""A margin loss that makes one recogniser write something else."""

import zlib

import numpy as np

from dxonnx.kinds.base.objective import Objective, Targets
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.transcript import WordErrors, words_of


class WeakestFrame(Objective[WordErrors]):
    """A goal is a checksum of the words on the seed."""

    differentiable = True
    shared_scale = False  # each model's logits have a scale of their own

    def targets(self, on_seeds: Answers) -> Targets:
        groups = tuple((model,) for model in range(len(on_seeds)))
        return Targets(groups, self._checksums(on_seeds)[:, None])

    def loss(self, goals: Array, answers: Answers) -> tuple[Array, Answers]:
        signs = np.where(self._checksums(answers[0]) == goals, 1, -1)
        gradient = np.zeros(answers.shape, answers.dtype)
        gradient["lead"][0] = signs
        return signs * answers["lead"][0], gradient

    def parts(self, participants: int) -> list[tuple[int, ...]]:
        return [(at,) for at in range(participants)]

    def aims(self, answers: Answers, on_seeds: Answers) -> Array:
        """The one aim is that each participant holds its words more firmly."""
        return self._checksums(answers).T[None]

    def margin(self, part: tuple[int, ...], aims: Array, answers: Answers) -> tuple[Array, Answers]:
        return self.loss(aims[:, part[0]], answers)

    def crossed(self, answers: Answers, on_seeds: Answers) -> Array:
        return self._checksums(answers[0]) != self._checksums(on_seeds[0])

    def _checksums(self, answers: Answers) -> Array:
        texts = (" ".join(words_of(text)) for text in self.oracle.predictions(answers).flat)
        return np.reshape([zlib.crc32(t.encode(errors="replace")) for t in texts], answers.shape)
