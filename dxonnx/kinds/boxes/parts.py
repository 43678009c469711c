"""Find what a detector gives for each object besides its box, so that no column goes unread."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dxonnx.kinds.boxes.evidence import Evidence, are_probabilities
from dxonnx.model.outputs import Output
from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.boxes import Boxes

_KEYPOINTS = re.compile(r"keypoint|kpt|kps|landm", re.IGNORECASE)
_COCO_POSE = (17, 3)
_SMALLEST_MASK, _LARGEST_BOXED_MASK = 8, 56  # sides; heads that draw within a box use 14 to 56
_WIDEST = 1024  # numbers per object in one output. A wider one is compared as it stands.
_OBJECTS_PER_PROBE = 10  # the best rows, which show the spread of a column
_LEAST_SPREAD = 0.25  # of a column's size, since a few probes may hold very like objects


def with_parts(found: Boxes, seen: Evidence, outputs: Mapping[str, Output]) -> Boxes:
    runs = list(zip(*(outputs[name].results for name in found.tensors), strict=True))
    count = found.per_run or 1
    try:
        tables = [found.table([np.float32(each) for each in run], count)[0] for run in runs]
    except ValueError:
        return found  # the recogniser's check reports it
    width, lengths = tables[0].shape[1], [len(table) for table in tables]
    span = len(found.columns) + (found.classes + (found.background != "none") - 1) * found.is_dense
    found, spare = _with_tail(found, seen, list(range(span, width)))
    spare += [found.start(at) for at, name in enumerate(found.columns) if name == "skip"]
    others = {n: each for n, each in outputs.items() if n not in found.outputs and each.varies}
    for names, shape, is_turned in _per_object(found, others, lengths):
        size = math.prod(shape)
        if len(shape) == 2 and min(shape) >= _SMALLEST_MASK and not found.mask_output:
            found = _with_maps(found, others[names[0]], shape)
        elif size <= _WIDEST:
            widths = (*found.beside_widths, -size if is_turned else size)
            found = replace(found, beside=(*found.beside, *names), beside_widths=widths)
            if not found.keypoints and (points := _keypoints(found, names[0], shape)):
                found = replace(found, keypoints=(width, *points))
            else:
                spare += range(width, width + size)
            width += size
    found = replace(found, further=tuple(spare), spreads=(1.0,) * len(spare))
    found = replace(found, sizes=found.own_sizes)
    return replace(found, spreads=_spreads(found, tables, outputs)) if spare else found


def share_parts(decoders: Sequence[Boxes], recorded: Sequence[bool]) -> list[Boxes]:
    """Each part is read as the first model that has it reads it, so that a copy on another scale
    does not get a reading of its own. A run that is on record keeps its parts."""
    kept = [each for each, is_kept in zip(decoders, recorded, strict=True) if is_kept]
    by_part = zip(*(each.own_sizes for each in decoders), strict=True)
    sizes = kept[0].sizes if kept else tuple(next(filter(None, own), 0) for own in by_part)
    shared = []
    for decoder, is_kept in zip(decoders, recorded, strict=True):
        if not is_kept:
            guides = [*kept, *decoders]
            spreads = next(d.spreads for d in guides if len(d.further) == len(decoder.further))
            cut = next(d.mask_cut for d in guides if d.mask_form == decoder.mask_form)
            decoder = replace(decoder, sizes=sizes, spreads=spreads, mask_cut=cut)
        shared.append(decoder)
    return shared


def _with_tail(found: Boxes, seen: Evidence, tail: list[int]) -> tuple[Boxes, list[int]]:
    """Reads the columns that follow a YOLO's classes. Returns those that are left."""
    if not tail:
        return found, []
    if seen.task == "obb":
        return replace(found, angle=tail[-1]), tail[:-1]
    if math.prod(points := seen.keypoints or _COCO_POSE) == len(tail):
        return replace(found, keypoints=(tail[0], *points)), []
    if len(tail) in seen.prototypes:
        name, is_last = seen.prototypes[len(tail)]
        found = replace(found, mask_output=name, coefficients=(tail[0], len(tail)))
        return replace(found, mask_form="prototypes_last" if is_last else "prototypes"), []
    return found, tail


