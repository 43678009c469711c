"""Rank preprocessing conventions: by the labels where there are any, else by agreement."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.core.space import Space
from dxonnx.inputs.base.setup import Convention
from dxonnx.kinds.base.setup import Measure
from dxonnx.kinds.registry import answer_setup
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Array, Label
from dxonnx.setup.conventions import fed_by
from dxonnx.setup.copies import find_copies, look_alike, share_convention
from dxonnx.setup.selection import Selection, Trial


@dataclass(frozen=True)
class Ranking:
    """One model's trials: the chosen one, then the others from best to worst."""

    trials: tuple[Trial, ...]
    measure: Measure
    tie: float  # scores closer than this tell nothing
    copies: tuple[int, ...]  # the other models that seem to be the same network
    doubt: str | None  # why even a good score proves nothing

    @property
    def chosen(self) -> Trial:
        return self.trials[0]


def sample_size(space: Space) -> int:
    """How many seeds to judge by. Large inputs mean slow models."""
    return min(max(2**23 // space.size, 32), 1000)


def rank_conventions(
    ensemble: Ensemble,
    conventions: Sequence[Sequence[Convention]],
    batch: Array,
    labels: Sequence[Label | None] | None,
    *,
    join_copies: bool = False,
) -> list[Ranking]:
    """Try each model's `conventions`, which come plainest first, on a batch in no special order.

    With `join_copies`, copies of one network share a convention, even if it suits one badly.
    """
    setup = answer_setup(ensemble)
    known = {at: label for at, label in enumerate(labels or ()) if label is not None}
    truths = None
    if len(known) >= 2:
        batch, truths = batch[list(known)], setup.truths(list(known.values()))
    twins = [
        [fed_by(head, each) for each in row]
        for head, row in zip(ensemble.heads, conventions, strict=True)
    ]
    # Most conventions are plainly wrong, and a few seeds show it.
    few = min(max(len(batch) // 10, 16), len(batch))
    answers = [[setup.kept(twin.answers(batch[:few])) for twin in row] for row in twins]
    rough = Selection(setup, conventions, answers, None if truths is None else truths[:few])
    margin = setup.slack + 1 / math.sqrt(few)
    kept = [
        [i for i, score in enumerate(scores) if score >= max(scores) - margin or i in (0, choice)]
        for scores, choice in zip(rough.scores, rough.choices, strict=True)
    ]
    if join_copies:  # a copy must be tried on all that its original may get
        models = ensemble.models
        for first, later in itertools.combinations(range(len(models)), 2):
            if look_alike(models[first], models[later]):
                wanted = [conventions[first][i] for i in kept[first]]
                row = enumerate(conventions[later])
                kept[later] = [i for i, each in row if i in kept[later] or each in wanted]
    fine = Selection(
        setup,
        [[row[i] for i in indices] for row, indices in zip(conventions, kept, strict=True)],
        [
            [np.concatenate([done[i], setup.kept(row[i].answers(batch[few:]))]) for i in indices]
            for row, done, indices in zip(twins, answers, kept, strict=True)
        ],
        truths,
    )
    groups = find_copies(fine, ensemble.models) if join_copies else []
    for group in groups:
        share_convention(fine, group)
    rankings = []
    for model, indices in enumerate(kept):
        finalists = fine.trials(model)
        chosen = finalists.pop(fine.choices[model])
        dropped = [trial for i, trial in enumerate(rough.trials(model)) if i not in indices]
        others = sorted(finalists + dropped, key=lambda trial: -trial.score)
        copies = tuple(m for group in groups if model in group for m in group if m != model)
        doubt = setup.doubt(fine.measure, chosen.predictions, truths)
        rankings.append(Ranking((chosen, *others), fine.measure, fine.tie, copies, doubt))
    return rankings
