"""Matches the classes of several models by the names that their files give them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from dxonnx.inputs.labels.classes import fold_name
from dxonnx.model.model import Model
from dxonnx.portable.decoders.columns import ColumnDecoder
from dxonnx.portable.decoders.masks import Masks

D = TypeVar("D", ColumnDecoder, Masks)


def match_classes(
    models: Sequence[Model],
    decoders: Sequence[D],
    recorded: Sequence[bool],
    order: Sequence[str],
) -> list[D]:
    """Brings models that name the same classes into one order: `order`, or the first model's.

    A model that has a `class_map` in its entry, or is read as a run recorded it, is left alone.
    """
    matched = list(decoders)
    named = [at for at, d in enumerate(decoders) if d.names and models[at].config.class_map is None]
    if not named:
        return matched
    first = min(named, key=lambda at: not recorded[at])
    wanted = _folded(decoders[first].class_names)
    if not recorded[first] and sorted(_folded(order)) == sorted(wanted):
        wanted = _folded(order)
    places = {name: place for place, name in enumerate(wanted)}
    for at in named:
        decoder, own = decoders[at], _folded(decoders[at].class_names)
        if recorded[at] or own == wanted or len(own) != len(wanted):
            continue
        if len(places) == len(wanted) and set(own) == set(wanted):
            class_map = tuple(places[name] for name in _folded(decoder.names))
            matched[at] = replace(decoder, class_map=class_map)
            models[at].warn("Its classes are in another order, and are matched by name.")
            continue
        place = next(place for place in range(len(own)) if own[place] != wanted[place])
        models[at].warn(
            f"It calls class {place} {decoder.class_names[place]!r}, and {models[first].name} "
            f"calls it {decoders[first].class_names[place]!r}. They are matched by position; "
            "class_map in its entry gives another order."
        )
    return matched


def _folded(names: Sequence[str]) -> list[str]:
    return [fold_name(name) for name in names]
