"""What every objective offers. An objective only steers: the oracle decides what was reached."""

from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np

from dxonnx.oracles import Oracle
from dxonnx.types import Answers, Array

OracleT = TypeVar("OracleT", bound=Oracle)


@dataclass(frozen=True)
class Targets:
    """The ways in which the models could be split, for a batch of seeds.

    A target is a group (the participants whose answers the loss moves) and a variant, such as the
    class to move towards. Variant 0 is the most general one.
    """

    groups: tuple[tuple[int, ...], ...]
    goals: Array  # (groups, variants, seeds, ...); only the objective that made them reads them


class Objective(Generic[OracleT]):
    """The loss that a search lowers to make an oracle see a disagreement.

    This base class lowers the oracle's own margin. It knows no gradient, so it suits any oracle,
    but leaves only the score-based strategies. Subclasses give a loss with a gradient.
    """

    differentiable: ClassVar[bool] = False
    shared_scale: ClassVar[bool] = True  # whether the losses of different groups can be compared

    def __init__(self, oracle: OracleT) -> None:
        self.oracle = oracle

    def targets(self, on_seeds: Answers) -> Targets:
        """The targets for seeds, from the answers of all participants on them."""
        return Targets((tuple(range(len(on_seeds))),), np.zeros((1, 1, on_seeds.shape[1]), int))

    def loss(self, goals: Array, answers: Answers) -> tuple[Array, Answers]:
        """For a group's answers: a loss that is negative once the target is met, and its
        gradient, which has the answers' own form."""
        differ, margin = self.oracle.judge(answers)
        return np.where(differ, -margin, margin), np.zeros(answers.shape, answers.dtype)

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
