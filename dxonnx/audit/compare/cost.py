"""What each model costs: the size of its files, and its time for one input."""

import itertools
import time
from collections.abc import Collection, Sequence

import numpy as np

from dxonnx.core.errors import ModelError
from dxonnx.core.records.comparison import Comparison, Cost, Estimate
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array

_INPUTS = 8  # that are timed in rotation, since a text's time depends on its length
_FEWEST_TURNS = 7  # from which the least and the most are a 95% interval for the median
_MOST_TURNS = 101  # more would not move the median
_SHARE = 0.03  # of a comparison's own time that timing may add, beyond the fewest turns
_SHORT = 0.002  # seconds; a shorter call is mostly slowed by the caches that the last model filled
_Z = 1.96


def costs_of(
    comparison: Comparison, models: Sequence[Model], seeds: Seeds, window: range
) -> list[Cost]:
    reference = comparison.reference or 0
    values = models[reference].network.samples
    if any(model.encoder.is_ragged for model in models):
        values = seeds.read(window.start, min(window.start + _INPUTS, window.stop)).values
    failed = {pair.candidate for pair in comparison.pairs if pair.fault}
    return measure_costs(models, values, _SHARE * comparison.seconds, reference, failed)


def measure_costs(
    models: Sequence[Model],
    values: Array,
    seconds: float = 0.2,
    reference: int = 0,
    untimed: Collection[int] = (),
) -> list[Cost]:
    """The models take turns on the first few `values` for about `seconds`, so that whatever else
    the machine does slows them alike. Only the runtime's call is timed, without preprocessing."""
    values = values[:_INPUTS] if len(values) else models[reference].network.samples
    feeds = {
        at: [model.network.feed(single) for single in model.encoder.singly(values)]
        for at, model in enumerate(models)
        if at not in untimed and model.file.takes_any_input
    }
    times: dict[int, list[float]] = {at: [] for at in feeds}
    end = time.perf_counter() + seconds
    for turn in itertools.count():
        if turn >= _MOST_TURNS or (turn >= _FEWEST_TURNS and time.perf_counter() >= end):
            break
        for at in sorted(times, reverse=bool(turn % 2)):
            network, feed = models[at].network, feeds[at][turn % len(values)]
            try:
                for _ in range(2):
                    start = time.perf_counter()
                    network.backend.run(feed, network.outputs)
                    if (taken := time.perf_counter() - start) > _SHORT:
                        break
                times[at].append(max(taken, 1e-9))
            except ModelError:
                del times[at]
    return [
        _cost(model, times.get(at), None if at == reference else times.get(reference))
        for at, model in enumerate(models)
    ]


def _cost(model: Model, own: list[float] | None, reference: list[float] | None) -> Cost:
    if not own:
        return Cost(bytes=model.file.cost)
    return Cost(
        bytes=model.file.cost,
        milliseconds=float(f"{1000 * np.median(own):.4g}"),
        turns=len(own),
        time_ratio=_median(np.divide(own, reference)) if reference else None,
    )


def _median(ratios: Array) -> Estimate:
    """With the interval that order statistics give, which no stray pause can stretch."""
    ordered, count = np.sort(ratios), len(ratios)
    outer = max(int((count - _Z * np.sqrt(count)) / 2) - 1, 0)
    value, low, high = np.round([np.median(ordered), ordered[outer], ordered[-1 - outer]], 4)
    return Estimate(value=value, low=low, high=high)
