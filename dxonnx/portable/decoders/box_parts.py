"""What a detector says of each object besides its box: keypoints, a mask, further columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.box_table import BoxTable
from dxonnx.portable.oracles.bits import WORD, packed
from dxonnx.portable.oracles.box_gaps import MASK_SIDE, PARTS, mask_points

# Prototypes are mixed by each row's coefficients. The others are a map per row, which spans the
# model's input if it is pasted, and otherwise the row's box.
MaskForm = Literal["prototypes", "prototypes_last", "pasted", "boxed"]

_FAR = 1e6  # stands for NaN and infinity in a part, so that they are far from any sound value


@dataclass(frozen=True)
class BoxParts(BoxTable):
    """Columns are counted through the table, and then on through the outputs `beside` it."""

    beside: tuple[str, ...] = ()  # each is `levels` outputs in a row, with a row per candidate
    beside_widths: tuple[int, ...] = ()  # negative for one that has a column per candidate
    keypoints: tuple[int, ...] = ()  # their first column, their number, and 2 or 3 columns each
    mask_output: str = ""
    mask_form: MaskForm = "prototypes"
    coefficients: tuple[int, ...] = ()  # their first column and their number
    mask_cut: float = 0.0  # a pixel above this belongs to the object
    further: tuple[int, ...] = ()  # the columns whose meaning is unknown
    spreads: tuple[float, ...] = ()  # of those among objects, which is their unit in an answer
    # The size of each of `PARTS` in an answer. It is the same for all the models of a run, and a
    # model whose own part has another size gives none.
    sizes: tuple[int, ...] = (0, 0, 0, 0)

    @property
    def outputs(self) -> list[str]:
        masks = [self.mask_output] if self.mask_output else []
        return [*self.tensors, *self.beside, *masks]

    @property
    def own_sizes(self) -> tuple[int, ...]:
        count = self.keypoints[1] if self.keypoints else 0
        return count, int(bool(self.mask_output)), int(self.angle is not None), len(self.further)

    @property
    def part_shapes(self) -> dict[str, tuple[int, ...]]:
        """For one candidate. A keypoint is x, y and its visibility, and a corner x and y."""
        shapes = (self.sizes[0], 3), (MASK_SIDE**2 // WORD,), (4, 2), (self.sizes[3],)
        return {role: s for role, s, size in zip(PARTS, shapes, self.sizes, strict=True) if size}

    @property
    def gives(self) -> list[bool]:
        return [0 < own == size for own, size in zip(self.own_sizes, self.sizes, strict=True)]

    @property
    def description(self) -> str:
        keypoints, masks, angles, columns = self.own_sizes
        parts = {
            f"keypoints ({keypoints})": keypoints,
            "a mask": masks,
            "an angle": angles,
            f"further columns ({columns})": columns,
        }
        return " and ".join(text for text, size in parts.items() if size)

    def parts(
        self, table: Array, tensors: Sequence[Any], at: int, count: int, rows: Array
    ) -> dict[str, Array]:
        """Of some rows of input `at` among `count`, in pixels of the model's input. `tensors`
        are the outputs that follow the table's own."""
        values = [table[rows]]
        for group, width in enumerate(self.beside_widths):
            own = tensors[group * self.levels : (group + 1) * self.levels]
            if sum(each.size for each in own) != count * len(table) * abs(width):
                raise ValueError("not a row per candidate")
            flat = [each.reshape(count, each.size // count)[at] for each in own]
            levels = [f.reshape(-1, width) if width > 0 else f.reshape(-width, -1).T for f in flat]
            values.append(np.concatenate(levels)[rows])
        wide, found = np.concatenate(values, axis=1), {}
        has_keypoints, has_masks, has_corners, has_columns = self.gives
        if has_keypoints:
            start, number, step = self.keypoints
            points = wide[:, start : start + number * step].reshape(len(rows), number, step)
            visibility = points[..., 2:] if step == 3 else np.ones_like(points[..., :1])
            found["keypoints"] = np.dstack([self.points(points[..., :2], rows), visibility])
        if has_masks:
            maps = tensors[-1].reshape(count, -1, *tensors[-1].shape[-2:])[at]
            found["box_masks"] = self._masks(maps, wide, rows, self.corners(table, rows))
        if has_corners:
            found["corners"] = self.turned_corners(table, rows)
        if has_columns:
            found["columns"] = wide[:, self.further] / self.spreads
        return {role: np.nan_to_num(v, nan=_FAR).clip(-_FAR, _FAR) for role, v in found.items()}

    def _masks(self, maps: Array, wide: Array, rows: Array, boxes: Array) -> Array:
        if self.coefficients:
            start, number = self.coefficients
            maps = np.moveaxis(maps, 2, 0) if self.mask_form == "prototypes_last" else maps
            mixed = wide[:, start : start + number] @ maps.reshape(number, -1).astype(np.float32)
            maps, rows = mixed.reshape(len(rows), *maps.shape[1:]), np.arange(len(rows))
        elif rows.max() >= len(maps):
            raise ValueError("not a mask per candidate")
        place = self.place
        start_of_seed = np.array([place.left, place.top] * 2)
        end_of_seed = start_of_seed + [place.shown_width, place.shown_height] * 2
        points = mask_points(boxes.clip(start_of_seed, end_of_seed))  # as answers clip their boxes
        if self.mask_form == "boxed":
            shares = (points - boxes[:, None, :2]) / (boxes[:, None, 2:] - boxes[:, None, :2])
        else:
            shares = points / [place.fed_width, place.fed_height]
        sides = np.array(maps.shape[:0:-1])
        cells = np.nan_to_num(shares * sides).clip(0, sides - 1).astype(int)
        # Whole lines are picked, since NumPy is slow to pick single cells.
        lines = maps[rows[:, None], cells[..., 1]] > self.mask_cut
        columns = lines.swapaxes(1, 2)[np.arange(len(rows))[:, None], cells[..., 0]]
        return packed(columns.swapaxes(1, 2).reshape(len(rows), -1))
