"""Find the table of all candidates from which a graph selects its list of detections.

Exporters select in too many ways to follow node by node. So tensors ahead of the selection are
tried by their values: the right ones hold the very scores and boxes that the list ends up with.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from dxonnx.backends.gradients.links.base import Seen
from dxonnx.portable.arrays import Array

if TYPE_CHECKING:
    from dxonnx.portable.decoders.boxes import Boxes

_ORDERS = (("x1", "y1", "x2", "y2"), ("cx", "cy", "w", "h"), ("y1", "x1", "y2", "x2"))
_DETECTIONS = 8  # the best ones, which must be traced back
_SCORE_SLACK, _BOX_SLACK = 2e-3, 0.02  # a probability, and a share of the input's size


class _Table(NamedTuple):
    name: str
    values: Array  # (candidates, columns)
    is_turned: bool


def dense_reading(listed: "Boxes", seen: Seen, inputs_per_run: int) -> "Boxes | None":
    """A decoder of inner tensors that gives the list's detections among its candidates."""
    runs = zip(*(seen[name] for name in listed.outputs), strict=True)
    lists = [
        np.nan_to_num(listed.rows(run)[0]).reshape(listed.dtype["scores"].shape[0], -1)
        for run in runs
    ]
    probe = max(range(len(lists)), key=lambda at: lists[at][:_DETECTIONS, 0].sum())
    detections = lists[probe][:_DETECTIONS][lists[probe][:_DETECTIONS, 0] > 0]
    inner = {name: own[probe] for name, own in seen.items() if name not in listed.outputs}
    tables = [table for pair in inner.items() for table in _tables(*pair, inputs_per_run)]
    base, found = replace(listed, per_run=inputs_per_run, slots=0, angle=None), []
    for reading, values in _readings(base, tables):
        if (fitted := _fitted(reading, values, detections, listed)) is not None:
            found.append(fitted)
    # A box's best score alone fits as well as its score for each class, but says less.
    return max(found, key=lambda each: each.classes, default=None)


def _tables(name: str, tensor: Array, inputs_per_run: int) -> Iterator[_Table]:
    if not isinstance(tensor, np.ndarray) or tensor.dtype.kind != "f" or tensor.ndim == 0:
        return
    if inputs_per_run > 1 and len(tensor) != inputs_per_run:
        return
    values = np.squeeze(tensor[0] if inputs_per_run > 1 else tensor).astype(np.float32)
    if values.ndim == 1:
        yield _Table(name, values[:, None], False)
    elif values.ndim == 2:
        yield from (_Table(name, values, False), _Table(name, values.T, True))


def _readings(base: "Boxes", tables: list[_Table]) -> Iterator[tuple["Boxes", list[Array]]]:
    """Each way to read one table, or a pair, as boxes and their probabilities."""

    def reading(parts: list[_Table], columns: tuple[str, ...], classes: int) -> "Boxes":
        names, values, turns = zip(*parts, strict=True)
        widths = tuple(each.shape[1] for each in values)
        return replace(
            base, tensors=names, widths=widths, transposed=turns, columns=columns, classes=classes
        )

    def is_scores(values: Array) -> bool:
        return values.size > 0 and values.min() >= 0 and values.max() <= 1

    for table in tables:
        rows, width = table.values.shape
        boxes = [each for each in tables if each.values.shape == (rows, 4) and each is not table]
        if boxes and is_scores(table.values):
            shares = table.values
            has_background = width > 1 and np.allclose(shares.sum(axis=1), 1, atol=1e-3)
            side: Literal["first", "last"]
            side = "first" if shares[:, 0].mean() > shares[:, -1].mean() else "last"
            for box in boxes:
                for order in _ORDERS:
                    found = reading([box, table], (*order, "scores"), width - has_background)
                    found = replace(found, background=side) if has_background else found
                    yield found, [box.values, shares]
        if rows > width > 4 and is_scores(table.values[:, 4:]):
            for extra in ((), ("objectness",))[: width - 4]:
                for order in _ORDERS:
                    columns = (*order, *extra, "scores")
                    yield reading([table], columns, width - 4 - len(extra)), [table.values]


def _fitted(
    reading: "Boxes", parts: list[Array], detections: Array, listed: "Boxes"
) -> "Boxes | None":
    """The reading with the units and class numbers that give the detections, if any do."""
    table, fed = np.concatenate(parts, axis=1), np.array(listed.placement[3:1:-1])
    reading = replace(reading, units="pixels", extent=())
    scores, shift = reading.probabilities(table), 0
    if len(detections):
        gaps = [np.abs(scores - wanted) for wanted in detections[:, 0]]
        if max(gap.min() for gap in gaps) > _SCORE_SLACK:
            return None
        rows, classes = np.divmod([gap.argmin() for gap in gaps], scores.shape[1])
        boxes, wanted = reading.corners(table, rows), detections[:, 2:6]
        # A graph may resize the image by itself, and scale its boxes back.
        ratio = np.median(
            (boxes[:, 2:] - boxes[:, :2]) / (wanted[:, 2:] - wanted[:, :2]).clip(1e-6), axis=0
        )
        for extent in (fed, np.ones(2), (fed * ratio).clip(1e-6)):
            gap = np.abs(
                (boxes / np.tile(extent, 2)).clip(0, 1) - (wanted / np.tile(fed, 2)).clip(0, 1)
            )
            if np.median(gap.max(axis=1)) < _BOX_SLACK:
                break
        else:
            return None
        shift = int(np.median(detections[:, 1] - classes))
    else:  # nothing was detected on any probe, so only the boxes' own form can be checked
        boxes = reading.corners(table, np.arange(len(table)))
        if (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() < 0.95:
            return None
        extent = np.ones(2) if np.median(boxes[:, 2:]) < 2 else fed
    shared = dict(enumerate(listed.class_map or ()))
    labels = range(shift, shift + reading.classes)
    class_map = tuple(shared.get(label, -1) if shared else label for label in labels)
    return replace(reading, extent=tuple(extent.tolist()), class_map=class_map, names=())
