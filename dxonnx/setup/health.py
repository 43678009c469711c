"""Warn when the disagreement looks like a mistake in the set-up rather than in a model."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from dxonnx.core.config.toml_text import toml_value
from dxonnx.inputs.base.setup import Convention
from dxonnx.kinds.base.setup import WORKS
from dxonnx.kinds.registry import answer_setup
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, Label
from dxonnx.setup.conventions import conventions_for
from dxonnx.setup.ranking import Ranking, rank_conventions, sample_size

_MIN_SEEDS, _MAX_SEEDS = 8, 256
_CLEAR_GAIN = 0.1
# Times 1 / sqrt(seeds), the gain that the best of a dozen equally good conventions stays under:
# 2.5 standard errors, where two of them differ on a quarter of the seeds.
_LUCK = 1.25
_NO_FIX = "Check its preprocessing and its order of classes."


def health_warnings(
    ensemble: Ensemble,
    batch: Array,
    labels: Sequence[Label | None] | None,
    *,
    answers: Answers | None = None,
    known: Mapping[int, str] | None = None,
    ranked: list[Ranking] | None = None,
) -> list[str]:
    """What looks wrong with these models on these seeds, each with its likely fix.

    If nothing looks wrong, each model runs at most once, and not at all if its `answers` are
    given. `known` has the causes that a comparison has found already, by model, and `ranked` is
    what `misfed` has left there for these seeds.
    """
    setup, heads = answer_setup(ensemble), ensemble.heads
    if (sample := _sample(ensemble, batch, labels)) is None:
        return []
    chosen, labels = sample
    batch = batch[chosen]
    said = [head.answers(batch) for head in heads] if answers is None else answers[:, chosen]
    predictions = [setup.predictions(each) for each in said]
    symptoms = setup.symptoms(predictions, labels)
    if not any(symptoms):
        return []
    fixes = [(known or {}).get(at) for at in range(len(heads))]
    if not any(fixes):
        ranked = ranked or _rankings(ensemble, batch, labels)
        fixes = list(map(_fix, ranked)) or [None] * len(heads)
    if not any(fixes):
        fixes = setup.other_causes(predictions, labels)
    where = "" if ensemble.name is None else f", in its output {ensemble.name!r},"
    warnings: dict[str, str] = {}
    for head, symptom, fix in zip(heads, symptoms, fixes, strict=True):
        # Once one model's fix explains the disagreement, the model it disagreed with is cleared.
        if symptom and (fix or (symptom.is_grave and not any(fixes))):
            warnings.setdefault(f"{head.name}{where} {symptom.text}", fix or _NO_FIX)
    return [f"{symptom}. {fix}" for symptom, fix in warnings.items()]


def misfed(
    ensemble: Ensemble,
    batch: Array,
    labels: Sequence[Label | None] | None,
    answers: Answers,
    ranked: list[Ranking],
) -> str | None:
    """Advice, if the labels show that the ensemble's one model does clearly better under other
    preprocessing. It may well score too high as it is to show any symptom. The
    trials are added to `ranked`."""
    chosen, labels = _sample(ensemble, batch, labels) or (None, None)
    if chosen is None or labels is None:
        return None
    setup = answer_setup(ensemble)
    known = [at for at, label in enumerate(labels) if label is not None]
    truths = setup.truths([label for label in labels if label is not None])
    score = setup.by_labels().score(setup.predictions(setup.kept(answers[chosen][known])), truths)
    least = max(_CLEAR_GAIN, _LUCK / math.sqrt(len(known)))
    if score + least > 1:
        return None
    ranked += _rankings(ensemble, batch[chosen], labels)
    return _fix(ranked[0], least, "The reference's") if ranked else None


def _sample(
    ensemble: Ensemble, batch: Array, labels: Sequence[Label | None] | None
) -> tuple[Array, Sequence[Label | None] | None] | None:
    """The rows to judge by, if there are enough, and their labels, if there are enough of those."""
    count = min(len(batch), sample_size(ensemble.models[0].space), _MAX_SEEDS)
    if count < _MIN_SEEDS or not answer_setup(ensemble).checks_health:
        return None
    chosen = np.random.default_rng(0).permutation(len(batch))[:count]
    if labels is not None:
        labels = [labels[at] for at in chosen.tolist()]
        labels = labels if count - labels.count(None) >= _MIN_SEEDS else None
    return chosen, labels


def _rankings(
    ensemble: Ensemble, batch: Array, labels: Sequence[Label | None] | None
) -> list[Ranking]:
    models = ensemble.models
    if len(models) == 1 and labels is None:  # there is nothing to score a convention against
        return []
    conventions = [[Convention("as configured"), *conventions_for(m, batch)] for m in models]
    if max(map(len, conventions)) == 1:
        return []
    return rank_conventions(ensemble, conventions, batch, labels)


def _fix(ranking: Ranking, least: float = _CLEAR_GAIN, subject: str = "Its") -> str | None:
    best = ranking.chosen
    present = next(trial for trial in ranking.trials if not trial.convention.keys)
    if best.score < max(present.score + max(least, 2 * ranking.tie), WORKS):
        return None
    gain = f"{ranking.measure.name} goes from {max(present.score, 0):.0%} to {best.score:.0%}"
    return preprocessing_advice(best.convention, gain, subject)


def preprocessing_advice(convention: Convention, gain: str, subject: str = "Its") -> str:
    """`gain` says what improves with the convention."""
    if convention.fitted:
        advice = "give it the mean and std of its training data, or run dxonnx init"
    else:
        keys = ", ".join(f"{k} = {toml_value(v)}" for k, v in convention.keys.items())
        advice = f"set just {keys} in its [[models]] entry, or run dxonnx init"
    return f"{subject} preprocessing is probably wrong: with {convention.name}, {gain}; {advice}."
