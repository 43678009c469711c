"""Choose one convention per model, given its answers under each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from dxonnx.inputs.base.setup import Convention
from dxonnx.kinds.base.setup import WORKS, AnswerSetup
from dxonnx.portable.arrays import Answers, Array

T = TypeVar("T")
Pick = tuple[int, list[float]]  # the chosen convention, and the score of each

_LOSS_SLACK = 1.05  # a plainer convention wins unless its loss is worse by this factor
_SOME_AGREEMENT = 0.4  # if no model reaches it, the next measure is tried
_ROUNDS = 4


@dataclass(frozen=True)
class Trial:
    convention: Convention
    score: float  # in the ranking's measure; 1 is perfect
    predictions: Array  # on the first seeds of the batch: all of them, unless it fell far behind


class Selection:
    """Picks the conventions that best match the labels, or else on which the models agree most.

    Agreement is raised by coordinate ascent, one model at a time. The lists have an entry per
    model, and those within them one per convention.
    """

    def __init__(
        self,
        setup: AnswerSetup[Any],
        conventions: Sequence[Sequence[Convention]],
        answers: list[list[Answers]],
        labels: Array | None,
    ) -> None:
        self.setup, self.conventions = setup, conventions
        self.answers, self.labels = answers, labels
        self._predictions = [[setup.predictions(each) for each in row] for row in answers]
        self._models = range(len(answers))
        for measure in setup.by_agreement() if labels is None else [setup.by_labels()]:
            self.measure, self.tie = measure, max(measure.tie, 1.5 / len(answers[0][0]))
            picks = self._settle() if labels is None else self._all_against(labels)
            if max(scores[choice] for choice, scores in picks) >= _SOME_AGREEMENT:
                break
        self.choices = [choice for choice, _ in picks]
        self.scores = [scores for _, scores in picks]

    def trials(self, model: int) -> list[Trial]:
        rows = self.conventions[model], self.scores[model], self._predictions[model]
        return [Trial(*trial) for trial in zip(*rows, strict=True)]

    def impose(self, choices: list[int]) -> None:
        self.choices, self.scores = choices, [self.rescored(m, choices) for m in self._models]

    def truths(self, model: int, choices: Sequence[int]) -> list[Array]:
        """What a model is scored against, if the models take these conventions."""
        if self.labels is not None:
            return [self.labels]
        return [self._predictions[m][at] for m, at in enumerate(choices) if m != model]

    def rescored(self, model: int, choices: Sequence[int]) -> list[float]:
        return self._scores(model, self.truths(model, choices))

    def fair(self, model: int, scores: list[float]) -> list[float]:
        """The scores, less a handicap for conventions that were fitted to the seeds.

        Those can win by luck, so they have to win clearly.
        """
        handicap = self.tie * (1 if self.measure.labelled else 5)
        return [
            score - (handicap if score >= WORKS else 1) * convention.fitted
            for score, convention in zip(scores, self.conventions[model], strict=True)
        ]

    def _settle(self) -> list[Pick]:
        """Start from the consensus, unless starting from the plainest ends clearly better."""
        everything = [each for row in self._predictions for each in row]
        voted = self._all_against(self.setup.consensus(everything))
        if len(self._models) == 1:
            return voted
        voted, plain = self._converge(voted), self._converge([(0, [])] * len(self._models))

        def merit(picks: list[Pick]) -> float:
            return float(np.mean([self.fair(m, s)[choice] for m, (choice, s) in enumerate(picks)]))

        return plain if merit(plain) > merit(voted) + self.tie else voted

    def _converge(self, picks: list[Pick]) -> list[Pick]:
        """Let each model in turn move towards the others."""
        for _ in range(_ROUNDS):
            before = [choice for choice, _ in picks]
            for model in self._models:
                picks[model] = self._pick(model, self.truths(model, [at for at, _ in picks]))
            if before == [choice for choice, _ in picks]:
                break
        return picks

    def _all_against(self, truth: Array) -> list[Pick]:
        return [self._pick(model, [truth]) for model in self._models]

    def _scores(self, model: int, truths: list[Array]) -> list[float]:
        return [
            float(np.mean([self.measure.score(predictions, truth) for truth in truths]))
            for predictions in self._predictions[model]
        ]

    def _pick(self, model: int, truths: list[Array]) -> Pick:
        scores = self._scores(model, truths)
        fair = self.fair(model, scores)
        tied = [at for at, score in enumerate(fair) if score >= max(fair) - self.tie]
        losses = [self.setup.loss(self.answers[model][at], truths) for at in tied]
        return first_with_low_loss(tied, losses), scores


def first_with_low_loss(options: Sequence[T], losses: Sequence[float]) -> T:
    """The plainest option whose loss is nearly the lowest."""
    limit = min(losses) * _LOSS_SLACK + 0.001
    return next(option for option, loss in zip(options, losses, strict=True) if not loss > limit)
