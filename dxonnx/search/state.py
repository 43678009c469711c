"""The state of one search: a batch of seeds under one constraint."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from dxonnx.core.config import SearchConfig
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.kinds.registry import objective_for
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, is_broken
from dxonnx.search.evaluator import Evaluator, Loss
from dxonnx.search.guide import CoverageGuide, NeuronTerm
from dxonnx.search.leading import leading_gradient
from dxonnx.search.surrogate import Surrogate, suits_a_surrogate

# Batched answers differ from those at batch size 1 by rounding, so a hit needs some margin to
# spare. More of it means fewer hits that fail confirmation, but larger findings.
SPARE_MARGIN = 1.02

C = TypeVar("C", bound=Constraint, covariant=True)


def raise_best(held: Array, rows: Array, margins: Array) -> Array:
    """Raise what is `held` for each row to its largest margin. Returns the places of those."""
    better = np.flatnonzero(margins > held[rows])
    order = better[np.argsort(-margins[better], kind="stable")]
    best = order[np.unique(rows[order], return_index=True)[1]]
    held[rows[best]] = margins[best]
    return best


class SearchState(Generic[C]):
    """Strategies read the seeds by row, and report the points that they reach through `judge`.

    A *hit* is a point on which the batched models disagree. It is not yet a finding. A *group* is
    given by its position in `targets.groups`.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        ensemble: Ensemble,
        constraint: C,
        settings: SearchConfig,
        guide: CoverageGuide,
        seeds: Array,
        on_seeds: Answers,
        rng: np.random.Generator,
    ) -> None:
        self.evaluator = evaluator
        self.ensemble = ensemble
        self.oracle = ensemble.oracle
        self.objective = objective_for(ensemble.oracle)
        self.margin = ensemble.min_margin * SPARE_MARGIN
        self.constraint = constraint
        self.settings = settings
        self.guide = guide
        self.seeds = seeds.astype(constraint.space.real)
        self.on_seeds = on_seeds
        self.rng = rng
        self.target_model = ensemble.position(settings.target_model)  # if the user named one
        self.targets = self.objective.targets(on_seeds)
        self.is_large = any(model.network.is_large for model in ensemble.models)
        self.follows_leaders = self.is_large and self.objective.has_leaders
        self.surrogate: Surrogate | None = None
        if suits_a_surrogate(ensemble, self.targets, on_seeds):
            self.surrogate = Surrogate(evaluator, ensemble, self.objective, on_seeds)
        self.hit = np.zeros(len(seeds), bool)
        self.points = constraint.start(self.seeds)  # per seed, the latest hit
        self.strongest = self.points.copy()  # per seed, the hit with the largest margin
        self._strongest_margin = np.full(len(seeds), -np.inf)
        self.aimed_at = np.zeros(len(seeds), int)  # per seed, the group that was aimed at for it
        self.shrunk = np.zeros(len(seeds), bool)  # whether its hit was made small while searching
        self.widest = -np.inf  # the largest margin so far, which is negative if all have agreed
        self.gap = np.zeros(len(seeds))  # per seed, the widest `Objective.gap` of large models
        self.learnt: dict[int, Any] = {}  # per row, what shrinking and amplifying go on from
        self._nonfinite: dict[int, Array | None] = {}  # per row, the first such input until taken

    @property
    def groups(self) -> list[int]:
        """The groups that may be aimed at."""
        models = range(len(self.ensemble.heads))
        allowed = set(models if self.target_model is None else [self.target_model])
        return [at for at, members in enumerate(self.targets.groups) if allowed & set(members)]

    @property
    def differentiable_groups(self) -> list[int]:
        return [group for group in self.groups if self.has_gradient(self.targets.groups[group])]

    @property
    def has_close_boundaries(self) -> bool:
        """Whether large models are so alike that the hard part is to get between them."""
        return self.surrogate is not None and self.surrogate.has_close_boundaries

    def has_gradient(self, members: Sequence[int]) -> bool:
        participants = self.ensemble.participants
        return self.objective.differentiable and any(participants[at].gradient for at in members)

    def budget(self, usual: float) -> int:
        """A count of tries, scaled by the effort."""
        return max(1, round(usual * self.settings.effort))

    def without_hit(self) -> Array:
        return np.flatnonzero(~self.hit)

    def judge(
        self, rows: Array, points: Array, reach: float | None = None
    ) -> tuple[Answers, Array]:
        """Run all models on some points, and keep the hits: where a row has several, the first.

        Returns the answers, and which of the points are hits. A `reach` lets a surrogate forecast
        the answers on points that lie further from any boundary than so many of its usual errors.
        """
        return self.judge_with_margins(rows, points, reach)[:2]

    def judge_with_margins(
        self, rows: Array, points: Array, reach: float | None
    ) -> tuple[Answers, Array, Array]:
        """As `judge`, and how far each point is from the boundary of a disagreement."""
        inputs = self.constraint.render(self.seeds[rows], points)
        expected = self._expected(rows, points)
        if reach is not None and self.surrogate:
            answers = self.surrogate.answers(rows, inputs, expected, reach)
        else:
            answers = self.evaluator.answers(self.ensemble.participants, inputs, expected)
        for at in np.flatnonzero(is_broken(answers).any(axis=0)):
            self._nonfinite.setdefault(int(rows[at]), inputs[at].copy())
        judgement = self.oracle.judge(answers, expected)
        hits, self.widest = judgement.clears(self.margin), max(self.widest, judgement.widest)
        if self.is_large:
            np.fmax.at(self.gap, rows, self.objective.gap(answers, judgement.signed))
        hit_rows, first = np.unique(rows[hits], return_index=True)
        self.hit[hit_rows] = True
        self.points[hit_rows] = points[np.flatnonzero(hits)[first]]
        best = raise_best(self._strongest_margin, rows, np.where(hits, judgement.margin, -np.inf))
        self.strongest[rows[best]] = points[best]
        return answers, hits, judgement.margin

    def take_nonfinite(self) -> list[tuple[int, Array]]:
        """New inputs on which a model returned NaN or infinity: one per row, ever."""
        taken = [(row, value) for row, value in self._nonfinite.items() if value is not None]
        self._nonfinite = dict.fromkeys(self._nonfinite)
        return taken

    def crossed(self, rows: Array, answers: Answers) -> Array:
        return self.objective.crossed(answers, self.on_seeds[:, rows])

    def loss(self, members: Sequence[int], goals: Array, answers: Answers) -> Array:
        """A group's loss, from the answers of all participants."""
        return self.objective.loss(goals, answers[list(members)])[0]

    def own_losses(self, goals: Array, answers: Answers) -> Array:
        """Per participant and input, its loss as a group of one."""
        return np.stack([self.loss([at], goals, answers) for at in range(len(answers))])

    def evaluate(self, members: Sequence[int], rows: Array, goals: Array, inputs: Array) -> Array:
        """A group's loss, for which only its own members are run."""
        group = [self.ensemble.participants[at] for at in members]
        answers = self.evaluator.answers(group, inputs, self.on_seeds[:, rows])
        return self.objective.loss(goals, answers)[0]

    def gradient(
        self,
        members: Sequence[int],
        rows: Array,
        goals: Array,
        inputs: Array,
        terms: Sequence[NeuronTerm] = (),
        *,
        rough: bool = False,
    ) -> tuple[Array, Array]:
        """A group's loss, and the gradient of that loss plus the coverage terms.

        `rough` allows bfloat16 for a group of one. The gap between two models would drown in it.
        """

        def loss_of(part: slice, answers: Answers) -> tuple[Array, Answers]:
            return self.objective.loss(goals[part], answers)

        return self.gradient_of(loss_of, members, rows, inputs, terms, rough=rough)

    def gradient_of(
        self,
        loss_of: Loss,
        members: Sequence[int],
        rows: Array,
        inputs: Array,
        terms: Sequence[NeuronTerm] = (),
        *,
        rough: bool = False,
    ) -> tuple[Array, Array]:
        """The same for some other loss than the objective's."""
        group = [self.ensemble.participants[at] for at in members]
        by_model = {term.model: term for term in terms}
        own_terms = [by_model.get(at) for at in members]
        if self.follows_leaders:
            on_seeds = self.on_seeds[:, rows]
            return leading_gradient(self.evaluator, group, inputs, on_seeds, loss_of, own_terms)
        return self.evaluator.gradient(
            group,
            inputs,
            self.on_seeds[:, rows],
            loss_of,
            own_terms,
            rough=rough and len(group) == 1,
        )

    def seed_losses(self) -> Array:
        """Per group and seed, the loss before any change."""
        return np.stack(
            [
                self.loss(members, self.targets.goals[group, 0], self.on_seeds)
                for group, members in enumerate(self.targets.groups)
            ]
        )

    def turns(self, groups: Sequence[int]) -> Array:
        """Per turn and seed, the group to aim at: first the one that is nearest to its target."""
        if self.surrogate:  # their gradients are alike, but not in cost
            order = [model for model in self.surrogate.guides if model in groups]
            return np.repeat(np.array(order, int)[:, None], len(self.seeds), axis=1)
        losses = self.seed_losses()[list(groups)]
        if not self.objective.shared_scale:
            losses /= np.maximum(np.median(losses, axis=1, keepdims=True), 1e-12)
        return np.array(groups, int)[np.argsort(losses, axis=0, kind="stable")]

    def _expected(self, rows: Array, points: Array) -> Answers:
        return self.ensemble.moved(self.on_seeds[:, rows], self.constraint.motion(points))
