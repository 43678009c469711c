"""Copies of one network were trained alike, so they should be fed alike."""

import itertools
from collections.abc import Sequence

import numpy as np

from dxonnx.model.model import Model
from dxonnx.setup.selection import Selection, first_with_low_loss

# How alike two models' answers must be to take them for one network. Unrelated networks reach 0.9,
# and a badly quantised copy may not, so weights of the same sizes lower the bar.
_ALIKE, _ALIKE_IF_SAME_SIZES = 0.95, 0.5
_CLEAR = 3  # ties; a copy gets a convention of its own only if it gains this much


def find_copies(selection: Selection, models: Sequence[Model]) -> list[list[int]]:
    """Groups of models that give nearly the same answers under some convention."""
    sizes, answers = [model.network.weight_sizes for model in models], selection.answers
    groups = [[model] for model in range(len(models))]
    for first, second in itertools.combinations(range(len(groups)), 2):
        bar = _ALIKE_IF_SAME_SIZES if sizes[first] and sizes[first] == sizes[second] else _ALIKE
        theirs = selection.conventions[second]
        if groups[first] is not groups[second] and any(
            selection.setup.resemblance(own, answers[second][theirs.index(convention)]) > bar
            for convention, own in zip(selection.conventions[first], answers[first], strict=True)
            if convention in theirs
        ):
            merged = sorted(groups[first] + groups[second])
            groups = [merged if at in merged else group for at, group in enumerate(groups)]
    return [group for at, group in enumerate(groups) if len(group) > 1 and group[0] == at]


def share_convention(selection: Selection, group: list[int]) -> None:
    """Give the convention that suits a group best to all in it who do not clearly lose by it."""
    plans = _widest_plans(selection, group)
    if not plans:
        return

    def merit(plan: list[int]) -> float:
        scores = [selection.fair(m, selection.rescored(m, plan))[plan[m]] for m in group]
        return float(np.mean(scores))

    def loss(plan: list[int]) -> float:
        # Among copies alone, the lowest loss only shows which convention makes them surest.
        if selection.labels is None and len(group) == len(plan):
            return 0
        pairs = [(selection.answers[m][plan[m]], selection.truths(m, plan)) for m in group]
        return float(np.mean([selection.setup.loss(*pair) for pair in pairs]))

    merits = [merit(plan) for plan in plans]
    plans = [p for p, m in zip(plans, merits, strict=True) if m >= max(merits) - selection.tie]
    selection.impose(first_with_low_loss(plans, [loss(plan) for plan in plans]))


def _widest_plans(selection: Selection, group: list[int]) -> list[list[int]]:
    """The choices of all models, for each convention that as many of the group take as any."""
    conventions = selection.conventions
    own = [conventions[model][selection.choices[model]] for model in group]
    if all(each == own[0] for each in own):
        return []
    options = []
    for convention in (*conventions[group[0]], *own):
        choices, takers = list(selection.choices), 0
        for model in group:
            if convention in conventions[model]:
                at = conventions[model].index(convention)
                fair = selection.fair(model, selection.scores[model])
                if fair[at] >= fair[selection.choices[model]] - _CLEAR * selection.tie:
                    choices[model], takers = at, takers + 1
        options.append((takers, choices))
    most = max(takers for takers, _ in options)
    return [choices for takers, choices in options if takers == most and most > 1]
