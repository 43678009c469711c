"""A set of labels per answer, with each model's probability for the label that splits them."""

from collections.abc import Sequence

import numpy as np

from dxonnx.core.records.findings import Disagreement, Finding, Prediction
from dxonnx.core.words import number, percent
from dxonnx.kinds.base.wording import Row
from dxonnx.kinds.rows.wording import ScorePresenter
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.labels import MultiLabel, sigmoid

_SHOWN_LABELS = 5


class LabelPresenter(ScorePresenter[MultiLabel]):
    role = "scores"
    accuracy = "All labels right"
    accuracy_in_full = "Whole set of labels right"
    scale = "Probability"
    noun = "label"

    def relevance(self, answers: Answers) -> Array:
        return self.oracle.split_by_label(answers)

    def as_recorded(self, finding: Finding, predictions: list[Prediction]) -> bool:
        """Some other label may lie within rounding of the threshold, so only the deciding one
        has to be as it was."""
        label = self._deciding_label(finding)
        now, then = (
            [label in _set(p) for p in each] for each in (predictions, finding.predictions)
        )
        return now == then

    def conflicts(self, record: Disagreement) -> Array:
        sets = [_set(each) for each in record.predictions]
        return np.array([[one != other for other in sets] for one in sets])

    def fits(self, prediction: Prediction) -> bool:
        return isinstance(prediction, list) and all(isinstance(at, int) for at in prediction)

    def rule(self, min_margin: float) -> str:
        return (
            f"A label is on above a probability of {number(self.oracle.threshold)}. Different "
            f"means that some label is on in one answer and off in another, each by at least "
            f"{number(min_margin)} on the logit scale."
        )

    def describe(self, prediction: Prediction) -> str:
        names = [self.name(label) for label in sorted(_set(prediction))]
        parts = names[:_SHOWN_LABELS]
        if more := len(names) - len(parts):
            parts.append(f"{more} more")
        return " + ".join(parts) or "no label"

    def grouping(self, models: int) -> str:
        return "label"

    def subject(self, finding: Finding) -> str:
        label = self._deciding_label(finding)
        return "" if label is None else self.name(label)

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        if (label := self._deciding_label(finding)) is None:
            return super().pattern(finding, names)
        on = [label in _set(each) for each in finding.sides]
        alone = 0 if len(names) == 1 else finding.dissenter
        if alone is not None:
            return f"{self.name(label)} turns {'on' if on[alone] else 'off'}"
        holders = " and ".join(name for name, has in zip(names, on, strict=True) if has)
        return f"{self.name(label)} only in {holders}"

    def rows(self, finding: Finding) -> list[Row]:
        """Only the deciding label, which a long list of the others would hide."""
        if (label := self._deciding_label(finding)) is None:
            return super().rows(finding)
        before, after = (
            ["on" if label in _set(each) else "off" for each in predictions]
            for predictions in (finding.seed_predictions, finding.predictions)
        )
        states = list(zip(before or ["–"] * len(after), after, strict=True))
        if label not in finding.outputs:
            return [Row(*pair) for pair in states]
        shares = sigmoid(np.array(finding.scores)[:, finding.outputs.index(label)]).tolist()
        return [
            Row(*pair, (0, share), percent(min(max(share, 0.0001), 0.9999)))
            for pair, share in zip(states, shares, strict=True)
        ]

    def _deciding_label(self, finding: Finding) -> int | None:
        """Of the labels that split the answers, the one that does so most clearly."""
        sets = [_set(each) for each in finding.sides]
        split = sorted(set.union(*sets) - set.intersection(*sets))
        leads = np.abs(np.array(finding.scores) - self.oracle.cut).min(axis=0, initial=np.inf)
        clarity = dict(zip(finding.outputs, np.ravel(leads).tolist(), strict=False))
        return max(split, key=lambda label: clarity.get(label, -1.0), default=None)


def _set(prediction: Prediction) -> set[int]:
    return {int(label) for label in prediction} if isinstance(prediction, list) else set()