def _per_object(
    found: Boxes, outputs: Mapping[str, Output], lengths: Sequence[int]
) -> Iterator[tuple[list[str], tuple[int, ...], bool]]:
    """The outputs with a row per candidate: a name per level, a row's shape without axes of
    length 1, and whether the rows run along the last axis."""
    groups = [[name] for name in outputs]
    if found.levels > 1:
        stems = dict.fromkeys(name.rpartition("_")[0] for name in outputs)
        groups = [[f"{stem}_{stride}" for stride in found.strides] for stem in stems]
    for names in (group for group in groups if set(group) <= set(outputs)):
        runs = list(zip(*(outputs[name].results for name in names), strict=True))
        if not all(isinstance(each, np.ndarray) and each.dtype.kind in "fiub" for each in runs[0]):
            continue
        skipped = int(found.per_run > 0)
        shapes = [[each.shape[skipped:] for each in run] for run in runs]
        if not all(all(run) for run in shapes):
            continue
        for axis in (0, -1):
            rest = {s[1:] if axis == 0 else s[:-1] for run in shapes for s in run}
            if len(rest) == 1 and [sum(s[axis] for s in run) for run in shapes] == list(lengths):
                shape = tuple(side for side in rest.pop() if side != 1)
                if 0 not in shape and (axis == 0 or len(shape) == 1):
                    yield names, shape, axis != 0
                break


def _with_maps(found: Boxes, output: Output, shape: tuple[int, ...]) -> Boxes:
    fed = found.place.fed_height, found.place.fed_width
    is_boxed = shape != fed and shape[0] == shape[1] <= _LARGEST_BOXED_MASK and not found.is_dense
    is_squashed = all(are_probabilities(np.nan_to_num(each)) for each in output.results)
    found = replace(found, mask_output=output.name, mask_cut=0.5 if is_squashed else 0.0)
    return replace(found, mask_form="boxed" if is_boxed else "pasted")


def _keypoints(found: Boxes, name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Their number and the columns of each, if the output holds keypoints with x first."""
    if found.family == "yunet" and name.startswith("kps_") and math.prod(shape) % 2 == 0:
        return math.prod(shape) // 2, 2
    is_named = _KEYPOINTS.search(name) or found.family == "torchvision"
    if is_named and len(shape) == 2 and shape[1] in (2, 3) and found.family != "tensorflow":
        return shape
    return ()


def _spreads(
    found: Boxes, tables: Sequence[Array], outputs: Mapping[str, Output]
) -> tuple[float, ...]:
    """Among the likeliest rows, since those that hold no object may hold anything."""
    reading = replace(found, sizes=(0, 0, 0, len(found.further)))
    values, weights = [np.zeros((1, len(found.further)))], [np.full(1, 1e-9)]
    for at, table in enumerate(tables):
        with np.errstate(all="ignore"):
            best = np.nan_to_num(found.probabilities(table).max(axis=1, initial=0)).clip(0, 1)
        rows = np.argsort(-best)[:_OBJECTS_PER_PROBE]
        tensors = [outputs[name].results[at] for name in found.beside]
        values.append(reading.parts(table, tensors, 0, found.per_run or 1, rows)["columns"])
        weights.append(best[rows] * (best[rows] >= best.max(initial=0) / 2))
    columns, shares = np.concatenate(values), np.concatenate(weights)
    mean = np.average(columns, axis=0, weights=shares)
    spread = np.sqrt(np.average(np.square(columns - mean), axis=0, weights=shares))
    spread = np.maximum(spread, _LEAST_SPREAD * np.abs(mean))
    return tuple(np.where(spread > 0, spread, 1).tolist())
