"""Several seeds in one call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dxonnx.audit.compare.calls.caller import Caller, Result
from dxonnx.audit.compare.calls.way import Seen, Way, dynamic_cause
from dxonnx.core.layout import InputSpec
from dxonnx.core.records.comparison import Cause
from dxonnx.portable.arrays import Array, Tensors

_ROWS = 8  # a usual size, and one in which a dynamic scale already comes from an unlike seed


class Batch(Way):
    """A reference that takes one input at a time is the yardstick as it is."""

    name, manner = "batch", "in a batch"

    def __init__(self, reference: Caller, candidate: Caller) -> None:
        super().__init__(reference, candidate)
        batched = {spec.name for spec in reference.held if _batch_axis(reference, spec) is not None}
        is_held = any(spec.name in batched and None not in spec.shape for spec in candidate.held)
        self.is_possible = _takes_batches(candidate) and (candidate.copies > 1 or not is_held)
        # Outputs that cannot be told apart by seed can still be compared whole, between like calls.
        self.key = _takes_batches(reference) and reference.copies == candidate.copies
        if _takes_batches(reference) and not self.is_possible:
            self.obstacle = "It takes one input at a time, whereas the reference takes a batch."

    def run(self, seen: Seen) -> list[Result]:
        caller, results = seen.caller, list(seen.results)
        if not _takes_batches(caller):
            return results
        size = caller.copies if caller.copies > 1 else _ROWS
        for group in caller.encoder.groups(seen.values):
            for rows in np.array_split(group, -(-len(group) // size)):
                feeds = [seen.feeds[row] for row in rows]
                ahead = [_neighbour(caller, feeds[0])] if len(feeds) == 1 else []
                feeds = ahead + feeds
                feeds += feeds[-1:] * (caller.copies - len(feeds))
                whole = caller.run(_joined(caller, feeds))
                for at, row in enumerate(rows.tolist(), len(ahead)):
                    own = self._share(whole, seen.results[row], at, len(feeds), caller.copies)
                    results[row] = caller.unpadded(own, seen.feeds[row])
        return results

    def _share(self, whole: Result, usual: Result, at: int, count: int, copies: int) -> Result:
        """One seed's part of the outputs, in the form that the usual call gives."""
        if isinstance(whole, str) or isinstance(usual, str):
            return whole if isinstance(whole, str) else usual
        parts = {name: _part(whole[name], usual[name], at, count, copies) for name in whole}
        found = {name: part for name, part in parts.items() if part is not None}
        return whole | found if self.key else found

    def cause(self) -> Cause:
        if self.candidate.quantises_dynamically:
            return dynamic_cause("its neighbours in the batch")
        return Cause(
            kind="batch",
            text="Its answer depends on its neighbours in the batch in a way that the reference's "
            "does not. It may have been traced with a batch of one, or normalise over the batch. "
            "Export it again in evaluation mode, with an example of several inputs.",
        )


def _takes_batches(caller: Caller) -> bool:
    if not caller.encoder.batched or caller.copies > 1:
        return caller.encoder.batched
    is_open = all(spec.shape[:1] == (None,) for spec in caller.fed)
    return is_open and all(None in spec.shape for spec in caller.held if spec.is_state)


def _batch_axis(caller: Caller, spec: InputSpec) -> int | None:
    """Of a held input. A recurrent state has it second, as in [layers, batch, width]."""
    batch = "".join(caller.axis_names[caller.fed[0].name][:1])
    names = caller.axis_names.get(spec.name, ())
    if batch and batch in names:
        return names.index(batch)
    return spec.shape.index(None) if None in spec.shape[: 3 if spec.is_state else 1] else None


def _neighbour(caller: Caller, feed: Tensors) -> Tensors:
    """For a seed that has none, as a text has whose length no other shares."""
    name = caller.fed[0].name
    return feed | {name: np.roll(feed[name], 1, -1)} if caller.encoder.is_ragged else feed


def _joined(caller: Caller, feeds: Sequence[Tensors]) -> Tensors:
    joined = feeds[0] | {
        spec.name: np.concatenate([feed[spec.name][:1] for feed in feeds]) for spec in caller.fed
    }
    for spec in caller.held:
        axis, value = _batch_axis(caller, spec), joined[spec.name]
        if axis is not None and value.shape[axis] == 1:
            joined[spec.name] = value.repeat(len(feeds), axis)
    return joined


def _part(whole: Any, usual: Any, at: int, count: int, copies: int) -> Array | list[Any] | None:
    if isinstance(whole, list):  # a ZipMap
        is_by_seed = len(whole) == count and len(usual) == copies
        return whole[at : at + 1] * copies if is_by_seed else None
    if not isinstance(whole, np.ndarray):
        return None
    if whole.shape[1:] == usual.shape and len(whole) == count:  # a Squeeze took a batch of one
        return np.asarray(whole[at])
    if whole.ndim != usual.ndim:  # or it took that and more
        return whole[at].reshape(usual.shape) if whole.size == count * usual.size > 0 else None
    for axis, side in enumerate(usual.shape):
        fits = whole.shape == (*usual.shape[:axis], count, *usual.shape[axis + 1 :])
        if fits and side == copies:
            return whole.take([at] * copies, axis)
    return whole if whole.shape == usual.shape else None
