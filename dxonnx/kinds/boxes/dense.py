"""Recognise the families that give every candidate, with a score for each class."""

import math
import re

import numpy as np

from dxonnx.kinds.boxes.evidence import (
    ANCHORS,
    LONGER_TASKS,
    Evidence,
    Sheet,
    are_corners,
    are_normalised,
    are_probabilities,
)
from dxonnx.portable.decoders.box_table import CENTRED, CORNERS, Units, grid_cells
from dxonnx.portable.decoders.boxes import Boxes

_FEWEST_CANDIDATES = 10
_LARGEST_OFFSET = 8  # of a box's centre from its cell, in strides
_USUAL_PROTOTYPES = 32  # in every YOLO that segments


def yunet(seen: Evidence, family: str | None) -> list[Boxes]:
    strides = sorted(int(at[1]) for name in seen.sheets if (at := re.fullmatch(r"cls_(\d+)", name)))
    names = [f"{role}_{stride}" for stride in strides for role in ("cls", "obj", "bbox")]
    if not strides or not set(names) <= set(seen.sheets):
        return []
    sheets = [seen.sheets[name] for name in names]
    found = Boxes(
        tuple(names),
        tuple(sheet.width for sheet in sheets),
        ("scores", "objectness", *CENTRED),
        "grid",
        sheets[0].width,
        strides=tuple(strides),
        levels=len(strides),
        per_run=sheets[0].per_run,
        squash="root",
        family="yunet",
        names=("face",) if sheets[0].width == 1 else (),
    )
    return [found]


def scores_and_boxes(seen: Evidence, family: str | None) -> list[Boxes]:
    """DETR's and UltraFace's pair of outputs."""
    for boxes in sorted(seen.sheets.values(), key=lambda each: "box" not in each.name.lower()):
        if boxes.width != 4 or len(set(boxes.lengths)) > 1 or boxes.lengths[0] < _FEWEST_CANDIDATES:
            continue
        alike = [s for s in seen.sheets.values() if s is not boxes and s.lengths == boxes.lengths]
        alike = [each for each in alike if not each.is_integer and len(each.values)]
        named = [each for each in alike if re.search("logit|score|conf|prob", each.name.lower())]
        if len(scores := named or alike) == 1 and (scores[0].width > 1 or len(seen.sheets) == 2):
            return [_pair(scores[0], boxes, family)]
    return []


def _pair(scores: Sheet, boxes: Sheet, family: str | None) -> Boxes:
    values, is_squashed = scores.values, are_probabilities(scores.values)
    # Most candidates are nothing, so a background class is the usual winner, and a likely one.
    winners, likely = values.argmax(axis=1), 0.5 if is_squashed else -1
    is_first, is_last = (
        scores.width > 1 and (winners == at).mean() > 0.5 and np.median(values[:, at]) > likely
        for at in (0, scores.width - 1)
    )
    family = family or ("detr" if is_last else "ultraface" if is_first else None)
    has_background = family in ("detr", "ultraface") and scores.width > 1
    is_corners = family == "ultraface" or (family != "detr" and are_corners(boxes.values))
    return Boxes(
        (scores.name, boxes.name),
        (scores.width, 4),
        ("scores", *(CORNERS if is_corners else CENTRED)),
        "pixels" if are_normalised(boxes.values) is False else "normalised",
        scores.width - has_background,
        per_run=boxes.per_run,
        squash="none" if is_squashed else "softmax" if has_background else "sigmoid",
        background="none" if not has_background else "last" if family == "detr" else "first",
        family=family if family in ("detr", "ultraface") else "rt-detr",
        names=("face",) if family == "ultraface" and scores.width == 2 else (),
    )


def one_table(seen: Evidence, family: str | None) -> list[Boxes]:
    """The YOLO families' single output. Returns each reading that its values allow."""
    for sheet in seen.sheets.values():
        if len(set(sheet.lengths)) > 1 or sheet.is_integer:
            continue
        if family is None and _is_map(seen, sheet):
            continue
        for is_turned in (False, True):
            table = sheet.turned() if is_turned else sheet
            if table.width > 4 and (found := _readings(seen, table, is_turned, family)):
                return found
    return []


