"""A detector's outputs as its best candidate boxes, in the seed's coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.decoders.base import shared_names
from dxonnx.portable.decoders.box_parts import BoxParts
from dxonnx.portable.oracles.box_gaps import FAINT, PARTS
from dxonnx.portable.oracles.box_geometry import areas, suppress
from dxonnx.portable.oracles.labels import logit
from dxonnx.portable.placement import Placement

CANDIDATES = 300  # per answer; more see further into a crowd, and make every judgement slower
_FIELDS = 7  # per candidate in a row: probability, class, four corners and the answer's floor
_TINY = 1e-7  # probabilities are kept this far from 0 and 1, so that their logits are finite
# Where even the weakest candidate is this likely, near duplicates give way to other objects.
_CROWDED, _DUPLICATE, _MOST_IN_A_CROWD = 0.05, 0.75, 20 * CANDIDATES
_IN_VIEW = 0.8  # the share of a moved box that must stay in the frame for it to be looked for
_POINTS = ("keypoints", "corners")  # the parts that begin with x and y

DTYPE = np.dtype(
    [
        ("scores", np.float32, (CANDIDATES,)),  # logits, best first, also under any threshold
        ("classes", np.float32, (CANDIDATES,)),  # -1 in a place that holds no candidate
        ("boxes", np.float32, (CANDIDATES, 4)),  # x1, y1, x2, y2, in the seed's pixels
        ("in_view", np.float32, (CANDIDATES,)),  # 0 for a box that a motion took out of the frame
        ("floor", np.float32),  # the logit under which the model may have left candidates out
    ]
)


@dataclass(frozen=True)
class Boxes(BoxParts):
    answer = "boxes"

    family: str = "list"
    names: tuple[str, ...] = ()  # what each class is called, before `class_map`
    class_map: tuple[int, ...] | None = None  # the shared place of each class; -1 drops it
    cutoff: float = 0.0  # the probability under which the graph itself drops a candidate
    slots: int = 0  # a list of this length may have been cut short by the graph

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        parts = [(role, np.float32, (CANDIDATES, *s)) for role, s in self.part_shapes.items()]
        if not parts:
            return DTYPE
        boxes = [(role, DTYPE[role]) for role in DTYPE.names or ()]
        return np.dtype([*boxes, *parts, ("gives", np.float32, (len(PARTS),))])

    @property
    def bare(self) -> Self:
        """The decoder of the boxes and scores alone."""
        return replace(self, beside=(), beside_widths=(), mask_output="", sizes=(0,) * len(PARTS))

    @property
    def width(self) -> int:
        return self.classes if self.class_map is None else max(self.class_map) + 1

    @property
    def class_names(self) -> tuple[str, ...]:
        return shared_names(self.names, self.class_map)

    def placed(self, placement: Placement) -> Self:
        return replace(self, placement=tuple(placement))

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        if runs > 1 and not self.per_run:
            raise ValueError("the boxes of several inputs cannot be told apart")
        tensors = [np.asarray(each, np.float32) for each in outputs[: len(self.tensors)]]
        others, count, rows = outputs[len(tensors) :], runs * (self.per_run or 1), []
        with np.errstate(all="ignore"):
            for at, table in enumerate(self.table(tensors, count)):
                probabilities = self.probabilities(table)
                row, chosen = self.choose(table, probabilities)
                # With room to spare, so that rounding leaves no candidate above FAINT without.
                likely = chosen[probabilities.flat[chosen] > FAINT / 2] // probabilities.shape[1]
                is_wanted = len(likely) and self.part_shapes
                parts = self.parts(table, others, at, count, likely) if is_wanted else {}
                rows.append(self._with_parts(row, parts))
        return np.stack(rows)

    def _with_parts(self, row: Array, parts: dict[str, Array]) -> Array:
        """The row goes on with each part of every candidate."""
        blocks = [row]
        for role, shape in self.part_shapes.items():
            blocks.append(np.zeros(CANDIDATES * math.prod(shape)))
            if role in parts:
                blocks[-1][: parts[role].size] = parts[role].ravel()
        return np.concatenate(blocks)

    def choose(self, table: Array, probabilities: Array) -> tuple[Array, Array]:
        """One input's row, and where its candidates are in the flattened `probabilities`."""
        row = np.zeros((CANDIDATES, _FIELDS))
        best = probabilities.max(axis=1, initial=0)
        if not np.isfinite(best).all():
            return row.ravel() + np.nan, np.empty(0, int)
        chosen = _best(probabilities, best, CANDIDATES)
        if len(chosen) == CANDIDATES and probabilities.flat[chosen[-1]] > _CROWDED:
            chosen = _best(probabilities, best, _MOST_IN_A_CROWD)
            classes, corners = self._read(table, chosen, probabilities.shape[1])
            floor = probabilities.flat[chosen[-1]] * (len(chosen) == _MOST_IN_A_CROWD)
            chosen = chosen[suppress(corners, classes, _DUPLICATE, CANDIDATES)]
        else:
            floor = 0
        classes, corners = self._read(table, chosen, probabilities.shape[1])
        scores = probabilities.flat[chosen]
        if len(chosen) == CANDIDATES:
            floor = scores[-1]
        elif 0 < self.slots <= np.count_nonzero(best):
            floor = best[best > 0].min()
        row[: len(chosen), :6] = np.column_stack([scores, classes, corners])
        row[:, 6] = max(floor, self.cutoff)
        return row.ravel(), chosen

    def _read(self, table: Array, chosen: Array, width: int) -> tuple[Array, Array]:
        rows, classes = np.divmod(chosen, width)
        if "class" in self.columns:
            classes = self.column(table, "class")[rows, 0]
        return classes, self.corners(table, rows)

    def decode(self, rows: Array) -> Answers:
        broken: Array = ~np.asarray(np.isfinite(rows).all(axis=1))
        rows, end = np.where(broken[:, None], 0, rows), CANDIDATES * _FIELDS
        found = rows[:, :end].reshape(len(rows), CANDIDATES, _FIELDS)
        classes = np.rint(found[..., 1])
        if self.class_map is not None:
            known = (classes >= 0) & (classes < len(self.class_map))
            classes = np.take([*self.class_map, -1], np.where(known, classes, -1).astype(int))
        boxes = self._clipped(self.place.to_seed(found[..., 2:6]))
        real = (found[..., 0] > 0) & (classes >= 0) & (areas(boxes) > 0)
        answers = np.zeros(len(rows), self.dtype)
        answers["scores"] = np.where(broken[:, None], np.nan, _clipped_logit(found[..., 0] * real))
        answers["classes"] = np.where(real, classes, -1)
        answers["boxes"] = boxes * real[..., None]
        answers["in_view"], answers["floor"] = real, _clipped_logit(found[:, 0, 6])
        for role, shape in self.part_shapes.items():
            start, end = end, end + CANDIDATES * math.prod(shape)
            answers[role] = rows[:, start:end].reshape(answers[role].shape)
            answers["gives"] = self.gives
            if role in _POINTS:
                points = answers[role][..., :2]
                in_seed = self.place.to_seed(np.tile(points, 2))[..., :2]
                points[:] = (
                    in_seed
                    * (answers["scores"] > _clipped_logit(np.array(FAINT / 2)))[..., None, None]
                )
        return answers

    def moved(self, answers: Answers, motion: Array) -> Answers:
        """A box is moved as the ellipse within it, since its corners are seldom on the object."""
        linear, shift = motion[:, ::-1, 1::-1], motion[:, None, ::-1, 2]  # x first
        start, end = answers["boxes"][..., :2], answers["boxes"][..., 2:]
        # A motion counts from the middle of the first pixel, and a box from its corner.
        centre = ((start + end) / 2 - 0.5) @ linear.swapaxes(1, 2) + shift + 0.5
        half = np.sqrt(np.square((end - start) / 2) @ np.square(linear).swapaxes(1, 2))
        boxes, moved = np.concatenate([centre - half, centre + half], axis=-1), answers.copy()
        moved["boxes"] = self._clipped(boxes)
        moved["in_view"] *= areas(moved["boxes"]) >= _IN_VIEW * areas(boxes)
        for role in self.part_shapes:
            if role in _POINTS:
                points = (answers[role][..., :2] - 0.5) @ linear[:, None].swapaxes(2, 3)
                moved[role][..., :2] = points + shift[:, None] + 0.5
            else:  # how these follow a motion is not known
                moved["gives"][:, PARTS.index(role)] *= (motion == np.eye(2, 3)).all(axis=(1, 2))
        return moved

    def _clipped(self, boxes: Array) -> Array:
        return boxes.clip(0, [self.place.width, self.place.height] * 2)


def _clipped_logit(probabilities: Array) -> Array:
    return logit(probabilities.clip(_TINY, 1 - _TINY))


def _best(probabilities: Array, best: Array, count: int) -> Array:
    """The flat places of the highest probabilities above 0, best first."""
    rows = _highest(best, count)
    places, classes = np.divmod(
        _highest(probabilities[rows].ravel(), count), probabilities.shape[1]
    )
    return rows[places] * probabilities.shape[1] + classes


def _highest(values: Array, count: int) -> Array:
    """Ties go to the earlier place, so that every machine keeps the same candidates."""
    least = np.partition(values, -count)[-count] if len(values) > count else 0
    places = np.flatnonzero((values >= least) & (values > 0))
    return places[np.argsort(-values[places], kind="stable")[:count]]
