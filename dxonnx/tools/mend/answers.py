"""Each head's answers on the chosen seeds, from the reference or from a trial."""

import copy
from collections.abc import Sequence

from dxonnx.backends.onnx.runtime import Session
from dxonnx.kinds.tokens.continuations import continued, followed
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.tokens import NextToken


class Answerer:
    """As in `compare`, a generator is fed the reference's continuation of each seed."""

    def __init__(self, ensembles: Sequence[Ensemble], seeds: Array) -> None:
        self._ensembles = ensembles
        self._continuations = {
            at: (continued(each.heads[0], seeds, each.oracle.tokens)["fed"], each.oracle.tokens)
            for at, each in enumerate(ensembles)
            if isinstance(each.oracle, NextToken)
        }

    def __call__(self, model: Model, place: int, inputs: Array, rows: Array) -> list[Answers]:
        """`place` is 0 for the reference and 1 for a trial. `rows` gives each input's seed."""
        outputs = model.run(inputs) if len(self._continuations) < len(self._ensembles) else []
        answers = []
        for at, ensemble in enumerate(self._ensembles):
            head = copy.copy(ensemble.heads[place])
            if at in self._continuations:
                head.model, (texts, tokens) = model, self._continuations[at]
                answers.append(followed(head, inputs, texts[rows].tolist(), tokens))
            else:
                answers.append(head.decode(outputs, inputs))
        return answers


def standing_in(model: Model, session: Session) -> Model:
    """The candidate, fed and read as always, but computed by another session."""
    twin = copy.copy(model)
    twin.network = copy.copy(model.network)
    twin.network.backend = copy.copy(model.network.backend)
    twin.network.backend.run = session.run  # type: ignore[method-assign]
    return twin
