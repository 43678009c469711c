"""One class per answer: scored by accuracy or by agreement, and then by log loss."""

from collections.abc import Sequence

import numpy as np

from dxonnx.core.config import Rule
from dxonnx.core.errors import ModelError, SeedError
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.classes import numeric_labels
from dxonnx.kinds.base.setup import WORKS, AnswerSetup, Measure, Symptom
from dxonnx.kinds.classes.recogniser import ClassRecogniser
from dxonnx.kinds.classes.symptoms import STUCK, reordering, symptom, top_share
from dxonnx.kinds.values.recogniser import ValueRecogniser
from dxonnx.kinds.values.setup import concordance
from dxonnx.model.head import Head
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Answers, Array, Json, Label, is_broken
from dxonnx.portable.decoders.classes import Classes
from dxonnx.portable.oracles.argmax import Argmax

_PLAIN_AGREEMENT = "agreement"
_VALUE_SAMPLES = 64
_BACKGROUND = "It has one class more than the others; its first was taken as the background."


class ClassSetup(AnswerSetup[Argmax]):
    """A prediction is a class, or -1 where the model gave NaN."""

    slack = 0.05
    checks_health = True

    @classmethod
    def reconcile(cls, models: Sequence[Model], heads: Sequence[str]) -> list[tuple[Json, str]]:
        """Drops class 0 of the models with one class more, as TensorFlow Hub's have."""
        read = ClassRecogniser().decoder
        widths = [read(*pair, "argmax").width for pair in zip(models, heads, strict=True)]
        fewest, most = min(widths), max(widths)
        if most > fewest + 1:
            wide, narrow = (models[widths.index(width)].file.path for width in (most, fewest))
            raise ModelError(
                f"{wide} has {most} classes and {narrow} has {fewest}; to audit them together, "
                "write a class_map for each by hand"
            )
        shifted = {"class_map": tuple(range(-1, fewest))}, _BACKGROUND
        return [shifted if width > fewest else ({}, "") for width in widths]

    def better_rule(self, sample: Array, labelled: Seeds | None) -> Rule | None:
        """One number may be a predicted value rather than a binary classifier's logit."""
        heads = self.ensemble.heads
        if not all(isinstance(h.decoder, Classes) and h.decoder.is_binary for h in heads):
            return None
        if labelled is not None and labelled.labels_path is not None:
            are_values = _are_values(labelled)
        else:
            are_values = not any(_is_probability(h, sample[:_VALUE_SAMPLES]) for h in heads)
        return Rule(kind="distance", tolerance=1) if are_values else None  # until it is measured

    def oracle_lines(self, keys: Json, reason: str | None) -> list[str]:
        return [
            'kind = "argmax"  # "argmin" if the lowest score wins; "distance" for predicted values',
            '# class_names = "classes.txt"  # one name per line',
        ]

    def predictions(self, answers: Answers) -> Array:
        return np.where(is_broken(answers), -1, self.oracle.predictions(answers))

    def truths(self, labels: Sequence[Label | None]) -> Array:
        return np.array([-1 if label is None else label for label in labels])

    def by_labels(self) -> Measure:
        works = 0.75 if self.width == 2 else WORKS
        return Measure("accuracy", _agreement, 0.004, labelled=True, works=works)

    def by_agreement(self) -> list[Measure]:
        """Models that all collapse to one class agree perfectly, but no more than by chance.
        If nothing varied agrees, though, the seeds may be of one class."""
        return [
            Measure("agreement beyond chance", _kappa, 0.01),
            Measure(_PLAIN_AGREEMENT, _agreement, 0.01),
        ]

    def consensus(self, predictions: Sequence[Array]) -> Array:
        """Right answers coincide across models and conventions, and wrong ones scatter."""
        votes = np.zeros((len(predictions[0]), self.width))
        for classes in predictions:
            votes[np.arange(len(classes)), classes] += (classes >= 0) * (1.01 - top_share(classes))
        return votes.argmax(1)

    def loss(self, answers: Answers, truths: Sequence[Array]) -> float:
        """A wrong scale often keeps the classes, but leaves the model too sure or too unsure."""
        scores = np.nan_to_num(self.oracle.logits(answers))
        log_p = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        return float(-np.mean([log_p[np.arange(len(truth)), truth] for truth in truths]))

    def resemblance(self, first: Answers, second: Answers) -> float:
        """Good models agree on the winner, but only copies on how far behind the others are."""
        scores = [np.nan_to_num(self.oracle.logits(each)) for each in (first, second)]
        winners = scores[0].argmax(1, keepdims=True)
        losers = np.arange(self.width) != winners
        gaps = [(s - np.take_along_axis(s, winners, 1))[losers][:, None] for s in scores]
        # Probabilities in 8 bits cannot show a gap of more than about 5.
        return max(concordance(*(each.clip(-most, most) for each in gaps)) for most in (5, 1e6))

    def doubt(self, measure: Measure, predictions: Array, labels: Array | None) -> str | None:
        if labels is None and measure.name != _PLAIN_AGREEMENT:
            return None
        if top_share(predictions if labels is None else labels) > STUCK:
            return "The seeds seem to be of one class, which a model fed wrongly can also give."
        return None

    def symptoms(
        self, predictions: Sequence[Array], labels: Sequence[Label | None] | None
    ) -> list[Symptom | None]:
        truths = None if labels is None else self.truths(labels)
        return [symptom(at, [*predictions], truths, self.width) for at in range(len(predictions))]

    def other_causes(
        self, predictions: Sequence[Array], labels: Sequence[Label | None] | None
    ) -> list[str | None]:
        truths = None if labels is None else self.truths(labels)
        return [reordering(at, [*predictions], truths) for at in range(len(predictions))]


def _are_values(seeds: Seeds) -> bool:
    try:
        labels = np.asarray(numeric_labels(seeds))
    except SeedError:  # names of classes
        return False
    return not np.isin(labels[np.isfinite(labels)], (-1, 0, 1)).all()


def _is_probability(head: Head, sample: Array) -> bool:
    if isinstance(head.decoder, Classes) and head.decoder.kind == "logits":
        return False
    decoder = ValueRecogniser().decoder(head.model, head.decoder.outputs[0], "distance")
    values = Head(head.model, decoder).answers(sample)["values"]
    return not ((values < 0) | (values > 1)).any()


def _agreement(classes: Array, truth: Array) -> float:
    return float(np.mean((classes == truth) & (classes >= 0)))


def _kappa(classes: Array, truth: Array) -> float:
    """Cohen's kappa."""
    length = max(classes.max(), truth.max()) + 2
    first, second = (np.bincount(each + 1, minlength=length)[1:] for each in (classes, truth))
    chance = float(first @ second) / len(truth) ** 2
    return (_agreement(classes, truth) - chance) / (1 - chance) if chance < 1 else 0.0
