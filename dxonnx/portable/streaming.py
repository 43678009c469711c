"""Run a streaming model over a whole clip: a call for each chunk, with its state fed back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Json, Tensors


def run_in_chunks(
    run: Callable[[Tensors, Sequence[str]], list[Any]],
    feeds: Tensors,
    outputs: Sequence[str],
    stream: Json,
    states: Mapping[str, str],
) -> list[Any]:
    """Each output as `(batch, chunks, ...)`, and a state as the last call left it.

    A call gets `chunk` new samples after `context` old ones. Zeros fill the first and the last.
    """
    name, axis, chunk, context = (stream[key] for key in ("input", "axis", "chunk", "context"))
    widths = [(0, 0)] * feeds[name].ndim
    widths[axis] = context, -feeds[name].shape[axis] % chunk
    whole, names = np.pad(feeds[name], widths), list(dict.fromkeys([*outputs, *states.values()]))
    calls = []
    for start in range(0, whole.shape[axis] - context, chunk):
        part = whole.take(np.arange(start, start + context + chunk), axis)
        calls.append(dict(zip(names, run(feeds | {name: part}, names), strict=True)))
        feeds = feeds | {state: calls[-1][output] for state, output in states.items()}
    return [
        calls[-1][output]
        if output in states.values()
        else np.stack([np.atleast_1d(call[output]) for call in calls], axis=1)
        for output in outputs
    ]
