"""Predicted values: scored by R² or by concordance, and given a tolerance."""

from collections.abc import Sequence

import numpy as np

from dxonnx.core.config.toml_text import assignments, comment
from dxonnx.kinds.base.setup import AnswerSetup, Measure
from dxonnx.portable.arrays import Answers, Array, Json, Label
from dxonnx.portable.oracles.distance import Distance


class ValueSetup(AnswerSetup[Distance]):
    def oracle_keys(self, predictions: Sequence[Array]) -> Json:
        """A distance that the models seldom exceed on unchanged seeds."""
        values = np.nan_to_num(np.stack(predictions))
        usual_gap = np.quantile(np.ptp(values, axis=0).max(1), 0.95)
        # Twins hardly differ, and a tolerance near zero would report rounding.
        return {"tolerance": float(f"{max(usual_gap, 0.1 * values.std()) or 0.1:.2g}")}

    def oracle_lines(self, keys: Json, reason: str | None) -> list[str]:
        basis = "The models stay this close on 95% of the seeds or more."
        if len(self.ensemble.heads) == 1:
            basis = "This is a tenth of the standard deviation of its values on the seeds."
        return [
            *comment(
                'Each model gives one number, which was taken as a value. "steering" also asks for '
                'opposite signs. If it is a binary classifier\'s logit, use "argmax" with no '
                "tolerance."
            ),
            *assignments({"kind": self.ensemble.rule.kind}),
            *comment(f"{basis} Set the gap that matters."),
            *assignments(keys),
        ]

    def oracle_note(self, keys: Json) -> str:
        name = self.ensemble.name
        what = "The output" if name is None else f"The output {name!r}"
        return f"{what} is taken as a value; check its tolerance, {keys['tolerance']:g}."

    def predictions(self, answers: Answers) -> Array:
        return answers["values"]

    def truths(self, labels: Sequence[Label]) -> Array:
        return np.array(labels, float)

    def by_labels(self) -> Measure:
        return Measure("R²", _r_squared, 0.02, labelled=True, is_share=False)

    def by_agreement(self) -> list[Measure]:
        return [Measure("concordance", concordance, 0.02, is_share=False)]

    def consensus(self, predictions: Sequence[Array]) -> Array:
        return np.median(np.nan_to_num(np.stack(predictions)), axis=0)

    def resemblance(self, first: Answers, second: Answers) -> float:
        values = (np.nan_to_num(each["values"]) for each in (first, second))
        return 1 - 10 * (1 - concordance(*values))  # good regressors are close too


def _r_squared(values: Array, truth: Array) -> float:
    error = np.mean((values[:, 0] - truth) ** 2)
    return float(np.nan_to_num(1 - error / max(truth.var(), 1e-30), nan=-1e30))


def concordance(values: Array, truth: Array) -> float:
    """Lin's concordance correlation: 1 for equal values, 0 if either side is constant."""
    gap = values.mean(0) - truth.mean(0)
    covariance = ((values - values.mean(0)) * (truth - truth.mean(0))).mean(0).sum()
    spread = (values.var(0) + truth.var(0) + gap**2).sum()
    return float(np.nan_to_num(2 * covariance / max(spread, 1e-30), nan=-1))
