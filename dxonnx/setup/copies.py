"""Copies of one network were trained alike, so they should be fed alike."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from dxonnx.model.model import Model
from dxonnx.setup.selection import Selection, first_with_low_loss

# How alike two models' answers must be to take them for one network. Unrelated networks reach 0.9,
# and a badly quantised copy may not, so weights of the same sizes lower the bar.
_ALIKE, _ALIKE_IF_SAME_SIZES = 0.95, 0.5
_EXACT = 0.999  # from here up, two models differ by rounding only

# Of the bulk of two models' largest weights. An exporter may fuse or split the rest.
_SHARED_WEIGHTS = 0.5


def find_copies(selection: Selection, models: Sequence[Model]) -> list[list[int]]:
    """Groups of models that are one network, each led by the first that was named."""
    groups = [[model] for model in range(len(models))]
    for first, second in itertools.combinations(range(len(groups)), 2):
        if groups[first] is not groups[second] and _are_copies(selection, models, first, second):
            merged = sorted(groups[first] + groups[second])
            groups = [merged if at in merged else group for at, group in enumerate(groups)]
    return [group for at, group in enumerate(groups) if len(group) > 1 and group[0] == at]


def look_alike(first: Model, second: Model) -> bool:
    """Whether two models have weights of the same sizes."""
    return (
        bool(first.network.weight_sizes)
        and first.network.weight_sizes == second.network.weight_sizes
    )


def are_related(first: Model, second: Model) -> bool | None:
    """Whether one can be a copy of the other, or `None` if their graphs do not tell."""
    one, other = first.network, second.network
    if one.no_graph_reason or other.no_graph_reason:
        return None
    if not (one.weight_sizes and other.weight_sizes):
        return None if bool(one.tree_splits) == bool(other.tree_splits) else False
    own, theirs = Counter(one.weight_sizes), Counter(other.weight_sizes)
    bulk = max(sum(own.elements()), sum(theirs.elements()))
    if sum((own & theirs).elements()) >= _SHARED_WEIGHTS * bulk:
        return True
    return False if one.precision == other.precision else None  # quantisers pack and pad weights


def _are_copies(selection: Selection, models: Sequence[Model], first: int, second: int) -> bool:
    """A badly quantised copy may resemble its original only under other preprocessing, or not at
    all. A model of the same precision that gives the very same answers under another convention
    has that difference in its weights, and is another network."""
    one, other = models[first], models[second]
    is_alike = look_alike(one, other)
    is_twin = is_alike and one.encoder.steps.get("shape") == other.encoder.steps.get("shape")
    if is_twin and one.network.precision != other.network.precision:
        return True

    def resemblance(own: int, theirs: int) -> float:
        answers = selection.answers
        return selection.setup.resemblance(answers[first][own], answers[second][theirs])

    theirs = selection.conventions[second]
    shared = [
        resemblance(at, theirs.index(convention))
        for at, convention in enumerate(selection.conventions[first])
        if convention in theirs
    ]
    is_converted = resemblance(selection.choices[first], selection.choices[second]) > _EXACT
    return max(shared, default=0) > (
        _ALIKE_IF_SAME_SIZES if is_alike and not is_converted else _ALIKE
    )


def share_convention(selection: Selection, group: list[int]) -> None:
    """Give all of a group one convention: of those that suit its first model, the best for all."""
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
    """The choices of all models, for each convention that as many of the group can take as any."""
    conventions = selection.conventions
    own = [conventions[model][selection.choices[model]] for model in group]
    if all(each == own[0] for each in own):
        return []
    first, options = group[0], []
    fair = selection.fair(first, selection.scores[first])
    # Agreement with its own copies says nothing of what suits a model.
    has_evidence = selection.labels is not None or len(group) < len(conventions)
    least = fair[selection.choices[first]] - selection.tie if has_evidence else -np.inf
    for convention, score in zip(conventions[first], fair, strict=True):
        if score >= least:
            takers = [model for model in group if convention in conventions[model]]
            choices = list(selection.choices)
            for model in takers:
                choices[model] = conventions[model].index(convention)
            options.append((len(takers), choices))
    most = max(takers for takers, _ in options)
    return [choices for takers, choices in options if takers == most and most > 1]
