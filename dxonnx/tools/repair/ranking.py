"""Two ways to rank training samples by how likely it is that their labels are wrong."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dxonnx.inputs.base.seeds import SeedBatch
from dxonnx.inputs.base.similarity import Similarity
from dxonnx.kinds.base.target import Block, Target
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Array


@dataclass(frozen=True)
class Lead:
    """A training sample that is worth a look."""

    index: int
    score: float
    finding: int | None = None  # the one that it is most like
    nearest_to: int = 0  # for how many findings no sample is more alike


def by_rejection(
    batches: Iterable[SeedBatch], labels: Array, trusted: Head, target: Target[Any]
) -> list[Lead]:
    """The samples whose label the trusted model does not give, the firmest rejection first.

    The score is its best class's lead over the label's, or its value's distance from the label.
    """
    leads: list[Lead] = []
    for batch in batches:
        known = ~np.isnan(labels[batch.indices])
        indices, answers = batch.indices[known], trusted.answers(batch.values[known])
        if not len(indices):
            continue
        predictions, given = target.oracle.predictions(answers), labels[indices]
        gaps = target.rejection(answers[target.role], predictions, given)
        rejected = ~target.oracle.correct(predictions, given) & (gaps > 0)  # neither a tie nor NaN
        leads += map(Lead, indices[rejected].tolist(), gaps[rejected].tolist())
    return ranked(leads)


def by_similarity(
    batches: Iterable[SeedBatch],
    labels: Array,
    measure: Similarity,
    findings: Array,
    predictions: Array,
    target: Target[Any],
) -> list[Lead]:
    """Each sample against the findings that it could have taught, the most alike first.

    `findings` are as `measure` describes them. `predictions` has the trusted and then the suspect
    model's for each.
    """
    best = np.full(len(labels), -np.inf)
    most_like = np.zeros(len(labels), int)
    nearest, nearest_score = np.full(len(findings), -1), np.full(len(findings), -np.inf)
    for batch in batches:
        samples = measure.describe(batch.values)
        for rows, columns, allowed in _blocks(labels[batch.indices], predictions, target):
            alike = np.where(allowed, measure.compare(samples[rows], findings[columns]), -np.inf)
            indices = batch.indices[rows]
            best[indices], most_like[indices] = alike.max(axis=1), columns[alike.argmax(axis=1)]
            closer = alike.max(axis=0) > nearest_score[columns]
            nearest[columns[closer]] = indices[alike.argmax(axis=0)[closer]]
            nearest_score[columns[closer]] = alike.max(axis=0)[closer]
    counts = np.bincount(nearest[nearest >= 0], minlength=len(labels))
    return ranked(
        [
            Lead(index, float(best[index]), int(most_like[index]), int(counts[index]))
            for index in np.flatnonzero(np.isfinite(best)).tolist()
        ]
    )


def _blocks(labels: Array, predictions: Array, target: Target[Any]) -> Iterator[Block]:
    """Samples, findings, and which of their pairs count: where the label sides with the suspect.

    A sample with no label counts for every finding.
    """
    trusted, suspect = predictions
    if len(unknown := np.flatnonzero(np.isnan(labels))):
        yield unknown, np.arange(len(suspect)), True
    yield from target.siding(labels, trusted, suspect)


def ranked(leads: Iterable[Lead]) -> list[Lead]:
    return sorted(leads, key=lambda lead: (-lead.score, lead.index))
