"""Prove a claim for every box of a constraint, with the untouched files as the judge."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from dxonnx.backends.gradients.device import torch_threads
from dxonnx.core.records.findings import Result
from dxonnx.inputs.constraints.base import Constraint
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Array
from dxonnx.store.confirm import Seed, confirm
from dxonnx.store.proof import Method
from dxonnx.tools.prove.allowed import Box, points_at
from dxonnx.tools.prove.bounds import Net
from dxonnx.tools.prove.branching import Solver
from dxonnx.tools.prove.circuit import NotCovered
from dxonnx.tools.prove.claims import Claim
from dxonnx.tools.prove.clock import Deadline
from dxonnx.tools.prove.ranges import outputs_at, ranges_of
from dxonnx.tools.prove.verdict import Verdict

_PROPOSALS = 4  # of a batch's best counterexamples, for the runtime to try
_BOUNDS_SECONDS = 2  # that the first bounds get, however short the seed's time is


class Bounder:
    """Raises NotCovered, here and for any seed."""

    def __init__(self, ensemble: Ensemble, margin: float) -> None:
        self._ensemble, self._claim = ensemble, Claim(ensemble, margin)
        self._net = Net(self._claim.circuit)

    # The steps are many and small, so on a busy machine threads spend a seed's time waiting.
    @torch_threads(1)
    @torch.inference_mode()
    def prove(
        self, constraint: Constraint, boxes: Iterable[Box], seed: Seed, tag: str, deadline: Deadline
    ) -> Verdict:
        space, found = constraint.space, list[Result]()
        whole = torch.tensor(np.broadcast_to(getattr(space, "whole", False), space.shape)).flatten()
        on_seed, patience = self._ensemble.verdict(seed.value[None]), Deadline(_BOUNDS_SECONDS)

        def propose(values: Tensor) -> bool:
            values = values[:_PROPOSALS].reshape(-1, *space.shape)
            if (points := points_at(constraint, seed.value, values.numpy())) is not None:
                seeds = [seed] * len(points)
                found.extend(filter(None, confirm(self._ensemble, constraint, tag, seeds, points)))
            return bool(found)

        method: Method = "bounds"
        for number, box in enumerate(boxes):
            if not np.isfinite(box).all():
                raise NotCovered("its values have no finite limits")
            if number and deadline.has_passed:
                return Verdict("open", reason="--seed-time ran out with places or ranges left")
            if not number:
                self._check(seed, box, space.dtype, patience)
            low, high = (torch.from_numpy(each.reshape(1, -1)) for each in box)
            ranges = ranges_of(self._net, low, high, max(patience, deadline))
            solver = Solver(self._net, ranges, whole, propose)
            for queries in self._claim.queries(on_seed[:, 0], solver.survivors):
                is_late = deadline.has_passed and patience.has_passed
                result = "open" if is_late else solver.solve(queries, deadline)
                if result == "found":
                    return Verdict("found", "branching", results=found[:1])
                if result == "open" and not deadline.has_passed:
                    return Verdict("open", reason="it is too near a split to tell, given rounding")
                if result == "open":
                    return Verdict("open", reason="--seed-time ran out in branch and bound")
                method = "branching" if result == "branching" else method
        return Verdict("proved", method)

    def _check(self, seed: Seed, box: Box, dtype: np.dtype[np.generic], deadline: Deadline) -> None:
        """A proof is about the circuit, so the runtime must be seen to compute the same thing."""
        coins = np.random.default_rng(seed.index).random((2, *box[0].shape)) < 0.5
        inputs: Array = np.array([seed.value, *np.where(coins, *box)]).astype(dtype)
        points = torch.from_numpy(inputs.reshape(len(inputs), -1).astype(np.float64))
        low, high = (each.numpy() for each in outputs_at(self._net, points, deadline))
        if not self._claim.admits(self._ensemble.verdict(inputs), low, high):
            raise NotCovered("the runtime departs from the graph by more than rounding explains")
