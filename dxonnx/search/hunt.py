"""The state of one search: a batch of seeds under one constraint."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from dxonnx.config import SearchConfig
from dxonnx.constraints import Constraint
from dxonnx.inputs import Array
from dxonnx.search.guide import Guide, Pull
from dxonnx.search.probe import Probe

# Batched scores differ from those at batch size 1 by rounding, so a hit needs a little to spare.
_SPARE_MARGIN = 1.02

C = TypeVar("C", bound=Constraint, covariant=True)


class Hunt(Generic[C]):
    """Strategies read the seeds by row, and report what they reach through `judge`.

    A *hit* is a state that the batched models disagree on. It is not yet a finding.
    """

    def __init__(
        self,
        probe: Probe,
        constraint: C,
        settings: SearchConfig,
        guide: Guide,
        seeds: Array,
        scores: Array,
        target: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.probe = probe
        self.oracle = probe.panel.oracle
        self.margin = probe.panel.min_margin * _SPARE_MARGIN
        self.constraint = constraint
        self.settings = settings
        self.guide = guide
        self.seeds = seeds.astype(constraint.space.real)
        self.scores = scores  # of the seeds
        self.target = target  # the only model that may be aimed at, if the user named one
        self.rng = rng
        self.aims = self.oracle.aims(scores)
        self.hit = np.zeros(len(seeds), bool)
        self.states = constraint.start(self.seeds)  # per seed, the latest hit
        self.aim = np.zeros(len(seeds), int)  # the team that was aimed at for it
        self._nonfinite: dict[int, Array | None] = {}  # per row, the first such input until taken

    @property
    def teams(self) -> list[int]:
        """The teams that may be aimed at, as positions in `aims.teams`."""
        return [at for at, team in enumerate(self.aims.teams) if self.target in (None, *team)]

    @property
    def sighted(self) -> list[int]:
        """Those of them that have a gradient to follow."""
        return [team for team in self.teams if self.probe.has_gradient(self.aims.teams[team])]

    def budget(self, usual: float) -> int:
        """A count of tries, scaled by the effort."""
        return max(1, round(usual * self.settings.effort))

    def without_hit(self) -> Array:
        return np.flatnonzero(~self.hit)

    def judge(self, rows: Array, states: Array) -> tuple[Array, Array]:
        """Run all models on some states, and keep the hits: where a row has several, the first.

        Returns the scores, and which of the states are hits.
        """
        inputs = self.constraint.render(self.seeds[rows], states)
        scores = self.probe.scores(inputs)
        for at in np.flatnonzero(np.isnan(scores[..., 0]).any(axis=0)):
            self._nonfinite.setdefault(int(rows[at]), inputs[at].copy())
        hits = self.oracle.disagree(scores, self.margin)
        hit_rows, first = np.unique(rows[hits], return_index=True)
        self.hit[hit_rows] = True
        self.states[hit_rows] = states[np.flatnonzero(hits)[first]]
        return scores, hits

    def take_nonfinite(self) -> list[tuple[int, Array]]:
        """New inputs on which a model returned NaN or infinity: one per row, ever."""
        taken = [(row, value) for row, value in self._nonfinite.items() if value is not None]
        self._nonfinite = dict.fromkeys(self._nonfinite)
        return taken

    def crossed(self, rows: Array, scores: Array) -> Array:
        """Whether the first model has left the side that all took on the seed."""
        return self.oracle.side(scores) != self.oracle.side(self.scores[:, rows])

    def loss(self, team: Sequence[int], goals: Array, scores: Array) -> Array:
        """A team's loss, from the scores of all models."""
        return self.oracle.loss(goals, scores[list(team)])[0]

    def gradient(
        self, team: Sequence[int], goals: Array, inputs: Array, pulls: Sequence[Pull] = ()
    ) -> tuple[Array, Array]:
        return self.probe.gradient(
            team, inputs, lambda rows, scores: self.oracle.loss(goals[rows], scores), pulls
        )

    def seed_losses(self) -> Array:
        """Per team and seed, the loss before any change."""
        return np.stack(
            [
                self.loss(team, self.aims.goals[at, 0], self.scores)
                for at, team in enumerate(self.aims.teams)
            ]
        )

    def turns(self, teams: Sequence[int]) -> Array:
        """Per turn and seed, the team to aim at: first the one that is nearest to its aim.

        Models score on scales of their own, so each loss counts relative to its team's median.
        """
        losses = self.seed_losses()[list(teams)]
        if self.oracle.classifier:
            losses /= np.maximum(np.median(losses, axis=1, keepdims=True), 1e-12)
        return np.array(teams, int)[np.argsort(losses, axis=0, kind="stable")]
