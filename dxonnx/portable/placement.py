"""Where a seed lies in a model's input, and so the way back to the seed's coordinates."""

from typing import NamedTuple

from dxonnx.portable.arrays import Array, Json


class Placement(NamedTuple):
    """All in pixels, measured from the top left corner of the top left pixel."""

    height: float  # of the seed
    width: float
    fed_height: float  # of the model's input
    fed_width: float
    # The whole seed's rectangle in that input. A letterbox leaves a border, and a crop overhangs.
    top: float
    left: float
    shown_height: float
    shown_width: float

    def to_seed(self, corners: Array) -> Array:
        """Boxes `(..., 4)` as x1, y1, x2, y2 in the model's input, as the same in the seed."""
        scale = [self.width / self.shown_width, self.height / self.shown_height]
        return (corners - [self.left, self.top] * 2) * (scale * 2)


def placement_of(steps: Json, seed_shape: tuple[int, ...]) -> Placement:
    """For the `steps` of the affine encoder, on images of this shape."""
    (rows, top, kept_rows), (columns, left, kept_columns) = steps["resize_crop"]
    (above, below), (before, after) = steps.get("pad") or [(0, 0), (0, 0)]
    fed = above + kept_rows + below, before + kept_columns + after
    return Placement(seed_shape[0], seed_shape[1], *fed, above - top, before - left, rows, columns)
