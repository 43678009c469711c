"""Bring the classes of several detectors into one list."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dxonnx.core.errors import ModelError
from dxonnx.inputs.labels.classes import fold_name
from dxonnx.kinds.base.matching import check_same_names
from dxonnx.kinds.base.recogniser import Lineup
from dxonnx.kinds.boxes.coco_classes import BY_ID, IN_USE, NUMBERINGS, UNUSED
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Answers
from dxonnx.portable.decoders.boxes import Boxes
from dxonnx.portable.oracles.box_geometry import overlaps

_BY_ID_FAMILIES = ("torchvision", "tensorflow")
_FROM_ZERO = ("yolov10", "ultralytics-rt-detr")  # Ultralytics numbers classes in one way only
_LIKELY, _SAME_OBJECT = -1.0, 0.6  # the logit and the IoU of the boxes that show a numbering
_REMEDY = "class_map in a [[models]] entry gives each class its shared place, or -1 to drop it."


def match_classes(decoders: list[Boxes], lineup: Lineup) -> list[Boxes]:
    """By name where every model has names, and otherwise by number.

    A model that has a `class_map` in its entry, or is read as a run recorded it, is left alone.
    """
    matched, models, recorded = list(decoders), lineup.models, lineup.recorded
    free = [at for at, d in enumerate(decoders) if not recorded[at] and d.class_map is None]
    guide = max(
        range(len(models)), key=lambda at: (bool(decoders[at].class_names), decoders[at].width > 0)
    )
    for at in (at for at in free if not matched[at].classes):
        if decoders[guide].width:
            matched[at] = _numbered_like(models[at], matched[at], models[guide], decoders[guide])
        else:
            matched[at] = _numbered_alone(models[at], matched[at])
    named = [at for at in free if matched[at].names]
    # Names that the user's class_map has rearranged may no longer say what a class is.
    if named and all(recorded[at] or at in free for at in range(len(models))):
        fixed = next((d.class_names for at, d in enumerate(decoders) if recorded[at]), ())
        if wanted := fixed or _shared(models, [(at, matched[at]) for at in named], lineup.order):
            for at in named:
                matched[at] = _by_name(matched[at], wanted)
    sized = [(model, d) for model, d in zip(models, matched, strict=True) if d.width]
    for model, decoder in sized:
        if decoder.width != sized[0][1].width:
            raise ModelError(
                f"{model.file.path} has {decoder.width} classes, but {sized[0][0].file.path} has "
                f"{sized[0][1].width}, and no names match them. {_REMEDY}"
            )
    return matched


def _shared(
    models: Sequence[Model], named: Sequence[tuple[int, Boxes]], order: Sequence[str]
) -> Sequence[str]:
    """The classes that all these models name, or none if they are to be matched by position."""
    lists = [[name for name in d.names if name != UNUSED] for _, d in named]
    sets = [set(map(fold_name, names)) for names in lists]
    if any(len(own) < len(names) for own, names in zip(sets, lists, strict=True)):
        return ()
    shared = [name for name in lists[0] if all(fold_name(name) in own for own in sets)]
    if len({d.classes for _, d in named}) == 1:
        if len(shared) < len(lists[0]):
            for at, decoder in named[1:]:
                check_same_names(models[at], decoder.names, models[named[0][0]], named[0][1].names)
            return ()
        if len({d.names for _, d in named}) == 1 and len(order) in (0, named[0][1].classes):
            return ()
    for (at, _), names in zip(named, lists, strict=True):
        if 0 < len(shared) < len(names):
            models[at].warn(
                f"Only {len(shared)} of its {len(names)} classes are compared, since the other "
                "models do not name the rest."
            )
    return order if sorted(map(fold_name, order)) == sorted(map(fold_name, shared)) else shared


def _by_name(decoder: Boxes, wanted: Sequence[str]) -> Boxes:
    places = {fold_name(name): place for place, name in enumerate(wanted)}
    class_map = tuple(places.get(fold_name(name), -1) for name in decoder.names)
    if len(set(class_map) - {-1}) < len(places) or class_map == tuple(range(len(class_map))):
        return decoder
    return replace(decoder, class_map=class_map)


def _numbered_like(model: Model, decoder: Boxes, guide: Model, guiding: Boxes) -> Boxes:
    """A list does not show how many classes there are. It gets the numbering under which its
    labels best match those of a model with known classes, on the probes' shared boxes."""
    names = guiding.class_names or tuple(map(str, range(guiding.width)))
    if set(names) - {UNUSED} == set(IN_USE):
        usual = BY_ID if decoder.family in _BY_ID_FAMILIES else IN_USE
        options = [usual, *NUMBERINGS.values()]
    else:
        options = [names, (UNUSED, *names)][:: -1 if decoder.family in _BY_ID_FAMILIES else 1]
    if decoder.family in _FROM_ZERO:  # a copy whose ids are off by one must not be fitted to agree
        options = [names]
    pairs = []
    for own, other in zip(_on_probes(model, decoder), _on_probes(guide, guiding), strict=False):
        own_places, places = (np.flatnonzero(one["scores"] > _LIKELY) for one in (own, other))
        shares = overlaps(own["boxes"][own_places], other["boxes"][places])
        for first, second in np.argwhere(shares > _SAME_OBJECT):
            pairs.append(
                (int(own["classes"][own_places[first]]), int(other["classes"][places[second]]))
            )
    best = max(options, key=lambda o: sum(o[at : at + 1] == names[to : to + 1] for at, to in pairs))
    if len(options) > 1 and (best != names or not pairs):
        numbering = {BY_ID: "COCO's 91 ids", BY_ID[1:]: "COCO's 91 ids, less one"}.get(
            best, f"{guide.name}'s classes, counted from {int(best[0] == UNUSED)}"
        )
        why = "the boxes that both find suggest" if pairs else "is usual in its family"
        model.warn(f"Its labels are read as {numbering}, as {why}. {_REMEDY}")
    numbered = replace(decoder, names=best, classes=len(best))
    return numbered if guiding.class_names else replace(_by_name(numbered, names), names=())


def _numbered_alone(model: Model, decoder: Boxes) -> Boxes:
    """With no other model to go by, COCO's classes show in the width of the scores in its graph."""
    widths = {side for name in decoder.outputs for side in model.outputs[name].facts.score_widths}
    names = BY_ID if decoder.family in _BY_ID_FAMILIES else IN_USE
    if len(names) not in widths:
        return decoder
    model.warn(f"Its file names no classes, so its {len(names)} are taken to be COCO's.")
    return replace(decoder, names=names, classes=len(names))


def _on_probes(model: Model, decoder: Boxes) -> Answers:
    runs = zip(*(model.outputs[name].results for name in decoder.outputs), strict=True)
    return decoder.decode(np.stack([decoder.rows(run)[0] for run in runs]))
