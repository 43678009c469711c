"""One number per answer, or a row of them."""

from collections.abc import Mapping, Sequence

import numpy as np

from dxonnx.core.records.findings import Disagreement, Finding, Prediction
from dxonnx.core.words import number
from dxonnx.kinds.base.wording import Row
from dxonnx.kinds.rows.wording import ScorePresenter
from dxonnx.portable.arrays import Answers, Array, Json, pack, stack
from dxonnx.portable.oracles.distance import Distance

_LONGEST_ROW = 256  # of a longer one, a record holds only the outputs that decide


class ValuePresenter(ScorePresenter[Distance]):
    role = "values"
    accuracy = "Near label"
    accuracy_in_full = "Within tolerance of the label"
    abridges = True
    error = "lies beyond the tolerance from"
    scale = "Value"
    signed = True

    def relevance(self, answers: Answers) -> Array:
        return self.oracle.excess_by_output(answers)

    def accounts(self, answers: Answers, on_seeds: Answers | None) -> list[Json]:
        if not self.needs_file(answers):
            return super().accounts(answers, on_seeds)
        outputs = self.deciding(answers)

        def cut(whole: Answers) -> Answers:
            return stack([pack(values=np.take_along_axis(v, outputs, 1)) for v in whole["values"]])

        accounts = super().accounts(cut(answers), None if on_seeds is None else cut(on_seeds))
        pairs = zip(accounts, outputs.tolist(), strict=True)
        return [account | {"outputs": own} for account, own in pairs]

    def needs_file(self, answers: Answers) -> bool:
        return answers["values"].shape[-1] > _LONGEST_ROW

    def in_full(self, arrays: Mapping[str, Array]) -> Json:
        fields = {"predictions": "values", "seed_predictions": "seed_values"}
        return {field: arrays[role].tolist() for field, role in fields.items() if role in arrays}

    def conflicts(self, record: Disagreement) -> Array:
        if record.conflicts is not None:
            return super().conflicts(record)
        values = _table(record.predictions)
        above: Array = self.oracle.excess(values[:, None], values).max(axis=-1) > 0
        return above | above.T

    def fits(self, prediction: Prediction) -> bool:
        return not isinstance(prediction, str) and prediction != []

    def rule(self, min_margin: float) -> str:
        return f"Different means more than {number(self.oracle.tolerance)} apart."

    def grouping(self, models: int) -> str:
        if models == 1:
            return "whether its answer rises or falls"
        return "which model lies above the others, or below"

    def subject(self, finding: Finding) -> str:
        return _widest(finding)[1].capitalize()

    def pattern(self, finding: Finding, names: Sequence[str]) -> str:
        column, output = _widest(finding)
        values = _table(finding.sides)[:, column]
        where = f" in {output}" if output else ""
        if len(names) == 1:
            return f"{'rises' if values[0] > values[1] else 'falls'}{where}"
        if (alone := finding.dissenter) is None:
            return f"{names[int(values.argmax())]} above {names[int(values.argmin())]}{where}"
        return f"{'above' if values[alone] > np.median(values) else 'below'} the others{where}"

    def rows(self, finding: Finding) -> list[Row]:
        """Bars run from zero, so that angles to opposite sides point opposite ways."""
        column, _ = _widest(finding)
        values = _table(finding.predictions)[:, column]
        seen = _table(finding.seed_predictions)[:, column] if finding.seed_predictions else None
        reach = 2 * float(abs(values).max()) or 1.0
        return [
            Row(
                "–" if seen is None else number(seen[model]),
                number(value),
                (0.5 + min(value, 0) / reach, 0.5 + max(value, 0) / reach),
            )
            for model, value in enumerate(values.tolist())
        ]


class AnglePresenter(ValuePresenter):
    scale = "Angle"

    def rule(self, min_margin: float) -> str:
        return super().rule(min_margin).removesuffix(".") + " and not all to the same side."


def _table(predictions: Sequence[Prediction]) -> Array:
    return np.array(predictions, float).reshape(len(predictions), -1)


def _widest(finding: Finding) -> tuple[int, str]:
    """The column in which the recorded values lie furthest apart, and its name among several."""
    values = _table(finding.sides)
    column = int(np.ptp(values, axis=0).argmax())
    is_cut = finding.answers_file is not None and column < len(finding.outputs)
    output = finding.outputs[column] if is_cut else column
    return column, f"output {output}" if values.shape[1] > 1 else ""
