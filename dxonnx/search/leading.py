"""Gradients for a group of large models, in which only those that lead the loss run in torch.

A detector's loss is the worse of two models' margins, so at most points it hardly depends on one
of them. onnxruntime shows which, at an eighth of the cost of a gradient, and has often run already.
"""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from dxonnx.model.participant import Participant
from dxonnx.portable.arrays import Answers, Array, roles
from dxonnx.search.evaluator import Evaluator, Loss
from dxonnx.search.guide import NeuronTerm

# Of the loss's slope by all the answers. More leaves out more models, and with them the pull that
# keeps a near copy from following its original.
_LEAST_SHARE = 0.25


def leading_gradient(
    evaluator: Evaluator,
    group: Sequence[Participant],
    inputs: Array,
    on_seeds: Answers,
    loss_of: Loss,
    terms: Sequence[NeuronTerm | None],
) -> tuple[Array, Array]:
    """As `Evaluator.gradient`, but the loss is that of the untouched models."""
    answers = evaluator.answers(group, inputs, on_seeds)
    loss, slopes = loss_of(slice(None), answers)
    weights = sum(np.abs(slopes[role]).reshape(*answers.shape, -1).sum(2) for role in roles(slopes))
    weights = weights * np.array([[each.gradient is not None] for each in group])
    gradient = np.zeros_like(inputs)
    for at, leads in enumerate(weights > _LEAST_SHARE * weights.sum(axis=0)):
        if len(rows := np.flatnonzero(leads)):
            own_loss, term = partial(_beside, loss_of, answers, at, rows), terms[at]
            own_terms = [term and term[rows]]
            gradient[rows] += evaluator.gradient(
                [group[at]], inputs[rows], on_seeds[:, rows], own_loss, own_terms, rough=True
            )[1]
    return loss, gradient


def _beside(
    loss_of: Loss, answers: Answers, member: int, rows: Array, part: slice, own: Answers
) -> tuple[Array, Answers]:
    """The group's loss, by one member's answers in torch and the others' from onnxruntime."""
    mixed = answers[:, rows[part]]
    mixed[member] = own[0]
    loss, slopes = loss_of(cast(slice, rows[part]), mixed)  # it only indexes with them
    return loss, slopes[member, None]
