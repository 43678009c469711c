"""Recognise the families that give a list of detections, and read one that an entry describes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dxonnx.core.config import BoxList, did_you_mean
from dxonnx.core.errors import ConfigError
from dxonnx.kinds.boxes.evidence import (
    ANCHORS,
    LONGER_TASKS,
    Evidence,
    Sheet,
    are_corners,
    are_normalised,
    are_probabilities,
    are_whole,
)
from dxonnx.portable.decoders.box_table import CENTRED, CORNERS, TOP_LEFT, Units
from dxonnx.portable.decoders.boxes import Boxes

_Y_FIRST = ("y1", "x1", "y2", "x2")
_FEWEST_SLOTS = 10  # a shorter list may have had one length on every probe by chance
_USUAL_SLOTS = 100  # where lists that vary in length are cut off, as in torchvision
_ONE_OUTPUT: dict[str, tuple[tuple[str, ...], Units]] = {
    "yolov10": (CORNERS, "pixels"),
    "ultralytics-rt-detr": (CENTRED, "normalised"),
}


def three_outputs(seen: Evidence, family: str | None) -> list[Boxes]:
    """Boxes, scores and labels, each in an output of its own."""
    sheets = [s for s in seen.sheets.values() if not re.search("raw_|anchor|num_", s.name)]
    boxes = _best([each for each in sheets if each.width == 4], "box")
    if boxes is None or not (family or _is_list(seen, boxes)):
        return []
    columns = [each for each in sheets if each.width == 1 and each.lengths == boxes.lengths]
    floats = [each for each in columns if not each.is_integer and are_probabilities(each.values)]
    scores = _best(sorted(floats, key=lambda each: are_whole(each.values)), "score|conf|prob")
    whole = [each for each in columns if each is not scores and are_whole(each.values)]
    labels = _best(whole, "label|class")
    if scores is None or labels is None:
        return []
    is_normalised = are_normalised(boxes.values)
    if family is not None:
        options = [family] if family in ("rt-detr", "torchvision", "tensorflow") else []
    elif seen.takes_size:
        options = ["rt-detr"]
    elif is_normalised is not False and ("detection_" in boxes.name or seen.takes_bytes):
        options = ["tensorflow"]
    elif not are_corners(boxes.values):
        options = ["list", "list"]  # centred, or from a corner: the entry has to say which
    else:
        options = ["tensorflow", "list"] if is_normalised else ["torchvision"]
    return [
        _listed(
            name,
            [boxes, scores, labels],
            (*(_Y_FIRST if name == "tensorflow" else CORNERS), "score", "class"),
            "normalised" if name == "tensorflow" or is_normalised else "pixels",
        )
        for name in options
    ]


def six_columns(seen: Evidence, family: str | None) -> list[Boxes]:
    """Ultralytics' rows of a box, a score and a class. Its two conventions have one shape."""
    for sheet in seen.sheets.values():
        values = sheet.values
        is_stated = seen.task in LONGER_TASKS or sheet.width - 6 in seen.prototypes
        if sheet.is_integer or not (sheet.width == 6 or (sheet.width > 6 and is_stated)):
            continue
        if not (family or _is_list(seen, sheet)):
            continue
        if not (are_probabilities(values[:, 4]) and are_whole(values[:, 5])):
            continue
        if family is None and _is_one_class_grid(seen, sheet):
            continue
        is_normalised = are_normalised(values[:, :4])
        if seen.task == "obb":  # a turned box is given by its centre
            return [_listed("yolov10", [sheet], (*CENTRED, "score", "class"), "pixels")]
        if family is not None:
            options = [family] if family in _ONE_OUTPUT else []
        elif is_normalised is not None:
            # Corners in 0..1 and centres in pixels are neither convention.
            fits = is_normalised != are_corners(values) or len(values) < _FEWEST_SLOTS
            usual = "ultralytics-rt-detr" if is_normalised else "yolov10"
            options = [usual] if fits else list(_ONE_OUTPUT)
        elif re.search("rt-?detr", seen.metadata.get("description", ""), re.IGNORECASE):
            options = ["ultralytics-rt-detr"]
        elif seen.selects or "end2end" in seen.metadata:
            options = ["yolov10"]
        else:
            options = list(_ONE_OUTPUT)
        found = [(name, *_ONE_OUTPUT[name]) for name in options]
        return [_listed(n, [sheet], (*box, "score", "class"), units) for n, box, units in found]
    return []


def _is_one_class_grid(seen: Evidence, sheet: Sheet) -> bool:
    """YOLOv5 trains no class score when there is one class, so that column stays so near 1 that
    float16 rounds it to 1. A list would call its only class 0, and its rows are not the cells'."""
    rows = sheet.lengths[0]
    is_grid = rows % ANCHORS == 0 and bool(seen.strides(rows // ANCHORS))
    return is_grid and not seen.selects and bool((sheet.values[:, 5] == 1).all())


def described(seen: Evidence, given: BoxList, path: Path) -> Boxes:
    """The table that an entry's `detector` spells out."""
    for name in given.outputs:
        if name not in seen.sheets:
            raise ConfigError(
                f"{path}: has no output {name!r} that is a list of numbers; `detector` can name "
                f"{', '.join(map(repr, seen.sheets)) or 'none'}." + did_you_mean(name, seen.sheets)
            )
    sheets, columns = [seen.sheets[name] for name in given.outputs], given.columns
    if any(sheet.lengths != sheets[0].lengths for sheet in sheets):
        raise ConfigError(f"{path}: the outputs under `detector` differ in their number of rows.")
    named = [column for column in columns if column != "skip"]
    if (
        not any(set(box) <= set(columns) for box in (CORNERS, CENTRED, TOP_LEFT))
        or ("score" in columns) == ("scores" in columns)
        or len(set(named)) < len(named)
    ):
        raise ConfigError(
            f"{path}: the columns under `detector` must name, once each, either score or scores, "
            "and a box as x1, y1, x2, y2, or cx, cy, w, h, or x1, y1, w, h."
        )
    spare = sum(sheet.width for sheet in sheets) - len(columns)
    if spare < 0 or (spare and "scores" not in columns):
        raise ConfigError(
            f"{path}: `detector` names {len(columns)} columns, but its outputs have "
            f'{len(columns) + spare}. A column that is not needed is named "skip".'
        )
    found = _listed("list", sheets, columns, given.units)
    if "scores" in columns:
        return replace(found, classes=spare + 1, slots=0)
    return found if "class" in columns else replace(found, classes=1)


def _is_list(seen: Evidence, sheet: Sheet) -> bool:
    """A single row of four or six numbers is more likely a classifier's."""
    return seen.selects or max(sheet.lengths) >= _FEWEST_SLOTS or len(set(sheet.lengths)) > 1


def _listed(family: str, sheets: Sequence[Sheet], columns: tuple[str, ...], units: Units) -> Boxes:
    lengths = set(sheets[0].lengths)
    is_fixed = len(lengths) == 1 and max(lengths) >= _FEWEST_SLOTS
    return Boxes(
        tuple(sheet.name for sheet in sheets),
        tuple(sheet.width for sheet in sheets),
        columns,
        units,
        per_run=min(sheet.per_run for sheet in sheets),
        family=family,
        slots=max(lengths) if is_fixed else _USUAL_SLOTS,
    )


def _best(sheets: Sequence[Sheet], pattern: str) -> Sheet | None:
    """The first whose name fits, or else the first."""
    return min(sheets, key=lambda each: not re.search(pattern, each.name.lower()), default=None)
