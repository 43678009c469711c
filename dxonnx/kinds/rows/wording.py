"""What the presenters share whose answers are one row of numbers."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from dxonnx.core.records.findings import Finding
from dxonnx.kinds.base.wording import OracleT, Presenter
from dxonnx.portable.arrays import Answers, Array, Json

_RECORDED_OUTPUTS = 10


class ScorePresenter(Presenter[OracleT]):
    """A finding records the few outputs that decide it, and each model's numbers for them."""

    role: ClassVar[str]

    @abstractmethod
    def relevance(self, answers: Answers) -> Array:
        """Per input and output: higher for the outputs that decide the matter."""

    def deciding(self, answers: Answers) -> Array:
        return np.sort(np.argsort(-self.relevance(answers))[:, :_RECORDED_OUTPUTS])

    def accounts(self, answers: Answers, on_seeds: Answers | None) -> list[Json]:
        accounts = super().accounts(answers, on_seeds)
        for row, outputs in enumerate(() if on_seeds is None else self.deciding(answers)):
            accounts[row]["outputs"] = outputs.tolist()
            accounts[row]["scores"] = answers[self.role][:, row, outputs].tolist()
        return accounts

    def needs_file(self, answers: Answers) -> bool:
        return False

    def score_difference(self, finding: Finding, answers: Answers) -> float | None:
        scores, outputs = answers[self.role], finding.outputs
        if not (outputs and finding.scores and all(0 <= at < scores.shape[1] for at in outputs)):
            return None
        return float(np.abs(scores[:, outputs] - finding.scores).max())
