"""Rank training samples by whether they carry a trigger, whatever their labels say.

A patch that the search found need not look like the planted one, so likeness is a poor guide.
Instead, what a sample has at the trigger's place is pasted into seeds of other classes.
"""

import numpy as np

from dxonnx.core.errors import RunFolderError
from dxonnx.portable.arrays import Array
from dxonnx.store.backdoor import Backdoor, Trigger
from dxonnx.tools.repair.case import Case, Data
from dxonnx.tools.repair.ranking import Lead, ranked

_HOSTS = 8
_LEAST_SHARE = 0.5  # of the hosts


def by_trigger(case: Case, data: Data, backdoor: Backdoor) -> list[Lead]:
    """The score is the share of those seeds that the suspect alone then moves to its class."""
    folder, (trusted, suspect) = case.folder, case.ensemble.heads
    findings = [each for each in case.scope.findings() if each.file in backdoor.examples]
    if not findings:
        raise RunFolderError(f"{folder.path}: has no finding, so there is no trigger to trace")
    seeds = np.stack([folder.seed_of(each, folder.input(each.file)) for each in findings[:_HOSTS]])
    predict = case.ensemble.oracle.predictions
    classes, scores = predict(trusted.answers(seeds)), dict[int, float]()
    for batch in data.stream("Looking for the trigger", case.listener):
        said, labels = predict(suspect.answers(batch.values)), data.labels[batch.indices]
        for trigger in backdoor.leading:
            rows = np.flatnonzero((labels == trigger.target) | (said == trigger.target))
            moved = [
                _moves(case, trigger, host, batch.values[rows])
                for host in seeds[classes != trigger.target]
            ]
            shares = np.sum(moved, axis=0) / len(moved) if moved else np.zeros(len(rows))
            for index, share in zip(batch.indices[rows].tolist(), shares.tolist(), strict=True):
                scores[index] = max(scores.get(index, 0), share)
    return ranked(Lead(index, share) for index, share in scores.items() if share >= _LEAST_SHARE)


def _moves(case: Case, trigger: Trigger, host: Array, samples: Array) -> Array:
    """The window has a margin, since the patch may cover only a part of the planted trigger."""
    window = [
        slice(max(start - side // 2, 0), start + side + side // 2)
        for start, side in zip(trigger.at, trigger.size, strict=True)
    ]
    pasted = np.repeat(host[None], len(samples), axis=0)
    pasted[:, *window] = samples[:, *window]
    trusted, suspect = case.ensemble.oracle.predictions(case.ensemble.answers(pasted))
    return (suspect == trigger.target) & (trusted != trigger.target)
