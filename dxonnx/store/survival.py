"""Whether a finding survives what real inputs go through on their way to a model.

A split that only the exact saved values produce is unlikely to occur by itself.
"""

import numpy as np

from dxonnx.inputs.registry import distortion_for
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array

_NEAR = 0.02  # of the oracle's unit; more runs more inputs again, one at a time


def survivors(ensemble: Ensemble, values: Array, on_seeds: Answers) -> list[bool | None]:
    """Whether each input survives. It is `None` where nothing would happen to that input."""
    distortion = distortion_for(ensemble.models[0].space)
    survives: list[bool | None] = [None] * len(values)
    for versions in distortion.apply(values) if distortion else []:
        rows = [
            row
            for row, (version, value) in enumerate(zip(versions, values, strict=True))
            if survives[row] is not False and not np.array_equal(version, value, equal_nan=True)
        ]
        if rows:
            splits = _splits(ensemble, versions[rows], on_seeds[:, rows])
            for row, split in zip(rows, splits.tolist(), strict=True):
                survives[row] = split
    return survives


def _splits(ensemble: Ensemble, inputs: Array, on_seeds: Answers) -> Array:
    """Batches are much faster. Where their rounding could matter, the untouched files decide."""
    judgement = ensemble.oracle.judge(ensemble.answers(inputs, on_seeds), on_seeds)
    splits = judgement.clears(ensemble.min_margin)
    beyond = judgement.signed - ensemble.min_margin
    if len(near := np.flatnonzero(np.abs(beyond) < _NEAR * ensemble.oracle.unit)):
        expected = on_seeds[:, near]
        splits[near] = ensemble.disagree(ensemble.verdict(inputs[near], expected), expected)
    return splits
