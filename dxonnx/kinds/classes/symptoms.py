"""Signs that a classifier is set up wrongly. A class of -1 is NaN, or a label that is unknown."""

import math

import numpy as np

from dxonnx.kinds.base.setup import Symptom
from dxonnx.kinds.rows.advice import order_advice
from dxonnx.portable.arrays import Array

STUCK = 0.95  # the share of one class that counts as everything


def top_share(classes: Array) -> float:
    """The share of the commonest class."""
    return float(np.unique(classes, return_counts=True)[1].max() / len(classes))


def symptom(
    index: int, predictions: list[Array], labels: Array | None, width: int
) -> Symptom | None:
    own = predictions[index]
    others = predictions[:index] + predictions[index + 1 :]
    count = len(own)
    noise = 0.5 / math.sqrt(count)
    if (own < 0).mean() > 0.5:
        return Symptom(f"gives NaN or infinity for {(own < 0).mean():.0%} of {count} seeds", True)
    commonest = np.bincount(own[own >= 0]).argmax()
    references = others if labels is None else [labels[labels >= 0]]
    if top_share(own) >= STUCK and any((each == commonest).mean() < 0.7 for each in references):
        return Symptom(f"gives class {commonest} for {top_share(own):.0%} of {count} seeds", True)
    # Sound models with hundreds of classes differ on up to a third of ordinary inputs.
    plausible = 0.12 if width <= 100 else 0.3
    if labels is not None:
        accuracies = [(each == labels)[labels >= 0].mean() for each in predictions]
        own_accuracy, best = accuracies[index], max(accuracies)
        if own_accuracy < best - plausible - noise:
            text = f"is right on {own_accuracy:.0%} of the seeds, and another model on {best:.0%}"
            return Symptom(text, own_accuracy < best - 0.3 - noise)
        if own_accuracy < 0.5 - noise or (width <= 100 and own_accuracy < 0.7 - noise):
            text = f"is right on only {own_accuracy:.0%} of the seeds"
            return Symptom(text, own_accuracy < min(2 / width + 0.05, 0.5))
        return None
    rates = [float((own != other).mean()) for other in others]
    if rates and max(rates) > plausible + noise:
        rate = min(rates) if min(rates) > plausible else max(rates)
        whom = "every other model" if rate == min(rates) and len(rates) > 1 else "another model"
        text = f"disagrees with {whom} on {rate:.0%} of {count} unchanged seeds"
        return Symptom(text, min(rates) > 0.5 + noise)
    return None


def reordering(index: int, predictions: list[Array], labels: Array | None) -> str | None:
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
    return order_advice(meaning) if any(each != to for each, to in meaning.items()) else None
