"""Rank preprocessing conventions: by the labels where there are any, else by agreement."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dxonnx.model import Head
from dxonnx.setup.candidates import Convention
from dxonnx.spaces import Space
from dxonnx.types import Array

Measure = Literal["accuracy", "agreement beyond chance", "agreement", "R²", "concordance"]
Likeness = Callable[[Array, Array], float]
Pick = tuple[int, list[float]]  # the chosen convention, and the score of each

_LOSS_SLACK = 1.05  # a plainer convention wins unless its log loss is worse by this factor
_WORKS = 0.5  # a lower score is no evidence for a convention
_ROUNDS = 4
# How alike two models' scores must be to take them for one network. Unrelated networks reach 0.9,
# and a badly quantised copy may not, so weights of the same sizes lower the bar.
_ALIKE, _ALIKE_IF_SAME_SIZES = 0.95, 0.5
_CLEAR = 3  # ties; a copy gets a convention of its own only if it gains this much


@dataclass(frozen=True)
class Trial:
    convention: Convention
    score: float  # in the ranking's measure; 1 is perfect
    predictions: Array  # on the first seeds of the batch: all of them, unless it fell far behind


@dataclass(frozen=True)
class Ranking:
    """One model's trials: the chosen one, then the others from best to worst."""

    trials: tuple[Trial, ...]
    measure: Measure
    tie: float  # scores closer than this tell nothing
    copies: tuple[int, ...] = ()  # the other models that seem to be the same network

    @property
    def chosen(self) -> Trial:
        return self.trials[0]


