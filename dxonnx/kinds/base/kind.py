"""The record of one kind of answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dxonnx.core.records.findings import Continuation
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.truth import Labels
from dxonnx.kinds.base.objective import Objective
from dxonnx.kinds.base.recogniser import Recogniser
from dxonnx.kinds.base.setup import AnswerSetup
from dxonnx.kinds.base.tally import Tally
from dxonnx.kinds.base.target import Target
from dxonnx.kinds.base.view import AnswerView
from dxonnx.kinds.base.wording import Presenter
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Answers, Array, stack
from dxonnx.portable.oracles.base import Oracle


def _each_alone(oracle: Oracle, heads: Sequence[Head], inputs: Array) -> Answers:
    return stack([head.verdict(inputs) for head in heads])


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
    # These take the oracle and some heads, the reference first. The answers on a batch of inputs
    # as a comparison measures them, and what generators write after each:
    as_compared: Callable[[Any, Sequence[Head], Array], Answers] = _each_alone
    continuations: Callable[[Any, Sequence[Head], Array], list[list[Continuation]]] | None = None
