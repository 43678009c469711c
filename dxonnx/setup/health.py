"""Warn when the disagreement looks like a mistake in the set-up rather than in a model."""

import math
from collections.abc import Sequence

import numpy as np

from dxonnx.model import Ensemble, Head
from dxonnx.setup.candidates import Convention, candidates
from dxonnx.setup.conventions import Ranking, predict, rank_conventions, sample_size, top_share
from dxonnx.setup.toml_text import toml_value
from dxonnx.types import Array, Label

_MIN_SEEDS, _MAX_SEEDS = 8, 256
_STUCK = 0.95  # the share of one class that counts as everything
_CLEAR_GAIN = 0.1
_NO_FIX = "Check its divide, mean, std and channel_order, and its order of classes."


def health_warnings(
    ensemble: Ensemble, batch: Array, known: Sequence[Label | None] | None
) -> list[str]:
    """What looks wrong with these classifiers on these seeds, each with its likely fix.

    `labels` are classes, with -1 for unknown. If nothing looks wrong, each model runs once.
    """
    if ensemble.oracle.reads != "classes":
        return []
    models, lowest_wins = ensemble.heads, ensemble.rule.kind == "argmin"
    labels = None if known is None else np.array([-1 if each is None else each for each in known])
    count = min(len(batch), sample_size(models[0].model.space), _MAX_SEEDS)
    if count < _MIN_SEEDS:
        return []
    chosen = np.random.default_rng(0).permutation(len(batch))[:count]
    batch = batch[chosen]
    if labels is not None:
        labels = labels[chosen] if (labels[chosen] >= 0).sum() >= _MIN_SEEDS else None
    predictions = [
        predict(model.answers(batch)["scores"] * (-1 if lowest_wins else 1)) for model in models
    ]
    symptoms = [_symptom(index, models, predictions, labels) for index in range(len(models))]
    if not any(symptoms):
        return []
    conventions = [[Convention("as configured"), *candidates(model, batch)] for model in models]
    rankings = rank_conventions(models, conventions, batch, labels, lowest_wins=lowest_wins)
    fixes = [_fix(ranking) for ranking in rankings]
    if not any(fixes):
        fixes = [_reordering(index, predictions, labels) for index in range(len(models))]
    warnings: dict[str, str] = {}
    for model, symptom, fix in zip(models, symptoms, fixes, strict=True):
        # Once one model's fix explains the disagreement, the model it disagreed with is cleared.
        if symptom and (fix or (symptom[1] and not any(fixes))):
            warnings.setdefault(f"{model.name} {symptom[0]}", fix or _NO_FIX)
    return [f"{symptom}. {fix}" for symptom, fix in warnings.items()]


def _symptom(
    index: int, models: Sequence[Head], predictions: list[Array], labels: Array | None
) -> tuple[str, bool] | None:
    """What is odd about one model, and whether it deserves a warning even with no fix in sight."""
    own = predictions[index]
    others = predictions[:index] + predictions[index + 1 :]
    count, width = len(own), models[index].decoder.width
    noise = 0.5 / math.sqrt(count)
    if (own < 0).mean() > 0.5:
        return f"gives NaN or infinity for {(own < 0).mean():.0%} of {count} seeds", True
    commonest = np.bincount(own[own >= 0]).argmax()
    references = others if labels is None else [labels[labels >= 0]]
    if top_share(own) >= _STUCK and any((each == commonest).mean() < 0.7 for each in references):
        return f"gives class {commonest} for {top_share(own):.0%} of {count} seeds", True
    # Sound models with hundreds of classes differ on up to a third of ordinary inputs.
    plausible = 0.12 if width <= 100 else 0.3
    if labels is not None:
        accuracies = [(each == labels)[labels >= 0].mean() for each in predictions]
        own_accuracy, best = accuracies[index], max(accuracies)
        if own_accuracy < best - plausible - noise:
            text = f"is right on {own_accuracy:.0%} of the seeds, and another model on {best:.0%}"
            return text, own_accuracy < best - 0.3 - noise
        if own_accuracy < 0.5 - noise or (width <= 100 and own_accuracy < 0.7 - noise):
            text = f"is right on only {own_accuracy:.0%} of the seeds"
            return text, own_accuracy < min(2 / width + 0.05, 0.5)
        return None
    rates = [float((own != other).mean()) for other in others]
    if rates and max(rates) > plausible + noise:
        rate = min(rates) if min(rates) > plausible else max(rates)
        whom = "every other model" if rate == min(rates) and len(rates) > 1 else "another model"
        text = f"disagrees with {whom} on {rate:.0%} of {count} unchanged seeds"
        return text, min(rates) > 0.5 + noise
    return None


def _fix(ranking: Ranking) -> str | None:
    best = ranking.chosen
    present = next(trial for trial in ranking.trials if not trial.convention.keys)
    if best.score < max(present.score + max(_CLEAR_GAIN, 2 * ranking.tie), 0.5):
        return None
    gain = f"{ranking.measure} goes from {max(present.score, 0):.0%} to {best.score:.0%}"
    if best.convention.fitted:
        advice = "give it the mean and std of its training data, or run dxonnx init"
    else:
        keys = ", ".join(f"{k} = {toml_value(v)}" for k, v in best.convention.keys.items())
        advice = f"set just {keys} in its [[models]] entry, or run dxonnx init"
    return f"Its preprocessing is probably wrong: with {best.convention.name}, {gain}; {advice}."


def _reordering(index: int, predictions: list[Array], labels: Array | None) -> str | None:
    """Notice a model that tells the classes apart, but numbers them differently."""
    own = predictions[index]
    truth = predictions[0] if labels is None else labels
    if labels is None and len(predictions) > 2:  # the model that is most like the rest
        truth = max(predictions, key=lambda one: sum((one == p).sum() for p in predictions))
    known = (own >= 0) & (truth >= 0)
    own, truth = own[known], truth[known]
    classes = np.unique(own).tolist()
    if len(classes) < 2 or len(own) < 4 * len(classes):
        return None
    meaning = {each: int(np.bincount(truth[own == each]).argmax()) for each in classes}
    renumbered = np.array([meaning[each] for each in own.tolist()])
    if len(set(meaning.values())) < len(meaning) or (renumbered == truth).mean() < 0.85:
        return None
    moved = [f"its {each} is {to}" for each, to in meaning.items() if each != to]
    if not moved:
        return None
    shown = ", ".join(moved[:4]) + ", ..." * (len(moved) > 4)
    return f"Its classes seem to be in another order ({shown}); set class_map in its entry."
