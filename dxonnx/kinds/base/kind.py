"""The record of one kind of answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.truth import Labels
from dxonnx.kinds.base.objective import Objective
from dxonnx.kinds.base.recogniser import Recogniser
from dxonnx.kinds.base.setup import AnswerSetup
from dxonnx.kinds.base.tally import Tally
from dxonnx.kinds.base.target import Target
from dxonnx.kinds.base.view import AnswerView
from dxonnx.kinds.base.wording import Presenter
from dxonnx.portable.oracles.base import Oracle


@dataclass(frozen=True)
class AnswerKind:
    """All that is particular to one kind of answer. The defaults suit any kind."""

    recogniser: Recogniser  # finds it among a model's outputs, and builds its decoder
    oracle: type[Oracle]
    objective: type[Objective[Any]] = Objective  # what a search lowers
    wording: type[Presenter[Any]] = Presenter
    view: type[AnswerView] = AnswerView
    tally: type[Tally] = Tally  # what it adds to a comparison
    setup: type[AnswerSetup[Any]] = AnswerSetup  # for `init` and the check of health
    # From the seeds, the names of the classes and their number, each seed's true answer.
    labels: Callable[[Seeds, Sequence[str], int], Labels | None] | None = None
    target: type[Target[Any]] | None = None  # for `retrain` and `trace`
