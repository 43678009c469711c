"""Run the models on a batch of seeds, as they are and under each everyday change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.inputs.base.everyday import EverydayChange
from dxonnx.inputs.base.seeds import SeedBatch
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, Label, is_broken, stack

# What is measured of one pair of models on one input. NaN stands for "does not apply".
MEASURES = np.dtype(
    [
        (name, np.float64)
        for name in (
            "drift",
            "rounding",  # the drift, as a share of the answers' magnitude
            "flipped",
            "margin",  # from the border between agreeing and differing, in confident margins
            "nonfinite",  # of the candidate
            "reference_nonfinite",
            "nonfinite_alone",  # of the candidate, where the reference is finite
            "own_drift",  # of the reference, from its answer on the unchanged seed
            "own_flipped",
            "reference_right",
            "candidate_right",
            "lost",  # 1 if only the reference is right, and -1 if only the candidate is
            # How far each model's answer is from its own answer on the first seed.
            "reference_spread",
            "candidate_spread",
            "reference_varies",
            "candidate_varies",
        )
    ]
)
_LARGEST = 1e100  # of a drift, so that sums of squares stay finite


@dataclass(frozen=True)
class Inputs:
    """A batch of seeds under one condition."""

    condition: int  # 0 for the unchanged seeds, and then each everyday change in turn
    values: Array
    motion: Array | None


def conditions_of(batch: SeedBatch, changes: Sequence[EverydayChange]) -> Iterator[Inputs]:
    yield Inputs(0, batch.values, None)
    for condition, change in enumerate(changes, 1):
        yield Inputs(condition, *change.apply(batch.values, batch.indices))


class Meter:
    """Measures some pairs of one head's models. Each batch comes unchanged first."""

    def __init__(
        self, ensemble: Ensemble, pairs: Sequence[tuple[int, int]], *, spreads: bool = True
    ) -> None:
        """`spreads` is whether to measure how far apart the answers on different seeds are."""
        self._spreads = spreads
        self._ensemble, self._oracle = ensemble, ensemble.oracle
        self._pairs = pairs
        self._on_seeds: Answers
        self._anchors: dict[int, Answers] = {}  # by pair: both answers on its first sound seed

    def measure(
        self, inputs: Inputs, answers: Answers, labels: Sequence[Label | None]
    ) -> list[Array]:
        """For each pair, the `MEASURES` of each input."""
        own = {}
        if inputs.condition == 0:
            self._on_seeds = answers
        else:
            references = sorted({reference for reference, _ in self._pairs})
            before = self._ensemble.moved(self._on_seeds[references], inputs.motion)
            for at, seen in zip(references, before, strict=True):
                own[at] = self._apart(stack([seen, answers[at]]))[:2]
        right, measures = self._right(answers, labels), []
        for number, pair in enumerate(map(list, self._pairs)):
            both, found = answers[pair], np.full(answers.shape[1], np.nan, MEASURES)
            broken = is_broken(both)
            found["drift"], found["flipped"], found["margin"] = self._apart(both)
            with np.errstate(all="ignore"):
                size = np.maximum(self._oracle.magnitude(both), 1e-30)
            found["rounding"] = found["drift"] / size
            found["reference_nonfinite"], found["nonfinite"] = broken
            found["nonfinite_alone"] = broken[1] & ~broken[0]
            found["reference_right"], found["candidate_right"] = right[pair]
            found["lost"] = right[pair[0]] - right[pair[1]]
            if own:
                found["own_drift"], found["own_flipped"] = own[pair[0]]
            elif self._spreads and (sound := ~broken.any(axis=0)).any():
                anchor = self._anchors.setdefault(number, both[:, [sound.argmax()]])
                for at, role in enumerate(("reference", "candidate")):
                    apart = self._apart(stack([anchor[at].repeat(len(found)), both[at]]))
                    found[f"{role}_spread"], found[f"{role}_varies"] = np.where(
                        sound, apart[:2], np.nan
                    )
            measures.append(found)
        return measures

    def _apart(self, both: Answers) -> tuple[Array, Array, Array]:
        """The drift between two batches of answers, whether they differ beyond a tie, and by
        which margin."""
        broken, least = is_broken(both), self._ensemble.min_margin
        sound = ~broken.any(axis=0)
        drift, flipped = np.full(both.shape[1], np.nan), broken[0] != broken[1]
        margin = drift.copy()
        if sound.any():
            both = both if sound.all() else both[:, sound]
            with np.errstate(over="ignore"):
                drift[sound] = np.minimum(self._oracle.drift(*both).astype(float), _LARGEST)
                judgement = self._oracle.judge(both)
            differ = judgement.clears(least)
            if (judgement.differ & ~differ).any():  # a copy may tie where the original is sure
                differ |= judgement.differ & self._oracle.one_is_sure(both, least)
            flipped[sound] = differ
            confident = self._oracle.level_margins[1]
            margin[sound] = np.minimum(judgement.margin.astype(float) / confident, _LARGEST)
            if judgement.differ.any():  # to tie where the other is twice as sure is as far a move
                sure = judgement.differ & self._oracle.one_is_sure(both, 2 * confident)
                margin[sound] = np.where(sure, np.maximum(margin[sound], 1), margin[sound])
        return drift, flipped, margin

    def _right(self, answers: Answers, labels: Sequence[Label | None]) -> Array:
        right = np.full(answers.shape, np.nan)
        rows = [row for row, label in enumerate(labels) if label is not None]
        if rows and self._oracle.has_accuracy:
            right[:, rows] = [
                [self._oracle.correct(own[row], labels[row]) for row in rows]
                for own in self._oracle.predictions(answers).tolist()
            ]
            right *= ~is_broken(answers)
        return right
