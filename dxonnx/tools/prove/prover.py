"""The stages after the search, for one seed at a time: its settings, bounds, and branching."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, get_args

from dxonnx.inputs.constraints.base import Constraint
from dxonnx.model.ensemble import Ensemble
from dxonnx.store.confirm import Seed
from dxonnx.store.proof import Method
from dxonnx.tools.prove.allowed import boxes_of, settings_of
from dxonnx.tools.prove.circuit import NotCovered
from dxonnx.tools.prove.clock import Deadline
from dxonnx.tools.prove.trying import try_all
from dxonnx.tools.prove.verdict import Verdict

if TYPE_CHECKING:
    from dxonnx.tools.prove.bounding import Bounder

_FEW = 2**12  # settings: trying these costs about as much as bounds, and assumes less


class Prover:
    """A `margin` of 0 allows no difference at all."""

    def __init__(
        self, ensembles: Sequence[Ensemble], constraints: Sequence[Constraint], margin: float
    ) -> None:
        self._ensembles, self._constraints, self._margin = ensembles, constraints, margin
        self._bounders: dict[int, Bounder | NotCovered] = {}
        heads = (head for each in ensembles for head in each.heads)
        self._unsteady = next((head.name for head in heads if not head.is_repeatable), None)

    def decide(self, seeds: Sequence[Seed], seconds: float) -> Verdict:
        """`seeds` is the one seed, with the answers of each head."""
        if self._unsteady:
            reason = f"{self._unsteady}: its output changes between identical calls"
            return Verdict("open", reason=reason)
        verdicts, tasks = list[Verdict](), len(self._constraints) * len(seeds)
        for constraint in self._constraints:
            for head, seed in enumerate(seeds):
                tag = f"{len(verdicts) + 1}-{constraint.name}"
                verdicts.append(self._attempt(constraint, head, seed, tag, seconds / tasks))
                if verdicts[-1].outcome == "found":
                    return verdicts[-1]
        results = [result for each in verdicts for result in each.results]
        if reasons := [each.reason or "" for each in verdicts if each.outcome != "proved"]:
            return Verdict("open", reason="; ".join(dict.fromkeys(reasons)), results=results)
        return Verdict(
            "proved", max((each.method for each in verdicts), key=get_args(Method).index)
        )

    def _attempt(
        self, constraint: Constraint, head: int, seed: Seed, tag: str, seconds: float
    ) -> Verdict:
        settings, boxes = settings_of(constraint, seed.value), boxes_of(constraint, seed.value)
        reason = f"{constraint.spec} has too many settings to try, and is no box of values"
        verdict, deadline = Verdict("open", reason=reason), Deadline(seconds)
        if boxes is not None and not (settings and settings.count <= _FEW):
            try:
                bounder = self._bounder(head)
                deadline = Deadline(seconds)  # reading the graphs is no part of a seed's time
                verdict = bounder.prove(constraint, boxes, seed, tag, deadline)
            except NotCovered as error:
                verdict = Verdict("open", reason=str(error))
            if verdict.outcome != "open" or deadline.has_passed:
                return verdict
        if settings is None:
            return verdict
        ensemble = self._ensembles[head]
        return try_all(ensemble, constraint, settings, seed, self._margin, tag, deadline)

    def _bounder(self, head: int) -> "Bounder":
        from dxonnx.tools.prove.bounding import Bounder  # which loads torch and ONNX

        if head not in self._bounders:
            try:
                self._bounders[head] = Bounder(self._ensembles[head], self._margin)
            except NotCovered as error:
                self._bounders[head] = error
        if isinstance(known := self._bounders[head], NotCovered):
            raise known.with_traceback(None)
        return known
