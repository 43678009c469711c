"""Matches the classes of several models by the names that their files give them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from dxonnx.core.errors import ConfigError
from dxonnx.inputs.labels.classes import fold_name, is_same_class
from dxonnx.kinds.base.recogniser import Lineup
from dxonnx.model.model import Model
from dxonnx.portable.decoders.columns import ColumnDecoder
from dxonnx.portable.decoders.masks import Masks
from dxonnx.portable.decoders.words import TagScores

D = TypeVar("D", ColumnDecoder, Masks, TagScores)


class OtherClassesError(ConfigError):
    """The files name other classes, so even equal outputs would not mean the same."""


def match_classes(decoders: list[D], lineup: Lineup) -> list[D]:
    """Brings models that name the same classes into one order: the user's, or the first's.

    A model that has a `class_map` in its entry, or is read as a run recorded it, is left alone.
    """
    matched, models, recorded = list(decoders), lineup.models, lineup.recorded
    named = [at for at, d in enumerate(decoders) if d.names and models[at].config.class_map is None]
    if not named:
        return matched
    first = min(named, key=lambda at: not recorded[at])
    wanted = _folded(decoders[first].class_names)
    if not recorded[first] and sorted(_folded(lineup.order)) == sorted(wanted):
        wanted = _folded(lineup.order)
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
        check_same_names(
            models[at], decoder.class_names, models[first], decoders[first].class_names
        )
    return matched


def check_same_names(model: Model, own: Sequence[str], other: Model, names: Sequence[str]) -> None:
    """Classes are matched by position only where the files do not call them different things."""
    if any([*each] == [*map(str, range(len(each)))] for each in (own, names)):
        return
    for place, pair in enumerate(zip(own, names, strict=False)):
        if not is_same_class(*pair):
            raise OtherClassesError(
                f"{model.file.path}: calls class {place} {pair[0]!r}, and {other.name} calls it "
                f"{pair[1]!r}. In its [[models]] entry, give each of its classes a place with "
                "class_map, or match them by position with class_names = []."
            )


def _folded(names: Sequence[str]) -> list[str]:
    return [fold_name(name) for name in names]
