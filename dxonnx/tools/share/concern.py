"""Whose finding it is. One that shows only another model's weakness is not the vendor's to see."""

import numpy as np

from dxonnx.core.records.findings import Finding, Natural
from dxonnx.kinds.registry import make_oracle, recognisers
from dxonnx.portable.arrays import Answers, pack, stack
from dxonnx.portable.oracles.base import Oracle
from dxonnx.store.backdoor import SUSPECT
from dxonnx.store.reader import RunFolder, presenters_of


def concerns(folder: RunFolder, finding: Finding, at: int) -> bool:
    """Whether the model stands against a majority or the reference, or else is one that moved."""
    run = folder.manifest
    if len(run.models) == 1:
        return True
    if run.backdoor:
        return at == SUSPECT
    oracle = make_oracle(run.head(finding.head).rule)
    before, after = _answers(folder, finding, oracle)
    conflicts = oracle.conflicts(after, before)[..., 0]
    if finding.conflicts is not None:
        conflicts[:] = False
        for first, second in finding.conflicts:
            conflicts[first, second] = conflicts[second, first] = True
    if (reference := _named_reference(folder)) is not None:
        return bool(conflicts[at, reference])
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


def natural_records(folder: RunFolder, at: int) -> list[Natural]:
    """Where nothing moved, the reference, a label or a majority says who is at fault. Without
    those, a disagreement is as much one model's as the other's."""
    presenters, reference = presenters_of(folder.manifest), _named_reference(folder)
    if folder.manifest.backdoor and at != SUSPECT:
        return []

    def is_own(record: Natural) -> bool:
        presenter = presenters[record.head]
        if record.tie or not all(map(presenter.fits, record.predictions)):
            return False
        conflicts = presenter.conflicts(record)[at]
        if reference is not None:
            return bool(conflicts[reference])
        is_suspect = not record.correct[at] if record.correct else record.dissenter in (None, at)
        return is_suspect and bool(conflicts.any())

    return list(filter(is_own, folder.records(Natural)))


def _named_reference(folder: RunFolder) -> int | None:
    comparison = folder.manifest.comparison
    is_named = folder.config.search.reference is not None
    return comparison.reference if comparison and is_named else None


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
