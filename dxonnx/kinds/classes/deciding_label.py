"""Where a graph gives a label beside its scores, the label decides the class."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from dxonnx.backends.facts import Ending, Label, Reading
from dxonnx.model.outputs import Output
from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.classes import Classes


def with_label(
    decoder: Classes, scores: Output, outputs: Iterable[Output], warn: Callable[[str], None]
) -> Classes:
    """Lets the graph's own label decide, and checks the reading of the scores against it."""
    if decoder.reading == "pairs":
        decoder = replace(decoder, kind="logits")
    labels = [o for o in outputs if o.is_label and not o.shape and o.is_steady]
    labels = [o for o in labels if o.facts.decides(scores.facts, decoder.scored == 2)]
    if not labels:
        return decoder
    # A label with a fallback is the last word on the plain one that it is made from.
    label = max(labels, key=lambda each: len(each.facts.upstream))
    given = [result.ravel().tolist()[0] for result in label.results]
    stated = label.ending.labels
    if set(stated) == set(decoder.labels):
        stated = decoder.labels
    for own in stated, tuple(range(decoder.scored)), decoder.labels:
        choices = with_fallbacks(own, label.ending)
        if len(own) == decoder.scored and set(given) <= set(choices):
            break
    else:
        warn(
            f"Its label {label.name!r} cannot be matched to the columns of {scores.name!r}, so "
            f'the scores decide. To audit the label, set output = "{label.name}".'
        )
        return decoder
    rows = np.stack([decoder.rows([result])[0] for result in scores.results])
    chosen = np.array([choices.index(each) for each in given])

    def agrees(reading: Reading) -> Array:
        return replace(decoder, reading=reading).decode(rows)["scores"].argmax(1) == chosen

    reading: Reading = decoder.reading
    if (
        reading == "plain"
        and label.ending.lowest_wins
        and label.ending.logits == scores.ending.logits
    ):
        reading = "negated"
    opposite: Reading = "plain" if reading == "negated" else "negated"
    is_raw = decoder.kind == "logits" and reading != "pairs" and not label.ending.fallbacks
    if is_raw and agrees(opposite).all() and not agrees(reading).any():
        reading = opposite
    if not agrees(reading).all():
        warn(
            f"Its label {label.name!r} is not always the class that {scores.name!r} scores "
            "highest. The label decides."
        )
    return replace(decoder, reading=reading, label_output=label.name, choices=choices)


def with_fallbacks(labels: tuple[Label, ...], ending: Ending) -> tuple[Label, ...]:
    return labels + tuple(each for each in dict.fromkeys(ending.fallbacks) if each not in labels)