def sample_size(space: Space) -> int:
    """How many seeds to judge by. Large inputs mean slow models."""
    return min(max(2**23 // space.size, 32), 1000)


def predict(scores: Array) -> Array:
    """Each row's class, or -1 where the model gave NaN."""
    return np.where(np.isnan(scores[:, 0]), -1, scores.argmax(1))


def top_share(classes: Array) -> float:
    """The share of the commonest class."""
    return float(np.unique(classes, return_counts=True)[1].max() / len(classes))


def rank_conventions(
    models: Sequence[Head],
    conventions: Sequence[Sequence[Convention]],
    batch: Array,
    labels: Array | None,
    *,
    lowest_wins: bool = False,
    join_copies: bool = False,
) -> list[Ranking]:
    """Try each model's `conventions`, which come plainest first, on a batch in no special order.

    `labels` are classes with -1 for unknown, or values with NaN if the models are regressors.
    With `join_copies`, copies of one network share a convention unless one clearly needs another.
    """
    classifier = True
    if labels is not None:
        known = labels >= 0 if classifier else np.isfinite(labels)
        batch, labels = (batch[known], labels[known]) if known.sum() >= 2 else (batch, None)
    sign = -1 if lowest_wins else 1
    twins = [
        [each.applied_to(m) for each in row] for m, row in zip(models, conventions, strict=True)
    ]
    # Most conventions are plainly wrong, and a few seeds show it.
    few = min(max(len(batch) // 10, 16), len(batch))
    outputs = [[sign * twin.answers(batch[:few])["scores"] for twin in row] for row in twins]
    rough = _Judge(conventions, outputs, None if labels is None else labels[:few], classifier)
    margin = (0.05 if classifier else 0.3) + 1 / math.sqrt(few)
    kept = [
        [i for i, score in enumerate(scores) if score >= max(scores) - margin or i in (0, choice)]
        for scores, choice in zip(rough.scores, rough.choices, strict=True)
    ]
    fine = _Judge(
        [[row[i] for i in indices] for row, indices in zip(conventions, kept, strict=True)],
        [
            [
                np.concatenate([done[i], sign * row[i].answers(batch[few:])["scores"]])
                for i in indices
            ]
            for row, done, indices in zip(twins, outputs, kept, strict=True)
        ],
        labels,
        classifier,
    )
    groups = fine.copies([_weight_sizes(model) for model in models]) if join_copies else []
    for group in groups:
        fine.join(group)
    rankings = []
    for model, indices in enumerate(kept):
        finalists = fine.trials(model)
        chosen = finalists.pop(fine.choices[model])
        dropped = [trial for i, trial in enumerate(rough.trials(model)) if i not in indices]
        others = sorted(finalists + dropped, key=lambda trial: -trial.score)
        copies = tuple(m for group in groups if model in group for m in group if m != model)
        rankings.append(Ranking((chosen, *others), fine.measure, fine.tie, copies))
    return rankings


class _Judge:
    """Chooses one convention per model, given the outputs under each."""

    def __init__(
        self,
        conventions: Sequence[Sequence[Convention]],
        outputs: list[list[Array]],
        labels: Array | None,
        classifier: bool,
    ) -> None:
        self._conventions, self._outputs, self._classifier = conventions, outputs, classifier
        self._predictions = [[predict(o) if classifier else o for o in row] for row in outputs]
        least = (0.004 if labels is not None else 0.01) if classifier else 0.02
        self.tie = max(least, 1.5 / len(outputs[0][0]))
        self._labels = labels
        self.measure: Measure
        if labels is not None:
            self.measure = "accuracy" if classifier else "R²"
            self._likeness: Likeness = _agreement if classifier else _r_squared
            picks = [self._pick(model, [labels], self._likeness) for model in range(len(outputs))]
            self.choices = [choice for choice, _ in picks]
            self.scores = [scores for _, scores in picks]
            return
        self.measure = "agreement beyond chance" if classifier else "concordance"
        # Models that all collapse to one class agree perfectly, but no more than by chance.
        self._settle(_kappa if classifier else _concordance)
        if classifier and max(s[c] for s, c in zip(self.scores, self.choices, strict=True)) < 0.4:
            self._settle(_agreement)  # nothing varied agrees, so the seeds may be of one class
            self.measure = "agreement"

    def trials(self, model: int) -> list[Trial]:
        rows = self._conventions[model], self.scores[model], self._predictions[model]
        return [Trial(*trial) for trial in zip(*rows, strict=True)]

    def copies(self, weight_sizes: list[list[int]]) -> list[list[int]]:
        """Groups of models that give nearly the same scores under some convention."""
        groups = [[model] for model in range(len(self._outputs))]
        for first, second in itertools.combinations(range(len(groups)), 2):
            same_sizes = weight_sizes[first] and weight_sizes[first] == weight_sizes[second]
            if groups[first] is not groups[second] and any(
                _resemblance(self._outputs[first][a], self._outputs[second][b], self._classifier)
                > (_ALIKE_IF_SAME_SIZES if same_sizes else _ALIKE)
                for a, b in self._common(first, second)
            ):
                merged = sorted(groups[first] + groups[second])
                groups = [merged if at in merged else group for at, group in enumerate(groups)]
        return [group for at, group in enumerate(groups) if len(group) > 1 and group[0] == at]

    def join(self, group: list[int]) -> None:
        """Give the convention that suits them best to all who do not clearly lose by it."""
        own = [self._conventions[model][self.choices[model]] for model in group]
        if all(each == own[0] for each in own):
            return
        options = []
        for convention in self._conventions[group[0]] + own:
            choices, takers = list(self.choices), 0
            for model in group:
                if convention in self._conventions[model]:
                    at = self._conventions[model].index(convention)
                    fair = self._fair(model, self.scores[model])
                    if fair[at] >= fair[self.choices[model]] - _CLEAR * self.tie:
                        choices[model], takers = at, takers + 1
            options.append((takers, choices))
        most = max(takers for takers, _ in options)
        if most < 2:
            return
        plans = [choices for takers, choices in options if takers == most]
        merits = [
            np.mean([self._fair(m, self._rescored(m, plan))[plan[m]] for m in group])
            for plan in plans
        ]
        plans = [p for p, m in zip(plans, merits, strict=True) if m >= max(merits) - self.tie]
        # Among copies alone, the lowest loss only shows which convention makes them surest.
        if self._classifier and (self._labels is not None or len(group) < len(self.choices)):
            losses = [
                np.mean(
                    [_log_loss(self._outputs[m][plan[m]], self._truths(m, plan)) for m in group]
                )
                for plan in plans
            ]
            limit = min(losses) * _LOSS_SLACK + 0.001
            plans = [plan for plan, loss in zip(plans, losses, strict=True) if loss <= limit]
        self.choices = plans[0]
        self.scores = [self._rescored(model, self.choices) for model in range(len(self.choices))]

    def _common(self, one: int, other: int) -> list[tuple[int, int]]:
        first, second = self._conventions[one], self._conventions[other]
        return [(at, second.index(each)) for at, each in enumerate(first) if each in second]

    def _truths(self, model: int, choices: list[int]) -> list[Array]:
        if self._labels is not None:
            return [self._labels]
        return [self._predictions[m][at] for m, at in enumerate(choices) if m != model]

    def _rescored(self, model: int, choices: list[int]) -> list[float]:
        return self._pick(model, self._truths(model, choices), self._likeness)[1]

    def _settle(self, likeness: Likeness) -> None:
        """Start from the overall vote, unless starting from the plainest ends clearly better."""
        self._likeness = likeness
        models, vote = range(len(self._outputs)), self._vote()
        voted = self._converge([self._pick(model, [vote], likeness) for model in models], likeness)
        plain = self._converge([(0, [])] * len(models), likeness) if len(models) > 1 else voted

        def merit(picks: list[Pick]) -> float:
            return float(np.mean([self._fair(m, s)[choice] for m, (choice, s) in enumerate(picks)]))

        picks = plain if merit(plain) > merit(voted) + self.tie else voted
        self.choices = [choice for choice, _ in picks]
        self.scores = [scores for _, scores in picks]

    def _converge(self, picks: list[Pick], likeness: Likeness) -> list[Pick]:
        """Let each model in turn move towards the others."""
        models = range(len(picks))
        for _ in range(_ROUNDS if len(models) > 1 else 0):
            before = [choice for choice, _ in picks]
            for model in models:
                others = [self._predictions[m][picks[m][0]] for m in models if m != model]
                picks[model] = self._pick(model, others, likeness)
            if before == [choice for choice, _ in picks]:
                break
        return picks

    def _fair(self, model: int, scores: list[float]) -> list[float]:
        """What is fitted to the seeds can win by luck, so it has to win clearly."""
        handicap = self.tie * (1 if self.measure in ("accuracy", "R²") else 5)
        return [
            score - (handicap if score >= _WORKS else 1) * convention.fitted
            for score, convention in zip(scores, self._conventions[model], strict=True)
        ]

    def _vote(self) -> Array:
        """Right answers coincide across models and conventions, and wrong ones scatter."""
        everything = np.stack([each for row in self._predictions for each in row])
        if not self._classifier:
            return np.median(np.nan_to_num(everything), axis=0)
        votes = np.zeros((everything.shape[1], self._outputs[0][0].shape[1]))
        for classes in everything:
            votes[np.arange(len(classes)), classes] += (classes >= 0) * (1.01 - top_share(classes))
        return votes.argmax(1)

    def _pick(self, model: int, truths: list[Array], likeness: Likeness) -> Pick:
        scores = [
            float(np.mean([likeness(predictions, truth) for truth in truths]))
            for predictions in self._predictions[model]
        ]
        fair = self._fair(model, scores)
        tied = [index for index, score in enumerate(fair) if score >= max(fair) - self.tie]
        if self._classifier and len(tied) > 1:
            # A wrong scale often keeps the classes, but leaves the model too sure or too unsure.
            losses = [_log_loss(self._outputs[model][index], truths) for index in tied]
            limit = min(losses) * _LOSS_SLACK + 0.001
            tied = [index for index, loss in zip(tied, losses, strict=True) if loss <= limit]
        return tied[0], scores


def _weight_sizes(model: Head) -> list[int]:
    """The sizes of the largest kernels and matrices, which quantising or converting keeps."""
    graph = model.model.file.proto().graph
    constants = [a.t for node in graph.node if node.op_type == "Constant" for a in node.attribute]
    shapes = [tensor.dims for tensor in (*graph.initializer, *constants)]
    return sorted(math.prod(dims) for dims in shapes if sum(n > 1 for n in dims) > 1)[-8:]


def _resemblance(first: Array, second: Array, classifier: bool) -> float:
    """Good models agree on the winning class, but only copies on how far behind the others are."""
    if first.shape != second.shape:
        return 0.0
    first, second = np.nan_to_num(first), np.nan_to_num(second)
    if not classifier:
        return 1 - 10 * (1 - _concordance(first, second))  # good regressors are close too
    winners = first.argmax(1, keepdims=True)
    losers = np.arange(first.shape[1]) != winners
    gaps = [(s - np.take_along_axis(s, winners, 1))[losers][:, None] for s in (first, second)]
    # Probabilities in 8 bits cannot show a gap of more than about 5.
    return max(_concordance(*(each.clip(-most, most) for each in gaps)) for most in (5, 1e6))


def _agreement(classes: Array, truth: Array) -> float:
    return float(np.mean((classes == truth) & (classes >= 0)))


def _kappa(classes: Array, truth: Array) -> float:
    length = max(classes.max(), truth.max()) + 2
    first, second = (np.bincount(each + 1, minlength=length)[1:] for each in (classes, truth))
    chance = float(first @ second) / len(truth) ** 2
    return (_agreement(classes, truth) - chance) / (1 - chance) if chance < 1 else 0.0


def _log_loss(scores: Array, truths: list[Array]) -> float:
    scores = np.nan_to_num(scores)
    log_p = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    return float(-np.mean([log_p[np.arange(len(truth)), truth] for truth in truths]))


def _r_squared(values: Array, truth: Array) -> float:
    error = np.mean((values[:, 0] - truth) ** 2)
    return float(np.nan_to_num(1 - error / max(truth.var(), 1e-30), nan=-1e30))


def _concordance(values: Array, truth: Array) -> float:
    """Lin's coefficient: 1 for equal values, 0 if either side is constant."""
    gap = values.mean(0) - truth.mean(0)
    covariance = ((values - values.mean(0)) * (truth - truth.mean(0))).mean(0).sum()
    spread = (values.var(0) + truth.var(0) + gap**2).sum()
    return float(np.nan_to_num(2 * covariance / max(spread, 1e-30), nan=-1))
