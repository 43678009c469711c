"""Whose finding it is. One that shows only another model's weakness is not the vendor's to see."""

import numpy as np

from dxonnx.core.records.findings import Finding
from dxonnx.kinds.registry import make_oracle, recognisers
from dxonnx.portable.arrays import Answers, pack, stack
from dxonnx.portable.oracles.base import Oracle
from dxonnx.store.reader import RunFolder


def concerns(folder: RunFolder, finding: Finding, at: int) -> bool:
    """Whether the model stands against a majority or the reference, or else is one that moved."""
    run = folder.manifest
    if len(run.models) == 1:
        return True
    if run.backdoor:
        return at == len(run.models) - 1  # the suspect
    oracle = make_oracle(run.head(finding.head).rule)
    before, after = _answers(folder, finding, oracle)
    conflicts = oracle.conflicts(after, before)[..., 0]
    if finding.conflicts is not None:
        conflicts[:] = False
        for first, second in finding.conflicts:
            conflicts[first, second] = conflicts[second, first] = True
    if run.comparison and run.comparison.reference is not None and _names_reference(folder):
        return bool(conflicts[at, run.comparison.reference])
    if finding.dissenter is not None:
        return finding.dissenter == at
    if not conflicts[at].any():
        return False
    if changed := {each.model for each in finding.objects or ()} - {None}:
        return at in changed
    if oracle.judge(stack([before[at], after[at]])).differ[0]:
        return True
    moves = [oracle.drift(*pair)[0] for pair in zip(before, after, strict=True)]
    return bool(moves[at] > 0 and moves[at] >= np.array(moves)[conflicts[at]].max())


def _names_reference(folder: RunFolder) -> bool:
    return folder.config.search.reference is not None


def _answers(folder: RunFolder, finding: Finding, oracle: Oracle) -> tuple[Answers, Answers]:
    """Every model's, on the seed and on the finding."""
    if finding.answers_file:
        arrays = folder.answers(finding.answers_file)
        names = [role for role in arrays if f"seed_{role}" in arrays]
        before = pack(**{role: arrays[f"seed_{role}"] for role in names})
        return before[:, None], pack(**{role: arrays[role] for role in names})[:, None]
    stored = folder.manifest.head(finding.head).decoders[0]
    like = np.zeros(1, recognisers()[stored["answer"]].decoder_type.from_json(stored).dtype)
    before, after = (
        stack([oracle.recall(each, like) for each in predictions])
        for predictions in (finding.seed_predictions, finding.predictions)
    )
    return before, after
