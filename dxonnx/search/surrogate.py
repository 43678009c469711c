"""For large, near-identical models: the cheapest stands in for the rest, except near its boundary.

A model and its copy can disagree only where both are about to change their answer. Elsewhere the
copy's answer is forecast, as the surrogate's plus the gap last seen on that seed. A forecast is
never a hit, so a wrong one can cost a finding but cannot make one.
"""

from typing import Any

import numpy as np

from dxonnx.backends.base import CPU
from dxonnx.kinds.base.objective import Objective, Targets
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, is_broken, roles
from dxonnx.search.evaluator import Evaluator

# How far two models' answers on the seeds may lie apart, as a share of their spread. A float16 copy
# is at about 0.001, an int8 copy at 0.1, and another network for the same classes above 0.4.
_ALIKE, _ALMOST_EQUAL = 0.25, 0.02
# In margins. A float16 copy's boundary is about 5 from the original's, and an int8 copy's over 100.
_CLOSE_BOUNDARIES = 20
# All models run where a forecast is within this many of its usual errors of a boundary. More
# misses fewer hits, and saves less time. The short reach is for where any other try is as good.
FAR_REACH, SHORT_REACH = 1.2, 0.3
BY_THE_BOUNDARY = 25  # in margins; so near it, the gap is about what it is on the boundary itself
# In margins. While the surrogate's answer stays this close to where the gap was seen, the gap
# holds, and the other models run only to confirm a hit that is forecast.
_SAME_GAP = 100
_LIKELY_HIT = 0.8  # of the margin; a forecast just short of it may be a hit all the same
_PRIOR_CHECKS = 4  # that the gaps on the seeds count as, so that one lucky forecast is not trusted
_SPOT_CHECK = 20  # every so many forecasts of a seed, all models run wherever the surrogate is
# On a CPU, onnxruntime runs int8 in a third of the time of float32, and float16 no faster than it.
_CHEAPEST_FIRST = ("quantised", "float32", "float16", "bfloat16")
# In torch it is the rounding that costs, and the weights of float16 have been widened.
_CHEAPEST_GRADIENT_FIRST = ("float32", "float16", "bfloat16", "quantised")


