"""What every objective offers. An objective only steers: the oracle decides what was reached."""

from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np

from dxonnx.portable.arrays import Answers, Array, roles
from dxonnx.portable.oracles.base import Oracle

OracleT = TypeVar("OracleT", bound=Oracle)


@dataclass(frozen=True)
class Targets:
    """The ways in which the models could be split, for a batch of seeds.

    A target is a group (the participants whose answers the loss moves) and a variant, such as the
    class to move towards. Variant 0 is the most general one.
    """

    groups: tuple[tuple[int, ...], ...]
    goals: Array  # (groups, variants, seeds, ...); only the objective that made them reads them

    @property
    def are_single(self) -> bool:
        """Groups of one mean that each model has a boundary of its own, which it can tell alone."""
        return all(len(group) == 1 for group in self.groups)


class Objective(Generic[OracleT]):
    """The loss that a search lowers to make an oracle see a disagreement.

    This base class lowers the oracle's own margin. It knows no gradient, so it suits any oracle,
    but leaves only the score-based strategies. Subclasses give a loss with a gradient.
    """

    differentiable: ClassVar[bool] = False
    # Whether its gradient says how far the loss can fall. If not, a descent goes on while it gets
    # anywhere, and onnxruntime judges each step.
    forecasts: ClassVar[bool] = True
    shared_scale: ClassVar[bool] = True  # whether the losses of different groups can be compared
    has_leaders: ClassVar[bool] = False  # whether a group's loss mostly follows just one member

    def __init__(self, oracle: OracleT) -> None:
        self.oracle = oracle

    def targets(self, on_seeds: Answers) -> Targets:
        """The targets for seeds, from the answers of all participants on them."""
        return Targets((tuple(range(len(on_seeds))),), np.zeros((1, 1, on_seeds.shape[1]), int))

    def loss(self, goals: Array, answers: Answers) -> tuple[Array, Answers]:
        """For a group's answers: a loss that is negative once the target is met, and its
        gradient, which has the answers' own form."""
        return -self.oracle.judge(answers).signed, np.zeros(answers.shape, answers.dtype)

    def parts(self, participants: int) -> list[tuple[int, ...]]:
        """For amplifying: the groups that each have a `margin`. The least of those counts."""
        return [tuple(range(participants))]

    def aims(self, answers: Answers, on_seeds: Answers) -> Array:
        """The ways to deepen the splits in `answers`, as `(aims, inputs, ...)`, the best first.

        Here an aim is one of the `targets`, which suits a loss that goes on falling past zero.
        """
        targets = self.targets(on_seeds)
        groups, variants, count, *shape = targets.goals.shape
        members = np.zeros((groups, len(answers)), int)  # a participant's place in it, from 1
        losses = []
        for at, group in enumerate(targets.groups):
            members[at, list(group)] = np.arange(len(group)) + 1
            losses.append(self.loss(targets.goals[at, 0], answers[list(group)])[0])
        fields = [("members", int, (len(answers),)), ("goal", targets.goals.dtype, tuple(shape))]
        aims = np.empty((variants, groups, count), fields)
        order = np.argsort(losses, axis=0, kind="stable")
        aims["members"] = members[order]
        aims["goal"] = np.swapaxes(targets.goals, 0, 1)[:, order, np.arange(count)]
        return aims.reshape(-1, count)

    def margin(self, part: tuple[int, ...], aims: Array, answers: Answers) -> tuple[Array, Answers]:
        """For a part's answers: the margin that they allow for each aim, and its gradient."""
        margin, gradient = np.empty(len(aims)), np.zeros(answers.shape, answers.dtype)
        for places in np.unique(aims["members"], axis=0):
            rows = np.flatnonzero((aims["members"] == places).all(axis=1))
            cells = np.ix_(np.argsort(places)[np.count_nonzero(places == 0) :], rows)
            loss, slope = self.loss(aims["goal"][rows], answers[cells])
            margin[rows] = -loss
            for role in roles(answers):
                gradient[role][cells] = -slope[role]
        return margin, gradient

    def gap(self, answers: Answers, margin: Array) -> Array:
        """How far apart the participants are, given their margin, which is negative if they agree.
        Where they are equal it is 0."""
        return margin + self.oracle.unit

    def reach(self, gap: Array) -> Array:
        """The largest margin that such a gap allows."""
        return gap - self.oracle.unit

    def ceiling(self, own: Answers) -> Array:
        """The largest margin that any answer can have against each of these."""
        return np.full(len(own), np.inf)

    def crossed(self, answers: Answers, on_seeds: Answers) -> Array:
        """Whether the first model has left the answer that all gave on the seed.

        If the models agree there all the same, each changed its answer somewhere on the way, and
        rarely all at the same point. An objective that can tell must have groups of one.
        """
        return np.zeros(answers.shape[1], bool)

    def deepxplore_gradient(
        self, goals: Array, answers: Answers, model: int, lambda1: float
    ) -> Answers | None:
        """The gradient of the paper's difference term, to be ascended, by all models' answers.
        It is `None` for kinds of answer that the paper does not cover."""
        return None
