"""Matches the classes of several models by the names that their files give them."""

from collections.abc import Sequence

from dxonnx.inputs.classes import fold_name
from dxonnx.model.model import Model


def match_classes(models: Sequence[Model], order: Sequence[str] = ()) -> None:
    """Brings models that name the same classes into one order: `order`, or the first model's.

    A model that has a `class_map` in its entry, or is read as a run recorded it, is left alone.
    """
    named = [model for model in models if model.head.names and model.config.class_map is None]
    if not named:
        return
    first = min(named, key=lambda model: not model.is_read_as_recorded)
    wanted = _folded(first.head.shared_names)
    if not first.is_read_as_recorded and sorted(_folded(order)) == sorted(wanted):
        wanted = _folded(order)
    places = {name: place for place, name in enumerate(wanted)}
    for model in named:
        own = _folded(model.head.shared_names)
        if model.is_read_as_recorded or own == wanted or len(own) != len(wanted):
            continue
        if len(places) == len(wanted) and set(own) == set(wanted):
            model.map_classes(tuple(places[name] for name in _folded(model.head.names)))
            model.warnings.append("Its classes are in another order, and are matched by name.")
            continue
        at = next(at for at in range(len(own)) if own[at] != wanted[at])
        model.warnings.append(
            f"It calls class {at} {model.head.shared_names[at]!r}, and {first.name} calls it "
            f"{first.head.shared_names[at]!r}. They are matched by position; class_map in its "
            "entry gives another order."
        )


def carried_names(models: Sequence[Model]) -> tuple[str, ...]:
    """The names of the shared classes, if a file gives them."""
    named = [model for model in models if model.head.names]
    first = min(named, key=lambda model: model.config.class_map is not None, default=None)
    return first.head.shared_names if first else ()


def _folded(names: Sequence[str]) -> list[str]:
    return [fold_name(name) for name in names]
