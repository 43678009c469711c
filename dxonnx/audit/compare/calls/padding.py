"""A seed filled up to a greater length, which its mask or its stated length leaves out."""

from typing import Any

import numpy as np

from dxonnx.audit.compare.calls.axes import lengths, main_input, masks, sharing, sides_of
from dxonnx.audit.compare.calls.caller import Caller, Result
from dxonnx.audit.compare.calls.way import Seen, Way, dynamic_cause
from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.core.records.comparison import Cause
from dxonnx.portable.arrays import Tensors

_LEAST_GROWTH = 1.5  # of the median length, so that seeds of one length are padded too
# One very long text must not make every call slow. This much padding outweighs any text.
_MOST_GROWTH, _ALWAYS_AFFORDABLE = 3, 32


class Padding(Way):
    """Each seed is padded as for a batch with the longest, but run alone, so that a fault in
    batches is not taken for one in the mask. A reference of fixed length is padded already."""

    name, manner = "padding", "with padding"

    def __init__(self, reference: Caller, candidate: Caller) -> None:
        super().__init__(reference, candidate)
        self._axes = {caller: _padded_axis(caller) for caller in (reference, candidate)}
        self._given = [*masks(candidate), *lengths(candidate)]
        if self._axes[reference] is not None and not self._given:
            shape = candidate.fed[0].shape
            if isinstance(candidate.encoder, Tokenizer) and shape == (None, None):
                self._axes[candidate] = 1  # a batch of texts is padded, with a mask or without
            else:
                self.obstacle = (
                    "It takes no mask or length, so it cannot be padded as the reference can."
                )
        self.is_possible = self._axes[candidate] is not None

    def run(self, seen: Seen) -> list[Result]:
        caller, axis = seen.caller, self._axes[seen.caller]
        if axis is None:
            return seen.results
        name, steps = main_input(caller, seen.feeds[0]).name, caller.encoder.steps
        sides = [feed[name].shape[axis] for feed in seen.feeds]
        width = max(*sides, int(np.ceil(_LEAST_GROWTH * np.median(sides))))
        width, is_left = min(width, steps.get("max_length", width)), steps.get("padding") == "left"
        results = []
        for feed, side, usual in zip(seen.feeds, sides, seen.results, strict=True):
            added = min(width, max(_MOST_GROWTH * side, _ALWAYS_AFFORDABLE)) - side
            result = caller.run(_padded(caller, feed, axis, (added, 0) if is_left else (0, added)))
            if not isinstance(result, str) and not isinstance(usual, str):
                result = {key: _cropped(result[key], usual[key], is_left) for key in result}
            results.append(result)
        return results

    def cause(self) -> Cause:
        if not self._given:
            return Cause(
                kind="padding",
                text="It takes a batch of texts, but lacks the reference's mask: padding changes "
                "its answer. Export it again with the mask, or with its batch fixed at one.",
            )
        if self.candidate.quantises_dynamically:
            return dynamic_cause("the padding, unless it ignores its mask")
        return Cause(
            kind="padding",
            text=f"It ignores {self._given[0]}, or applies it otherwise than the reference: "
            "padding changes its answer. Export it again with an example that has padding.",
        )


def _padded_axis(caller: Caller) -> int | None:
    """The open axis that a mask or a length speaks of."""
    (feed,) = caller.feeds(caller.sample)
    for axis, is_open in sides_of(caller, feed).items():
        if is_open and (lengths(caller) or set(masks(caller)) & set(sharing(caller, feed, axis))):
            return axis
    return None


def _padded(caller: Caller, feed: Tensors, axis: int, added: tuple[int, int]) -> Tensors:
    padded, encoder = dict(feed), caller.encoder
    for name, own_axis in sharing(caller, feed, axis).items():
        widths = [added if at == own_axis else (0, 0) for at in range(feed[name].ndim)]
        role = (
            encoder.steps["inputs"].get(name, {}).get("role")
            if isinstance(encoder, Tokenizer)
            else None
        )
        if role == "positions":
            padded[name] = np.pad(feed[name], widths, "edge")
            continue
        fill = encoder.steps["pad_id"] if role == "ids" else 0
        if name in masks(caller):  # the first place is a real one, whichever value says so
            fill = role == "padding" if role else not feed[name].flat[0]
        padded[name] = np.pad(feed[name], widths, constant_values=fill)
    return padded


def _cropped(output: Any, usual: Any, is_left: bool) -> Any:
    """Without the places of the padding, for an output that has a value for each place."""
    if not isinstance(output, np.ndarray) or output.ndim != np.ndim(usual) or not output.ndim:
        return output
    return output[tuple(slice(-n, None) if is_left else slice(n) for n in usual.shape)]