def _is_map(seen: Evidence, sheet: Sheet) -> bool:
    """A mask has the input's size up to a whole factor, and may have a row per cell by chance."""
    down = sheet.lengths[0] / seen.placement.fed_height
    across = sheet.width / seen.placement.fed_width
    return down == across > 0 and max(down, 1 / down).is_integer()


def _readings(seen: Evidence, table: Sheet, is_turned: bool, family: str | None) -> list[Boxes]:
    rows, width, named = table.lengths[0], table.width, len(seen.names)
    strides = seen.strides(rows)
    has_anchors = rows % ANCHORS == 0 and bool(seen.strides(rows // ANCHORS))
    is_stated = "task" in seen.metadata or family is not None
    if not (strides or has_anchors or (is_stated and rows > width)) or not len(table.values):
        return []
    width -= _tail(seen, table)
    scores = table.values[:, 4:width]
    if not are_probabilities(scores) or np.allclose(table.values.sum(axis=1), 1, atol=0.05):
        return []
    units = _units(seen, table, strides)
    if family is not None:
        options = [family]
    elif units == "grid":
        options = ["yolox"]
    elif units == "normalised" and not (strides or has_anchors):
        options = ["ultralytics-rt-detr"]
    elif seen.task in LONGER_TASKS or width == 5 or named == width - 4:
        options = ["yolov8"]
    elif has_anchors or named == width - 5 or width == 85:
        options = ["yolov5"]
    elif is_turned or width == 84:
        options = ["yolov8"]
    else:
        options = ["yolov5", "yolov8"]
    found = []
    for name in options:
        objectness = ("objectness",) if name in ("yolov5", "yolox") else ()
        count = width - 4 - len(objectness)
        if count > 0 and name in ("yolov5", "yolov8", "yolox", "ultralytics-rt-detr"):
            columns = (*CENTRED, *objectness, "scores")
            found.append(
                Boxes(
                    (table.name,),
                    (table.width,),
                    columns,
                    units,
                    count,
                    strides=strides,
                    transposed=(is_turned,),
                    per_run=table.per_run,
                    family=name,
                )
            )
    return found


def _tail(seen: Evidence, table: Sheet) -> int:
    """How many columns follow the classes: keypoints, a mask's coefficients, an angle or others."""
    room = table.width - 5  # the box and one score come first
    if seen.task in LONGER_TASKS and seen.names:
        return max(table.width - 4 - len(seen.names), 0)
    stated = 1 if seen.task == "obb" else math.prod(seen.keypoints or (0,))
    if 0 < stated <= room:
        return stated
    if seen.task == "pose":
        return room
    for channels in (each for each in seen.prototypes if each <= room):
        is_named = bool(seen.names) and room - channels in (len(seen.names) - 1, len(seen.names))
        is_signed = not are_probabilities(table.values[:, -channels:])
        if is_named or is_signed or channels == _USUAL_PROTOTYPES:
            return channels
    if are_probabilities(table.values[:, 4:]):
        return 0
    first = next(at for at in range(4, table.width) if not are_probabilities(table.values[:, at]))
    # One odd score among the named classes is a fault of the model, and starts no tail.
    return table.width - first if first >= 4 + max(len(seen.names), 1) else 0


def _units(seen: Evidence, table: Sheet, strides: tuple[int, ...]) -> Units:
    """Decoded centres follow their cells across the image. YOLOX's offsets do not."""
    across = np.nan_to_num(table.tables[0][:, 0], posinf=0, neginf=0)
    if strides and np.quantile(np.abs(across), 0.9) < _LARGEST_OFFSET:
        cells = grid_cells(int(seen.placement.fed_height), int(seen.placement.fed_width), strides)
        expected = (cells[:, 0] + 0.5) * cells[:, 2] / seen.placement.fed_width
        return "normalised" if np.median(np.abs(across - expected)) < 0.1 else "grid"
    return "normalised" if are_normalised(table.values[:, :4]) else "pixels"
