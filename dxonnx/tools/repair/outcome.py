"""What retraining changed, by onnxruntime on the original file and on the written one."""

from dataclasses import dataclass, replace

import numpy as np

from dxonnx.audit.certificates.noise import with_gaussian
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Answers, Array, is_broken, stack
from dxonnx.portable.oracles.base import Oracle
from dxonnx.tools.repair.case import Case, rows_per_batch
from dxonnx.tools.repair.examples import Examples
from dxonnx.tools.repair.labelling import LabelledSet


@dataclass(frozen=True)
class Change:
    """A count among `total` inputs, with the original file and with the written one."""

    total: int
    before: int
    after: int


@dataclass(frozen=True)
class OnFindings:
    wrong: Change  # the retrained model misses the label
    disagree: Change  # the run's models disagree, or a lone model with its answer on the seed


def on_data(
    ensemble: Ensemble, at: int, new: Head, test: Examples, noise: float | None = None
) -> Change:
    """How many labels the model at one place in the ensemble gives, and how many `new` gives.

    With `noise`, both get the same noisy copy of each input.
    """
    total, right, rng = 0, np.zeros(2, int), np.random.default_rng(0)
    for clean, labels in test.batches():
        inputs = with_gaussian(clean, noise, rng) if noise else clean
        total += len(inputs)
        answers = stack([head.verdict(inputs) for head in (ensemble.heads[at], new)])
        right += _right(ensemble.oracle, answers, labels).sum(axis=-1)
    return Change(total, *right.tolist())


def on_findings(case: Case, at: int, new: Head, labelled: LabelledSet, chosen: Array) -> OnFindings:
    """A finding counts while either of its inputs does, as in `verify`."""
    before = case.ensemble
    after = replace(before, heads=[*before.heads[:at], new, *before.heads[at + 1 :]])
    owners, examples = labelled.both_inputs(chosen)
    wrong, disagree = np.zeros((2, 2, len(chosen)), bool)  # by ensemble and finding
    size = rows_per_batch(case.folder.space.size)
    for start in range(0, len(owners), size):
        part = owners[start : start + size]
        inputs, labels = examples[start : start + size].load()
        seeds = None
        if before.uses_seeds:
            findings = (labelled.findings[row] for row in part.tolist())
            seeds = np.stack([*map(case.folder.seed_of, findings, inputs)])
        for when, ensemble in enumerate((before, after)):
            on_seeds = None if seeds is None else ensemble.verdict(seeds)
            answers = ensemble.verdict(inputs, on_seeds)
            wrong[when, part[~_right(ensemble.oracle, answers[at], labels)]] = True
            disagree[when, part[ensemble.disagree(answers, on_seeds)]] = True
    total = int(chosen.sum())
    return OnFindings(*(Change(total, *each.sum(axis=1).tolist()) for each in (wrong, disagree)))


def _right(oracle: Oracle, answers: Answers, labels: Array) -> Array:
    """Whether each answer gives its label."""
    correct = oracle.correct(oracle.predictions(answers), labels)
    return correct & ~is_broken(answers)