class Surrogate:
    """Arrays are per seed."""

    def __init__(
        self,
        evaluator: Evaluator,
        ensemble: Ensemble,
        objective: Objective[Any],
        on_seeds: Answers,
    ) -> None:
        self._evaluator, self._heads, self._oracle = evaluator, ensemble.heads, ensemble.oracle
        self._objective, self._goals = objective, objective.targets(on_seeds).goals[0, 0]
        self._margin, self._almost_equal = ensemble.min_margin, _are_within(on_seeds, _ALMOST_EQUAL)
        self.model = _ranked(ensemble, _CHEAPEST_FIRST)[0]
        self.guides = _ranked(ensemble, _CHEAPEST_GRADIENT_FIRST)  # the models, best first
        self._last = on_seeds.copy()  # the latest answers for which all models ran
        self._skipped = np.zeros(on_seeds.shape[1], int)
        # Until some forecasts have been checked, the gaps on the seeds stand for their errors.
        gaps = np.ptp(self._losses(np.arange(on_seeds.shape[1]), on_seeds), axis=0)
        self._squares, self._checks = _PRIOR_CHECKS * float(np.mean(gaps**2)), _PRIOR_CHECKS

    @property
    def error(self) -> float:
        """The root mean square by which forecasts have missed a distance to the boundary."""
        return float((self._squares / self._checks) ** 0.5)

    @property
    def gap(self) -> float:
        """About how far apart the models' boundaries lie. Between them, they disagree."""
        gaps = np.ptp(self._losses(np.arange(len(self._skipped)), self._last), axis=0)
        return max(float(np.mean(gaps)), self.error)

    @property
    def has_close_boundaries(self) -> bool:
        return self._almost_equal and self.gap < _CLOSE_BOUNDARIES * self._margin

    def answers(self, rows: Array, inputs: Array, expected: Answers, reach: float) -> Answers:
        """Those of all models: forecast where they surely agree, and otherwise run."""
        surrogate = self._heads[self.model]
        (own,) = self._evaluator.answers([surrogate], inputs, expected)
        answers, moved = self._last[:, rows], np.zeros(len(rows))
        for role in roles(answers):
            change = own[role] - answers[role][self.model]
            answers[role] += change
            moved = np.maximum(moved, np.abs(change).reshape(len(rows), -1).max(axis=1))
        answers[self.model] = own
        others = [at for at in range(len(answers)) if at != self.model]
        margins = self._margins(answers[others], expected)
        np.add.at(self._skipped, rows, 1)
        judgement = self._oracle.judge(answers, expected)
        far = margins.min(axis=0) > reach * self.error + BY_THE_BOUNDARY * self._margin
        near = np.where(
            (moved < _SAME_GAP * self._margin) & self._almost_equal,
            judgement.clears(_LIKELY_HIT * self._margin),
            judgement.differ | ~far,
        )
        near |= self._skipped[rows] >= _SPOT_CHECK
        if near.any():
            forecast, heads = answers[:, near], [self._heads[at] for at in others]
            answers[np.ix_(np.array(others), near)] = self._evaluator.answers(
                heads, inputs[near], expected[:, near]
            )
            self._learn(rows[near], forecast, answers[:, near])
        return answers

    def magnified_gradients(self, goals: Array, inputs: Array) -> Array | None:
        """Per model, a rough gradient of its loss, with its difference to the first guide made
        large. `None` unless the others are all that guide with its weights rounded."""
        if not self._almost_equal:
            return None
        guide = self._heads[self.guides[0]]
        views = [head if head is guide else guide.magnifying(head) for head in self._heads]
        if None in views:
            return None

        def loss_of(part: slice, answers: Answers) -> tuple[Array, Answers]:
            return self._objective.loss(goals[part], answers)

        return np.stack(
            [
                self._evaluator.gradient([view], inputs, None, loss_of, [None], rough=True)[1]
                for view in filter(None, views)
            ]
        )

    def _learn(self, rows: Array, forecast: Answers, answers: Answers) -> None:
        self._skipped[rows] = 0
        sound = ~is_broken(answers).any(axis=0)
        errors = np.abs(self._losses(rows, answers) - self._losses(rows, forecast)).max(axis=0)
        self._squares += float(np.sum(errors[sound] ** 2))
        self._checks += int(sound.sum())
        self._last[:, rows[sound]] = answers[:, sound]

    def _losses(self, rows: Array, answers: Answers) -> Array:
        """Per model and input, the distance to the seed's boundary: negative beyond it."""
        goals = self._goals[rows]
        return np.stack([self._objective.loss(goals, own[None])[0] for own in answers])

    def _margins(self, answers: Answers, expected: Answers) -> Array:
        """Per model and input, how far its answer is from changing."""
        like = expected[[0, 0]]
        return np.stack(
            [self._oracle.judge(answers[[at, at]], like).margin for at in range(len(answers))]
        )


def suits_a_surrogate(ensemble: Ensemble, targets: Targets, on_seeds: Answers) -> bool:
    return (
        len(ensemble.heads) > 1
        and targets.are_single
        and any(model.network.is_large for model in ensemble.models)
        and all(model.provider == CPU for model in ensemble.models)
        and _are_within(on_seeds, _ALIKE)
    )


def _are_within(answers: Answers, share: float) -> bool:
    """Whether the models' answers lie no further apart than this share of their spread."""
    for role in roles(answers):
        rows = answers[role].reshape(*answers.shape, -1).astype(np.float64)
        with np.errstate(invalid="ignore"):
            rows = rows - rows.mean(axis=2, keepdims=True)
            if not np.linalg.norm(rows[1:] - rows[0]) < share * np.linalg.norm(rows[0]):
                return False
    return True


def _ranked(ensemble: Ensemble, precisions: tuple[str, ...]) -> list[int]:
    networks = [model.network for model in ensemble.models]
    return sorted(range(len(networks)), key=lambda at: precisions.index(networks[at].precision))
