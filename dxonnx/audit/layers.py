"""Compare two models of one architecture layer by layer, to find where they diverge."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations, islice

import numpy as np

from dxonnx.backends.layers import FINAL_LAYERS, SQUASH_LAYERS
from dxonnx.core.errors import DxonnxError
from dxonnx.core.likeness import correlation, likeness, powers, sketch
from dxonnx.core.records.findings import Finding
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array
from dxonnx.store.manifest import LayerComparison, LayerPair
from dxonnx.store.reader import RunFolder

ROUNDING_DB = 80.0  # float32 rounding alone leaves 100 dB or more; float16 leaves about 70

_MOST_FINDINGS = 32
_FEWEST_FINDINGS = 4
_MOST_VALUES = 20_000_000  # per model, over all the findings that are compared
_SAME_SHAPE = 0.01  # what a match is worth even if its values are unrelated
_SHARED_LAYERS = 0.6  # of the deeper model's hidden layers
_SAME_WEIGHTS = 0.8  # correlation; the channels of separately trained models are in another order

Match = tuple[int, int]  # a layer of each model


def compare_layers(
    folder: RunFolder, models: Sequence[Model], warn: Callable[[str], None]
) -> list[LayerComparison]:
    """One entry per pair of related models. The findings stand without it, so a model or a file
    that prevents it costs only a warning."""
    comparisons = []
    for first, second in combinations(range(len(models)), 2):
        ours, theirs = models[first], models[second]
        try:
            if _look_alike(ours, theirs):
                comparisons += _compare(folder, models, (first, second))
        except (DxonnxError, MemoryError) as error:
            cause = "there is too little memory." if isinstance(error, MemoryError) else error
            warn(f"The layers of {ours.name} and {theirs.name} were not compared: {cause}")
    return comparisons


def _hidden_sizes(model: Model) -> Counter[int]:
    return Counter(layer.size for layer in model.layers if layer.name not in FINAL_LAYERS)


def _look_alike(first: Model, second: Model) -> bool:
    """By the widths of their layers, which costs nothing."""
    ours, theirs = _hidden_sizes(first), _hidden_sizes(second)
    shared = (ours & theirs).total()
    return shared > 0 and shared >= _SHARED_LAYERS * max(ours.total(), theirs.total())


def _compare(
    folder: RunFolder, every: Sequence[Model], pair: tuple[int, int]
) -> list[LayerComparison]:
    models = [every[at] for at in pair]
    files = _sample(folder, max(models, key=_values))
    matches: list[Match] = []
    measured = []
    for file in files:  # one at a time: all layers of a large model take hundreds of MB
        batch = folder.input(file)[None]
        ours, theirs = ([each[0] for each in model.layer_outputs(batch)] for model in models)
        if not matches:
            matches = _align(models, ours, theirs)
            hidden = [(a, b) for a, b in matches if models[0].layers[a].name not in FINAL_LAYERS]
            alike = (correlation(sketch(ours[a]), sketch(theirs[b])) for a, b in hidden)
            if not any(each >= _SAME_WEIGHTS for each in alike):
                return []
        measured.append([powers(ours[a], theirs[b]) for a, b in matches])
    if not files:
        return []
    layers = [
        LayerPair(
            names=(models[0].layers[a].name, models[1].layers[b].name),
            snr_db=round(10 * np.log10(signal / noise), 1) if noise else None,
        )
        for (a, b), (signal, noise) in zip(matches, np.sum(measured, axis=0), strict=True)
    ]
    divergent = (
        at
        for at, each in enumerate(layers)
        if each.snr_db is not None and each.snr_db < ROUNDING_DB
    )
    first = next(divergent, None)
    return [LayerComparison(models=pair, findings=len(files), layers=layers, first_divergent=first)]


def _values(model: Model) -> int:
    return sum(layer.outer * layer.size * layer.inner for layer in model.layers)


def _sample(folder: RunFolder, largest: Model) -> list[str]:
    """The files of findings spread evenly over the ranking."""
    count = min(max(_MOST_VALUES // _values(largest), _FEWEST_FINDINGS), _MOST_FINDINGS)
    stride = max(folder.manifest.counts.findings // count, 1)
    return [each.file for each in islice(folder.records(Finding), 0, count * stride, stride)]


def _align(models: Sequence[Model], ours: list[Array], theirs: list[Array]) -> list[Match]:
    """The best pairing of layers of equal shape that keeps their order.

    Deep networks repeat a shape many times, so where one model lacks or fuses a layer, only the
    values can tell which.
    """
    keys = [
        [
            (output.shape, layer.name if layer.name in SQUASH_LAYERS else None)
            for layer, output in zip(model.layers, outputs, strict=True)
        ]
        for model, outputs in zip(models, (ours, theirs), strict=True)
    ]
    left, right = [sketch(each) for each in ours], [sketch(each) for each in theirs]
    best = np.zeros((len(left) + 1, len(right) + 1))
    for a, own in enumerate(left):
        gains = [
            _SAME_SHAPE + likeness(own, other) if key == keys[0][a] else -np.inf
            for key, other in zip(keys[1], right, strict=True)
        ]
        best[a + 1, 1:] = np.maximum.accumulate(np.maximum(best[a, 1:], best[a, :-1] + gains))
    matches, a, b = [], len(left), len(right)
    while a and b:
        if best[a, b] == best[a - 1, b]:
            a -= 1
        elif best[a, b] == best[a, b - 1]:
            b -= 1
        else:
            a, b = a - 1, b - 1
            matches.append((a, b))
    return matches[::-1]
